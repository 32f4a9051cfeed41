"""Scores, baselines and the verdict for forecast distributions."""

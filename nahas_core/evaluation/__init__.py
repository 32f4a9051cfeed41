"""Baselines, scores, statistical tests and the verdict."""

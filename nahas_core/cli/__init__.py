"""Argument parsing. Each command defers its imports until it runs."""

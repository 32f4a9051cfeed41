"""Data sources, datasets, splits and other quantities derived from candles."""

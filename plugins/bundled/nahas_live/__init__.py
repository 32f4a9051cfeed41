"""Forecasting at each close."""

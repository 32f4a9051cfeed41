"""The verdict for forecasts from other tools."""

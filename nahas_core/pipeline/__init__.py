"""The pipeline from candles to evaluated forecasts. Start reading at `run.py`."""

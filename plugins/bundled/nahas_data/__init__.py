"""The `data` commands: describe, export, import, download and delete candles."""

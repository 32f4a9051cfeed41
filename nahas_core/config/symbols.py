"""Symbol names: inference from a filename, and comparison across spellings."""

import re
from pathlib import PurePath

# BTCUSDT_1h.csv, BTC_USDT-1d.json, BTCUSDT-1m-2024-01.zip
_FILENAME_PATTERN = re.compile(r"([A-Z0-9]*[A-Z][A-Z0-9]*(?:[_-][A-Z]+)?)[_-]\d+(?:[smhdwM]|mo)\b")


def infer_symbol(path: str) -> str | None:
    """Return the symbol in the filename of `path`, or None if it has no such form."""
    match = _FILENAME_PATTERN.match(PurePath(path).name)
    return match[1] if match else None


def is_same_symbol(left: str, right: str) -> bool:
    """Compare two symbols regardless of letter case and separators, as in BTC/USDT."""
    return re.sub(r"[\W_]", "", left).upper() == re.sub(r"[\W_]", "", right).upper()

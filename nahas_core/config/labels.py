"""Formats config values as short labels and digests."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any


def format_parameters(values: Mapping[str, Any]) -> str:
    """Format `values`, a mapping by dotted key, as "key=value, key=value"."""
    return ", ".join(f"{key}={format_value(key, value)}" for key, value in values.items())


def format_value(key: str, value: Any) -> str:
    """Format the `value` of the dotted config key `key` for display."""
    if key == "data.path" and value and isinstance(value, str):
        return "/".join(PurePath(value).parts[-2:])
    if isinstance(value, float):
        return f"{value:.6g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def compute_digest(value: Any, length: int) -> str:
    """Return the first `length` hex digits of the SHA-256 of `value` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def describe_data_source(data: Mapping[str, Any]) -> str:
    """Return a short label for the source that `data`, the `[data]` table, selects."""
    if data["source"] == "file":
        paths = data.get("path") or "DataFrame"
        return PurePath(paths).name if isinstance(paths, str) else f"{len(paths)} files"
    if symbols := data.get("symbols"):
        return f"{data['source']}, {symbols if isinstance(symbols, str) else len(symbols)} symbols"
    words = (data.get(key) for key in ("source", "process", "symbol", "interval"))
    return " ".join(str(word) for word in words if word)

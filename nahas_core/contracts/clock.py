"""The system clock. Kept apart from `timestamps`, which imports NumPy."""

import time
from datetime import UTC, datetime


def get_current_time() -> int:
    """Return the current time in epoch milliseconds."""
    return time.time_ns() // 1_000_000


def format_wall_time(milliseconds: int) -> str:
    """Format a value of `get_current_time` as ISO 8601 in UTC, to the second."""
    return f"{datetime.fromtimestamp(milliseconds / 1000, UTC):%Y-%m-%dT%H:%M:%SZ}"

"""Conversion between epoch milliseconds and ISO 8601 text in UTC."""

from typing import TYPE_CHECKING

import numpy as np

from nahas_core.contracts.arrays import Int64Array

if TYPE_CHECKING:
    import pandas as pd


def format_timestamp(time: int | np.integer) -> str:
    """Format epoch milliseconds as `2024-01-31T23:00:00Z`, omitting a zero fraction."""
    return str(np.datetime64(int(time), "ms")).removesuffix(".000") + "Z"


def parse_timestamp(text: str) -> int:
    """Return the epoch milliseconds of a text from `format_timestamp`."""
    return int(np.datetime64(text.removesuffix("Z"), "ms").astype(np.int64))


def convert_to_datetime_index(times: Int64Array) -> "pd.DatetimeIndex":
    """Convert epoch milliseconds to a pandas index in UTC."""
    import pandas as pd

    return pd.DatetimeIndex(times.astype("datetime64[ms]"), tz="UTC")

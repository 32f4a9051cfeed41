"""Reference candles and helpers for the file source's tests."""

from pathlib import Path

import pandas as pd
from support import simulate_frame

import nahas_core as nahas

OHLCV = ["open", "high", "low", "close", "volume"]
BARS = simulate_frame(90, price=40_000, interval="5h").round(dict.fromkeys(OHLCV, 2))
NAIVE_BARS = BARS.assign(time=BARS.time.dt.tz_localize(None))
ISO_DATES = {"date_format": "iso"}


def export_candles(text=None, name="f.csv", **options):
    """Write `text` to the file `name` if given, and return the candles parsed from that file."""
    if text is not None:
        Path(name).write_text(text)
    return nahas.data_export(name, {"data": options})


def assert_frames_equal(actual, expected=BARS):
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)

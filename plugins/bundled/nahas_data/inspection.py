"""`data show` and `data export`."""

from typing import TYPE_CHECKING

import numpy as np

from nahas_core.application import DataSettings, Input, Overrides, Record, Workspace, show_progress
from nahas_core.plugin import (
    Candles,
    NahasError,
    SuspectBars,
    convert_to_datetime_index,
    find_gaps,
    format_timestamp,
    get_duration,
    infer_interval,
)

if TYPE_CHECKING:
    import pandas as pd


class DataSummary(Record):
    rows: int
    columns: list[str]
    interval: str | None
    first: str
    last: str
    gaps: int
    missing_bars: int
    filled_cells: int
    """Empty cells that training fills from the row before."""
    impossible_bars: int
    first_impossible_bar: str | None
    data_quality: dict[str, SuspectBars]
    """The suspect bars of each kind that was found."""
    sha256: str
    understood: dict[str, str]
    """Which header gave each column, and how times and numbers were read."""


def load_data(
    input: Input, settings: Overrides, progress: bool = False
) -> tuple[DataSettings, Candles]:
    """Return the `[data]` table and its candles. No column is required unless it is named."""
    workspace = Workspace()
    config, frame = workspace.load_config(input, settings)
    if config.data.symbols and not config.data.options.get("symbol"):
        raise NahasError(
            "data.symbols selects a panel, and this command reads one series. Pass one file "
            "without data.symbols, or choose a series of a long table or store with data.symbol."
        )
    needs_target = bool({"target", "columns"} & config.data.model_fields_set)
    with show_progress(progress) as report_progress:
        candles = workspace.fetch_candles(
            config.data,
            frame,
            needs_target=needs_target,
            keeps_all_rows=True,
            progress=report_progress,
        )
    return config.data, candles


def data_show(
    input: Input = None, settings: Overrides = None, *, progress: bool = False
) -> DataSummary:
    """Return how a price file was parsed, and its anomalies."""
    _, candles = load_data(input, settings, progress)
    times, interval = candles.times, infer_interval(candles.times)
    step = interval or "1d"  # a single row has no steps to measure
    gap_lengths = np.diff(times)[find_gaps(times, step)] / get_duration(step)
    impossible_bars = candles.quality.get("impossible_bars")
    missing_masks = map(np.isnan, candles.columns.values())
    return DataSummary(
        rows=len(candles),
        columns=list(candles.columns),
        interval=interval,
        first=format_timestamp(times[0]),
        last=format_timestamp(times[-1]),
        gaps=len(gap_lengths),
        missing_bars=int((np.rint(gap_lengths) - 1).sum()),
        filled_cells=sum(
            int((is_missing & np.maximum.accumulate(~is_missing)).sum())
            for is_missing in missing_masks
        ),
        impossible_bars=impossible_bars.count if impossible_bars else 0,
        first_impossible_bar=impossible_bars.first if impossible_bars else None,
        data_quality=dict(candles.quality),
        sha256=candles.sha256,
        understood=dict(candles.notes),
    )


def data_export(
    input: Input = None, settings: Overrides = None, *, progress: bool = False
) -> "pd.DataFrame":
    """Return the candles as a table: `time` in UTC, ascending, then the columns that exist."""
    import pandas as pd

    _, candles = load_data(input, settings, progress)
    return pd.DataFrame({"time": convert_to_datetime_index(candles.times), **candles.columns})

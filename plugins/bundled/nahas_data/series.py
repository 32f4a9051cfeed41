"""`data import`, `data sync`, `data list` and `data rm`."""

import dataclasses
import logging
from contextlib import closing
from dataclasses import asdict
from datetime import date

import numpy as np

from nahas_core.application import (
    STORED_COLUMNS,
    CandleSync,
    Input,
    NahasError,
    Overrides,
    Record,
    RunStore,
    SeriesKey,
    SeriesSummary,
    StoreOptions,
    Workspace,
    build_no_candles_error,
    delete_series,
    find_series,
    get_current_time,
    import_candles,
    list_series,
    merge_config,
    resolve_interval,
    select_closed_bars,
    show_progress,
    validate_table,
)
from nahas_core.plugin import find_gaps, format_timestamp, get_duration
from nahas_data.inspection import load_data

_logger = logging.getLogger("nahas")


class ImportResult(Record):
    venue: str
    symbol: str
    interval: str
    added: int
    changed: int
    unchanged: int


class SyncResult(ImportResult):
    rows: int
    """Bars that the store now has between the start and the end."""
    first: str
    last: str
    gaps: int
    """Periods in which the exchange has no bars."""
    off_grid: int
    """Bars that do not open a whole number of intervals from most others."""


class RemovedSeries(Record):
    venue: str
    symbol: str
    interval: str
    rows: int


def data_import(
    input: Input = None,
    settings: Overrides = None,
    *,
    symbol: str | None = None,
    interval: str | None = None,
    source: str | None = None,
    replace: bool = False,
) -> ImportResult:
    """Store closed candles as the series of this source, symbol and interval.

    Stored bars are unchanged. Bars that conflict with them require `replace`.
    """
    data, candles = load_data(input, settings)
    candles = candles[:-1] if data.clean and "live_quotes" in candles.quality else candles
    if "close" not in candles.columns or not candles.columns.keys() <= set(STORED_COLUMNS):
        raise NahasError(
            f"The store keeps a close, with any of {', '.join(STORED_COLUMNS)}; this data has "
            f"{', '.join(candles.columns)}. Set data.names.close, or train from the file itself."
        )
    if not (symbol := symbol or candles.symbol):
        raise NahasError("The data does not say which symbol it holds. Give it with --symbol.")
    names = {"symbol": symbol, "interval": interval, "venue": source or data.source}
    options, database = validate_table(StoreOptions, names), RunStore().database
    venue, symbol = options.venue or data.source, options.symbol or symbol
    interval = resolve_interval(database, venue, symbol, candles.times, options.interval)
    current_time = get_current_time()
    # A short update cannot show that its market has no sessions, so its last bar is provisional.
    has_sessions = len(candles) < 7 or bool(find_gaps(candles.times[-30:], interval).any())
    closed_bars = select_closed_bars(candles, "close", interval, has_sessions, current_time)
    if closed_bars.forming_time is not None:
        _logger.warning(
            "The bar at %s was written before its close, so it is not imported.",
            format_timestamp(closed_bars.forming_time),
        )
    write_time = min(candles.write_time or current_time, current_time)
    candles = dataclasses.replace(
        closed_bars.candles, write_time=write_time if closed_bars.is_provisional else None
    )
    key = SeriesKey(venue, symbol, interval)
    counts = import_candles(database, key, candles, replace)
    return ImportResult(**asdict(key), **asdict(counts))


def data_list() -> list[SeriesSummary]:
    """Return the stored series, with their row counts and time spans."""
    return list_series(RunStore().database)


def data_rm(
    symbol: str, *, interval: str | None = None, source: str | None = None
) -> RemovedSeries:
    """Delete the one stored series that matches. Runs and live forecasts are unaffected."""
    names = {"symbol": symbol, "interval": interval, "venue": source}
    options, database = validate_table(StoreOptions, names), RunStore().database
    key = find_series(database, options, "Choose one with --interval and --source.")
    return RemovedSeries(**asdict(key), rows=delete_series(database, key))


def data_sync(
    symbol: str,
    settings: Overrides = None,
    *,
    interval: str | None = None,
    start: str | date | None = None,
    end: str | date | None = None,
    base_url: str | None = None,
    source: str | None = None,
    replace: bool = False,
    progress: bool = False,
) -> SyncResult:
    """Download the finished candles that the store lacks, from binance or another `source`.

    Each page is stored as it arrives. `replace` downloads them all again, over what is stored.
    """
    arguments = {"symbol": symbol, "interval": interval, "start": start, "end": end}
    arguments |= {"base_url": base_url, "source": source}
    overrides = {key: value for key, value in arguments.items() if value is not None}
    tree = merge_config(
        merge_config({"data": {"source": "binance"}}, settings or {}), {"data": overrides}
    )
    workspace = Workspace()
    data = workspace.load_config(None, tree)[0].data
    feed = workspace.open_feed(data)
    if feed is None:
        raise NahasError(f"The {data.source} source is not an exchange. Use `nahas data import`.")
    with closing(feed), show_progress(progress) as report_progress:
        sync = CandleSync(feed, *data.get_time_bounds())
        counts = sync.download(report_progress, replace)
    if not len(times := sync.read_open_times()):
        raise build_no_candles_error(feed, data)
    offsets = np.unique(times % get_duration(feed.interval), return_counts=True)[1]
    return SyncResult(
        **asdict(sync.key),
        **asdict(counts),
        rows=len(times),
        first=format_timestamp(times[0]),
        last=format_timestamp(times[-1]),
        gaps=int(find_gaps(times, feed.interval).sum()),
        off_grid=0 if feed.interval.endswith("M") else len(times) - int(offsets.max()),
    )

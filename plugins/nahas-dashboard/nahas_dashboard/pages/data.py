"""The list of stored series, and the page of one series."""

import time
from dataclasses import asdict
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
import pandas as pd
from fastapi import APIRouter, Depends, Query, Request, Response

from nahas_core.application import (
    REFERENCE_COLOR,
    Chart,
    NotFoundError,
    ResultStore,
    SeriesKey,
    TextTable,
    build_axes,
    build_time_trace,
    check_quality,
    describe_quality,
    list_series,
    read_candles,
)
from nahas_core.plugin import (
    Candles,
    convert_to_datetime_index,
    find_gaps,
    format_timestamp,
    get_duration,
)
from nahas_dashboard.rendering import Format, Store, build_summary_frame, render_csv, render_page

router = APIRouter()
_CACHE_SECONDS = 60
_MAX_LISTED_GAPS = 20
_TIME_LIMIT = 2**62
Time = Annotated[int, Query(ge=-_TIME_LIMIT, le=_TIME_LIMIT)]
Key = Annotated[SeriesKey, Depends()]


@router.get("/data")
def list_stored_series(request: Request, store: Store, output: Format = "html") -> Response:
    series = list_series(store.database)
    if output == "csv":
        return render_csv(build_summary_frame(series), "series")
    return render_page(
        request, "series_list.html", "data", "Data", series=series, has_csv=bool(series)
    )


@lru_cache(maxsize=2)
def _read_series(store: ResultStore, key: SeriesKey, cache_period: int) -> Candles:
    """Return the checked series. It is cached within `cache_period`, so that zooming is fast."""
    candles = read_candles(store.database, key, -_TIME_LIMIT, _TIME_LIMIT)
    if not len(candles) or "close" not in candles.columns:
        raise NotFoundError(f"There are no closes of {key}. `nahas data list` lists the series.")
    return check_quality(candles, "close", is_price=True)[0]


def _load_series(store: ResultStore, key: SeriesKey) -> Candles:
    return _read_series(store, key, int(time.monotonic() // _CACHE_SECONDS))


def _build_close_trace(candles: Candles) -> dict[str, Any]:
    closes = candles.columns["close"]
    is_observed = np.isfinite(closes)
    times = candles.times[is_observed]
    return build_time_trace("close", times, closes[is_observed], REFERENCE_COLOR)


@router.get("/data/series")
def show_series(request: Request, store: Store, key: Key, output: Format = "html") -> Response:
    candles = _load_series(store, key)
    times = candles.times
    if output == "csv":
        frame = pd.DataFrame({"time": convert_to_datetime_index(times), **candles.columns})
        return render_csv(frame, f"{key.symbol}_{key.interval}")
    gap_indices = np.flatnonzero(find_gaps(times, key.interval))
    missing_counts = np.rint(np.diff(times)[gap_indices] / get_duration(key.interval)) - 1
    gap_rows = [
        [*map(format_timestamp, times[gap_indices[rank] :][:2]), f"{missing_counts[rank]:,.0f}"]
        for rank in np.argsort(-missing_counts, kind="stable")[:_MAX_LISTED_GAPS]
    ]
    caption = "Drag to zoom in, down to single bars. Double-click to zoom out."
    layout = build_axes("UTC", "Close", type="date")
    return render_page(
        request,
        "series_detail.html",
        "data",
        str(key),
        key=asdict(key),
        row_count=len(candles),
        period=[format_timestamp(times[0]), format_timestamp(times[-1])],
        gap_count=len(gap_indices),
        missing_count=int(missing_counts.sum()),
        gap_table=TextTable(["Last bar before", "First bar after", "Missing bars"], gap_rows, 2),
        suspect_table=TextTable([], list(describe_quality(candles.quality).items()), 2),
        chart=Chart("Close", caption, [_build_close_trace(candles)], layout),
    )


@router.get("/data/trace")
def get_trace(
    store: Store, key: Key, start: Time = -_TIME_LIMIT, end: Time = _TIME_LIMIT
) -> dict[str, Any]:
    """Return the downsampled closes from `start` to `end` (ms), for a zoomed chart."""
    return _build_close_trace(_load_series(store, key).slice_by_time(start, end))

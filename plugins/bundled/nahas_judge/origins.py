"""Establishes the origin of each forecast row, and the price there."""

import numpy as np

from nahas_core.plugin import (
    BoolArray,
    Floats,
    Int64Array,
    NahasError,
    find_gaps,
    format_timestamp,
    get_duration,
    infer_interval,
)
from nahas_judge.reader import ForecastTable

_CLOSURE_PERIODS, _CLOSURE_REPEATS = ("1d", "1w"), 3
_MAX_LAST_MISMATCH_FRACTION = 0.05


def resolve_origins(
    table: ForecastTable, bar_times: Int64Array, bar_prices: Floats
) -> tuple[Int64Array, Floats]:
    """Return each row's origin, and the price there or NaN if it cannot be established.

    `bar_prices` holds the actual value at each of the table's distinct `bar_times`. A price from
    before the origin is never substituted: the forecast has seen a later one.
    """
    interval = infer_interval(bar_times) or "1d"
    duration, last = get_duration(interval), table.references.get("last")
    if table.origins is not None:
        origins = table.origins
        indices = np.minimum(np.searchsorted(bar_times, origins), len(bar_times) - 1)
        prices = np.where(bar_times[indices] == origins, bar_prices[indices], np.nan)
        return origins, prices if last is None else _merge_last_prices(table, last, prices)
    if np.nanmax(table.references.get("step", 1.0)) > 1:
        raise NahasError(f"{table.name} forecasts several steps, so it needs a column `origin`.")

    indices = np.searchsorted(bar_times, table.times)
    origins = np.append(bar_times[0] - duration, bar_times)[indices]
    prices = np.append(np.nan, bar_prices)[indices]
    is_gap = find_gaps(bar_times, interval)
    follows_gap = np.append(False, is_gap)[indices]
    # After an irregular gap, the forecast may have observed a bar that the table lacks.
    is_unknown = np.append(False, is_gap & ~_find_closures(bar_times, duration))[indices]
    if last is not None:
        # A `last` that repeats the row before says nothing of such a bar; any other is its price.
        has_unlisted_origin = follows_gap & ~_is_same_price(last, prices)
        origins = np.where(has_unlisted_origin, table.times - duration, origins)
        prices = _merge_last_prices(table, last, np.where(has_unlisted_origin, np.nan, prices))
        is_unknown &= ~has_unlisted_origin
    return origins, np.where(is_unknown, np.nan, prices)


def _find_closures(times: Int64Array, duration: int) -> BoolArray:
    """Return a mask of the steps in `times` that are also empty on adjacent days or weeks."""
    starts, ends = times[:-1] + duration // 2, times[1:] - duration // 2
    is_closure = np.zeros(len(starts), dtype=bool)
    for period in map(get_duration, _CLOSURE_PERIODS):
        # One direction suffices, because daylight saving time shifts a closure in UTC.
        for direction in (-1, 1):
            shifts = direction * period * np.arange(1, _CLOSURE_REPEATS + 1)[:, None]
            is_empty = np.searchsorted(times, starts + shifts) == np.searchsorted(
                times, ends + shifts
            )
            is_covered = (starts + shifts > times[0]) & (ends + shifts < times[-1])
            is_closure |= is_covered[0] & (is_empty | ~is_covered).all(axis=0)
    return is_closure


def _is_same_price(left: Floats, right: Floats) -> BoolArray:
    return np.isclose(left, right, rtol=1e-5, atol=0)


def _merge_last_prices(table: ForecastTable, last: Floats, origin_prices: Floats) -> Floats:
    """Return `last`, with NaN where it contradicts `origin_prices`. Raise if that is frequent."""
    is_comparable = ~np.isnan(origin_prices + last)
    differs = is_comparable & ~_is_same_price(last, origin_prices)
    if differs.sum() > _MAX_LAST_MISMATCH_FRACTION * is_comparable.sum():
        raise NahasError(
            f"In {table.name}, `last` for {format_timestamp(table.times[differs][0])} is not the "
            "actual value at its origin. For multi-step forecasts, provide `origin` and every "
            "step. If the column means something else, remove it."
        )
    return np.where(differs, np.nan, last)

"""Aggregates bars into longer ones."""

from dataclasses import replace

import numpy as np

from nahas_core.config.settings import DataSettings
from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.contracts.candles import ORDER_FLOW_COLUMNS, REALIZED_VARIANCE, Candles
from nahas_core.contracts.errors import NahasError
from nahas_core.data.calendars import BarSchedule, convert_to_local, convert_to_utc
from nahas_core.data.dataset import forward_fill
from nahas_core.data.intervals import (
    DAY,
    detect_closures,
    get_duration,
    get_month_starts,
    get_months,
    infer_interval,
)

_FIRST_MONDAY = 4 * DAY


def resample_candles(candles: Candles, data: DataSettings) -> Candles:
    """Return the complete `data.resample` bars of `candles`, with their realized variance."""
    interval, fine_interval = data.resample, infer_interval(candles.times)
    assert interval is not None
    duration, fine_duration = get_duration(interval), get_duration(fine_interval or interval)
    if interval.endswith("M") and not (fine_interval or interval).endswith("M"):
        is_multiple = DAY % fine_duration == 0
    else:
        is_multiple = duration % fine_duration == 0
    if not fine_interval or not is_multiple:
        raise NahasError(
            f"data.resample must be a multiple of the data's interval, {fine_interval}; "
            f"got {interval}."
        )
    zone = str(data.options.get("timezone") or "UTC") if duration >= DAY else "UTC"
    has_closures = detect_closures(candles.times, fine_interval)
    schedule = BarSchedule.from_candles(candles, data, fine_interval, has_closures)
    times = np.concatenate([candles.times, schedule.compute_next_times(1)])
    local_times = convert_to_local(times, zone)
    if duration >= DAY and candles.utc_offsets:
        local_times = times + candles.get_utc_offsets(times)
    local_buckets = _floor_times(local_times, interval)
    # A bucket is complete once the next bar belongs to another one.
    boundaries = np.flatnonzero(np.append(True, np.diff(local_buckets) != 0))
    if not has_closures and local_times[0] - local_buckets[0] >= fine_duration:
        boundaries = boundaries[1:]
    if len(boundaries) < 2:
        raise NahasError(f"The data has no complete {interval} bar. Check data.resample.")
    starts, stop = boundaries[:-1], boundaries[-1]
    open_times = convert_to_utc(local_buckets[starts], zone)
    if candles.utc_offsets:
        open_times -= (local_times - times)[starts]

    columns = {}
    for name, values in candles.columns.items():
        is_return = name == data.target and data.changes == "returns"
        columns[name] = _aggregate_column("volume" if is_return else name, values[:stop], starts)
    if (levels := candles.columns.get(data.target)) is not None:
        returns = levels
        if data.changes != "returns":
            with np.errstate(divide="ignore", invalid="ignore"):
                levels = np.log(levels) if data.changes == "relative" else levels
            levels = np.where(np.isinf(levels), np.nan, levels)
            returns = levels - np.append(levels[0], forward_fill(levels)[:-1])
        columns[REALIZED_VARIANCE] = _aggregate_column("volume", returns[:stop] ** 2, starts)
    notes = {**candles.notes, "Resampled from": fine_interval}
    return replace(candles, times=open_times, columns=columns, notes=notes)


def _floor_times(times: Int64Array, interval: str) -> Int64Array:
    if interval.endswith("M"):
        months = get_months(times)
        return get_month_starts(months - months % int(interval[:-1]))
    anchor = _FIRST_MONDAY if interval.endswith("w") else 0
    return times - (times - anchor) % get_duration(interval)


def _aggregate_column(name: str, values: Floats, starts: Int64Array) -> Floats:
    """Aggregate the groups of `values` at `starts`. An incomplete sum is NaN."""
    if name in ("volume", *ORDER_FLOW_COLUMNS):
        return np.add.reduceat(values, starts)
    if name in ("high", "low"):
        return (np.fmax if name == "high" else np.fmin).reduceat(values, starts)
    return values[starts if name == "open" else np.append(starts[1:], len(values)) - 1]

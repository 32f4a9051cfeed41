"""Imports into stored series: which series new bars belong to, and whether they fit it."""

import math
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.data.intervals import DAY, HOUR, get_close_time, get_duration, infer_interval
from nahas_core.store.candles import (
    SeriesKey,
    WriteCounts,
    list_series_keys,
    lock_series,
    merge_candles,
    select_bars,
    select_series_id,
)
from nahas_core.store.database import Database
from nahas_core.store.schema import candles, downloads, series

# Up to this many rows do not determine an interval: a Friday and a Monday are three days apart.
_MAX_AMBIGUOUS_ROW_COUNT = 10
# The number of stored bars on each side of an import that define the series' time grid.
_NEIGHBOR_COUNT = 2000


@dataclass(frozen=True)
class SeriesSummary:
    venue: str
    symbol: str
    interval: str
    rows: int
    first: str | None
    last: str | None


def resolve_interval(
    database: Database, venue: str, symbol: str, times: Int64Array, requested: str | None
) -> str:
    """Return the interval of the series that bars at `times` belong to."""
    inferred, steps = infer_interval(times), np.diff(times)
    is_ambiguous = len(times) <= _MAX_AMBIGUOUS_ROW_COUNT
    if requested:
        if inferred and get_duration(inferred) == get_duration(requested):
            return inferred
        if inferred and (not is_ambiguous or _measure_grid_distance(steps, requested).any()):
            raise NahasError(f"These are {inferred} bars, not {requested}. Leave --interval out.")
        return requested
    if inferred and not is_ambiguous:
        return inferred
    keys = [key for key in list_series_keys(database) if (key.venue, key.symbol) == (venue, symbol)]
    matches = [key.interval for key in keys if _continues_series(database, key, times)]
    if len(matches) == 1:
        return matches[0]
    is_regular = inferred and (len(steps) > 2 or not DAY < get_duration(inferred) < 7 * DAY)
    if inferred and is_regular and (not keys or inferred in [key.interval for key in keys]):
        return inferred
    raise NahasError(f"{len(times)} row(s) do not determine an interval. Give it with --interval.")


def _continues_series(database: Database, key: SeriesKey, times: Int64Array) -> bool:
    """Return whether every step of `times`, or a lone bar's distance, occurs in the series."""

    def select_times(connection: sa.Connection) -> Int64Array:
        return _select_neighbor_times(connection, connection.scalar(select_series_id(key)), times)

    stored_times, duration = database.view(select_times), get_duration(key.interval)
    if not len(stored_times):
        return False
    steps = np.diff(times) if len(times) > 1 else np.abs(stored_times - times).min(keepdims=True)
    known_steps = [0, 1, *np.rint(np.diff(stored_times) / duration)]
    is_on_grid = not _measure_grid_distance(steps, key.interval).any()
    return is_on_grid and bool(np.isin(np.rint(steps / duration), known_steps).all())


def _measure_grid_distance(differences: Int64Array, interval: str) -> Int64Array:
    """Return how far each time difference is from whole bars, beyond a daylight saving shift."""
    duration = get_duration(interval)
    period = DAY if duration > DAY and (duration >= 7 * DAY or not duration % DAY) else duration
    remainders = differences % period
    distances = np.minimum(remainders, period - remainders)
    return np.asarray(np.where((distances == HOUR) & (period > 2 * HOUR), 0, distances))


def import_candles(
    database: Database, key: SeriesKey, new_candles: Candles, replace: bool
) -> WriteCounts:
    """Store `new_candles` in the series `key`, atomically, or raise if they do not fit it.

    With `replace`, overwrite the stored bars that differ.
    """

    def write_candles(connection: sa.Connection) -> WriteCounts:
        series_id, times = lock_series(connection, key), new_candles.times
        stored_times = _select_neighbor_times(connection, series_id, times)
        _check_time_grid(key, times, stored_times)
        _check_no_time_shift(connection, key, series_id, new_candles)
        this_series = series.c.id == series_id
        write_time = connection.scalar(sa.select(series.c.write_time).where(this_series))
        last_time = connection.scalar(
            sa.select(sa.func.max(candles.c.time)).where(candles.c.series == series_id)
        )
        was_provisional = write_time and write_time < get_close_time(last_time, key.interval)
        provisional_time = last_time if was_provisional else None
        counts = merge_candles(
            connection, key, series_id, new_candles, replace, provisional_time=provisional_time
        )
        if last_time is None or times[-1] >= last_time:
            update = {"write_time": new_candles.write_time}
            connection.execute(series.update().where(this_series), update)
        return counts

    return database.write(write_candles)


def _select_neighbor_times(
    connection: sa.Connection, series_id: int | None, times: Int64Array
) -> Int64Array:
    query = sa.select(candles.c.time).where(candles.c.series == series_id).limit(_NEIGHBOR_COUNT)
    start_time, time = int(times[0]), candles.c.time
    earlier = connection.scalars(query.where(time < start_time).order_by(time.desc())).all()
    later = connection.scalars(query.where(time >= start_time).order_by(time)).all()
    return np.array([*reversed(earlier), *later], np.int64)


def _build_mismatch_error(key: SeriesKey, cause: str) -> NahasError:
    return NahasError(
        f"{cause} Nothing was imported. Check data.timezone. If the stored series is the wrong "
        f"one, delete it with `nahas data rm {key.symbol} --interval {key.interval} --source "
        f"{key.venue}` and import again."
    )


def _check_time_grid(key: SeriesKey, times: Int64Array, stored_times: Int64Array) -> None:
    """Raise if bars at `times` open at another time of the interval than the stored ones."""
    if not len(stored_times):
        return
    period = min(get_duration(key.interval), DAY)
    is_off_grid = np.ones(len(times), dtype=bool)
    offsets, counts = np.unique(stored_times % period, return_counts=True)
    for offset in offsets[counts >= counts.max() / 10]:
        is_off_grid &= _measure_grid_distance(times - offset, key.interval) > 0
    is_off_grid &= ~np.isin(times, stored_times)
    # Exchanges publish some off-grid intraday bars after an outage.
    if is_off_grid.any() if period == DAY else is_off_grid.mean() > 0.5:
        time = format_timestamp(times[is_off_grid.argmax()])
        raise _build_mismatch_error(key, f"The bar at {time} falls between those of {key}.")


def _check_no_time_shift(
    connection: sa.Connection, key: SeriesKey, series_id: int, new_candles: Candles
) -> None:
    """Raise if most of `new_candles` are already stored at other times, as in another zone."""
    times, margin = new_candles.times, DAY + get_duration(key.interval)
    in_span = candles.c.time.between(int(times[0]) - margin, int(times[-1]) + margin)
    stored_times, stored_values = select_bars(
        connection, (candles.c.series == series_id) & in_span, ["close"]
    )
    new_keys, new_rows = _index_close_sequences(new_candles.columns["close"])
    stored_keys, stored_rows = _index_close_sequences(stored_values[:, 0])
    _, new_indices, stored_indices = np.intersect1d(
        new_keys, stored_keys, assume_unique=True, return_indices=True
    )
    shifts = times[new_rows[new_indices]] - stored_times[stored_rows[stored_indices]]
    shifts = shifts[(shifts != 0) & (np.abs(shifts) <= margin)]
    # Prices on a coarse tick repeat by chance, but not at one offset.
    offsets, counts = np.unique(shifts, return_counts=True)
    if len(shifts) and counts.max() > max(1, min(len(times), len(stored_times)) / 4):
        hours = offsets[counts.argmax()] / HOUR
        raise _build_mismatch_error(key, f"{key} has these bars already, {hours:+g} h off.")


def _index_close_sequences(closes: Floats) -> tuple[Floats, Int64Array]:
    """Return the distinct checksums of three consecutive `closes`, and each one's first row."""
    checksums = closes[:-2] / 4 + closes[1:-1] / math.tau + closes[2:] / math.e
    return np.unique(checksums, return_index=True)


def list_series(database: Database) -> list[SeriesSummary]:
    """Return every stored series, in order of symbol."""
    time = candles.c.time
    query = (
        sa.select(
            *series.c["venue", "symbol", "interval"],
            *(sa.func.count(time), sa.func.min(time), sa.func.max(time)),
        )
        .join(candles, isouter=True)
        .group_by(*series.c["symbol", "venue", "interval"])
        .order_by(*series.c["symbol", "venue", "interval"])
    )
    return [
        SeriesSummary(
            venue,
            symbol,
            interval,
            row_count,
            format_timestamp(start_time) if row_count else None,
            format_timestamp(end_time) if row_count else None,
        )
        for venue, symbol, interval, row_count, start_time, end_time in database.read(query)
    ]


def delete_series(database: Database, key: SeriesKey) -> int:
    """Delete the series `key` and its download index, and return its row count."""

    def delete_rows(connection: sa.Connection) -> int:
        series_id = lock_series(connection, key)
        connection.execute(downloads.delete().where(downloads.c.series == series_id))
        result = connection.execute(candles.delete().where(candles.c.series == series_id))
        connection.execute(series.delete().where(series.c.id == series_id))
        return result.rowcount

    return database.write(delete_rows)

"""Candles in the database, one series for each venue, symbol and interval."""

import dataclasses
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np
import sqlalchemy as sa

from nahas_core.config.paths import get_home_directory
from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.contracts.candles import OHLCV, ORDER_FLOW_COLUMNS, Candles
from nahas_core.contracts.errors import NahasError, NotFoundError
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.data.intervals import get_duration
from nahas_core.store.database import Database
from nahas_core.store.options import StoreOptions
from nahas_core.store.schema import candles, series

#: An upper bound on timestamps, in milliseconds.
MAX_TIMESTAMP = 2**62
STORED_COLUMNS = (*OHLCV, *ORDER_FLOW_COLUMNS)
_BATCH_SIZE = 50_000
_OPEN_INDEX, _VOLUME_INDEX = OHLCV.index("open"), OHLCV.index("volume")


class CandleConflictError(NahasError):
    """New bars conflict with stored bars."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(f"{cause} {hint}")
        self.cause = cause


@dataclass(frozen=True)
class SeriesKey:
    venue: str
    symbol: str
    interval: str

    def __str__(self) -> str:
        return f"{self.symbol} {self.interval} from {self.venue}"


@dataclass(frozen=True)
class WriteCounts:
    added: int
    changed: int
    unchanged: int


def select_series_id(key: SeriesKey) -> sa.Select[Any]:
    """Build the query for the id of the series `key`."""
    return sa.select(series.c.id).filter_by(**asdict(key))


def lock_series(connection: sa.Connection, key: SeriesKey) -> int:
    """Return the id of the series `key`, creating it if absent. A row lock serializes writers."""
    series_id: int | None = connection.scalar(select_series_id(key).with_for_update())
    return series_id or connection.execute(series.insert(), asdict(key)).lastrowid


def merge_candles(
    connection: sa.Connection,
    key: SeriesKey,
    series_id: int,
    new_candles: Candles,
    replace: bool,
    *,
    is_final: bool = False,
    provisional_time: int | None = None,
) -> WriteCounts:
    """Merge `new_candles` into the series `series_id`, within the transaction of `connection`.

    With `replace`, overwrite conflicting bars. With `is_final`, the new bars are known to be
    closed, and also overwrite bars that were stored before their close. The bar at
    `provisional_time` (ms) is always overwritten.
    """
    times, nan_column = new_candles.times, np.full(len(new_candles), np.nan)
    values = np.column_stack([new_candles.columns.get(name, nan_column) for name in STORED_COLUMNS])
    in_series = candles.c.series == series_id
    step = get_duration(key.interval)
    in_span = candles.c.time.between(int(times[0]) - step, int(times[-1]) + step)
    stored_times, stored_values = select_bars(connection, in_series & in_span)
    _check_same_grid(key, times, stored_times)
    _, new_indices, stored_indices = np.intersect1d(
        times, stored_times, assume_unique=True, return_indices=True
    )
    old_values, new_values = stored_values[stored_indices], values[new_indices]
    differs = (old_values != new_values) & ~np.isnan(old_values) & ~np.isnan(new_values)
    if is_final:
        differs[
            ~differs[:, _OPEN_INDEX] & (old_values[:, _VOLUME_INDEX] < new_values[:, _VOLUME_INDEX])
        ] = False
    differs[times[new_indices] == provisional_time] = False
    conflicts = np.argwhere(differs)
    if len(conflicts) and not replace:
        row, column = conflicts[0]
        raise CandleConflictError(
            f"{key} already has {STORED_COLUMNS[column]} = {old_values[row, column]} at "
            f"{format_timestamp(times[new_indices[row]])}, and this data has "
            f"{new_values[row, column]}.",
            "Nothing was imported. Use another --source or --symbol, or --replace to overwrite "
            "such bars.",
        )
    merged = values.copy()
    merged[new_indices] = np.where(np.isnan(new_values), old_values, new_values)
    changed = new_indices[((old_values != new_values) & ~np.isnan(new_values)).any(axis=1)]
    added = np.setdiff1d(np.arange(len(times)), new_indices, assume_unique=True)
    if len(changed):
        delete_statement = candles.delete().where(
            in_series, candles.c.time == sa.bindparam("open_time")
        )
        connection.execute(
            delete_statement, [{"open_time": time} for time in times[changed].tolist()]
        )
    rows = np.sort(np.concatenate([added, changed]))
    # Passing tuples to the driver is several times faster than one dict per row.
    placeholder = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    insert_statement = (
        f"INSERT INTO candles VALUES ({', '.join([placeholder] * len(candles.columns))})"
    )
    for start in range(0, len(rows), _BATCH_SIZE):
        batch = rows[start : start + _BATCH_SIZE]
        cells = merged[batch].astype(object)
        cells[np.isnan(merged[batch])] = None
        columns = [series_id] * len(batch), times[batch].tolist(), *cells.T.tolist()
        connection.exec_driver_sql(insert_statement, list(zip(*columns, strict=True)))
    return WriteCounts(len(added), len(changed), len(new_indices) - len(changed))


def _check_same_grid(key: SeriesKey, new_times: Int64Array, stored_times: Int64Array) -> None:
    """Reject bars that interleave with stored bars, which indicates a time zone mismatch."""
    all_times = np.union1d(new_times, stored_times)
    membership = np.isin(all_times, new_times).astype(int) - np.isin(all_times, stored_times)
    is_interleaved = (np.diff(all_times) < 0.9 * get_duration(key.interval)) & (
        membership[1:] * membership[:-1] < 0
    )
    if is_interleaved.sum() > 2:  # exchanges occasionally publish off-grid bars
        raise CandleConflictError(
            f"These bars fall between those of {key}, from "
            f"{format_timestamp(all_times[is_interleaved.argmax()])}.",
            "Nothing was imported. Check data.timezone, or use another --source.",
        )


def select_bars(
    connection: sa.Connection,
    condition: sa.ColumnElement[bool],
    column_names: Sequence[str] = STORED_COLUMNS,
) -> tuple[Int64Array, Floats]:
    """Return the open times and the [row, `column_names`] values that match `condition`."""
    query = sa.select(*candles.c["time", *column_names]).where(condition).order_by(candles.c.time)
    # Small batches are freed before the garbage collector scans them.
    batches = connection.execute(query.execution_options(yield_per=200)).partitions()
    cells = np.fromiter(chain.from_iterable(chain.from_iterable(batches)), np.float64)
    table = cells.reshape(-1, 1 + len(column_names))
    return table[:, 0].astype(np.int64), table[:, 1:]  # milliseconds are exact in a float64


def read_bars(
    database: Database,
    key: SeriesKey,
    condition: sa.ColumnElement[bool],
    column_names: Sequence[str] = STORED_COLUMNS,
) -> tuple[Int64Array, Floats]:
    """Run `select_bars` on the series `key`. The arrays are empty if no database exists."""
    if not database.exists:
        return np.empty(0, np.int64), np.empty((0, len(column_names)))
    in_series = candles.c.series == select_series_id(key).scalar_subquery()
    return database.view(
        lambda connection: select_bars(connection, in_series & condition, column_names)
    )


def read_candles(database: Database, key: SeriesKey, start_time: int, end_time: int) -> Candles:
    """Return the bars that open in [`start_time`, `end_time`] (ms), without all-NaN columns."""
    times, values = read_bars(database, key, candles.c.time.between(start_time, end_time))
    columns = {
        name: np.ascontiguousarray(values[:, index]) for index, name in enumerate(STORED_COLUMNS)
    }
    nonempty_columns = {
        name: column
        for name, column in columns.items()
        if not np.isnan(column).all() or (not len(column) and name in OHLCV)
    }
    return Candles(times, nonempty_columns, {"Series": str(key)}, symbol=key.symbol)


def list_series_keys(database: Database) -> list[SeriesKey]:
    rows = database.read(sa.select(series).order_by(series.c.symbol, series.c.id))
    return [SeriesKey(row.venue, row.symbol, row.interval) for row in rows]


def find_series(database: Database, options: StoreOptions, hint: str) -> SeriesKey:
    """Return the one series that matches `options`. `hint` says how to choose among several."""
    stored_keys = list_series_keys(database)
    filters = options.model_dump(exclude_none=True)
    matches = [key for key in stored_keys if filters.items() <= asdict(key).items()]
    if not matches:
        listing = "; ".join(map(str, stored_keys[:20])) or "none"
        raise NotFoundError(
            f"The store has no series {' '.join(filters.values())}. It has: {listing}. "
            "`nahas data import` adds one."
        )
    if len(matches) > 1:
        raise NahasError(f"The store has {' and '.join(map(str, matches))}. {hint}")
    return matches[0]


def load_stored_candles(options: StoreOptions, columns: Sequence[str] = ()) -> Candles:
    """Load the one series that matches `options`. This implements the `store` data source."""
    if not options.symbol:
        raise NahasError("The store source needs data.symbol, or data.symbols for a panel.")
    database = Database(get_home_directory())
    key = find_series(database, options, "Choose one with data.interval and data.venue.")
    # Read before the bars, so that a concurrent import cannot make a partial bar look closed.
    (row,) = database.read(sa.select(series.c.write_time).filter_by(**asdict(key)))
    return dataclasses.replace(
        read_candles(database, key, -MAX_TIMESTAMP, MAX_TIMESTAMP),
        write_time=row.write_time,
        resolved_options={"venue": key.venue, "interval": key.interval},
    )


def load_stored_panel(
    options: StoreOptions, columns: Sequence[str], frame: None
) -> dict[str, Candles]:
    """Load every symbol that has a series with the interval and venue of `options`."""
    filters = options.model_dump(exclude_none=True).items()
    keys = [
        key
        for key in list_series_keys(Database(get_home_directory()))
        if filters <= asdict(key).items()
    ]
    return {
        key.symbol: load_stored_candles(options.model_copy(update={"symbol": key.symbol}))
        for key in keys
    }

"""Tracks the time spans of a series that are complete and need no further download."""

from collections.abc import Iterable, Sequence

import numpy as np
import sqlalchemy as sa

from nahas_core.contracts.arrays import Int64Array
from nahas_core.contracts.candles import OHLCV, Candles
from nahas_core.data.intervals import get_duration
from nahas_core.store.candles import (
    SeriesKey,
    WriteCounts,
    lock_series,
    merge_candles,
    read_bars,
    select_bars,
    select_series_id,
)
from nahas_core.store.database import Database
from nahas_core.store.schema import candles, downloads, series

#: The first and last open time in milliseconds, both inclusive.
Span = tuple[int, int]

# This many bars are downloaded at both ends of an imported segment. That verifies its market and
# time grid, and updates a last bar that was exported before its close.
_VERIFIED_BAR_COUNT = 4


def get_max_bar_duration(interval: str) -> int:
    """Return an upper bound on the length of one bar of `interval`, in milliseconds."""
    return int(get_duration(interval) * (1.02 if interval.endswith("M") else 1))


def split_contiguous(times: Int64Array, interval: str) -> list[Int64Array]:
    """Split `times` into contiguous segments, at every step longer than one `interval`."""
    return np.split(times, np.flatnonzero(np.diff(times) > get_max_bar_duration(interval)) + 1)


def subtract_spans(span: Span, excluded: Iterable[Span]) -> list[Span]:
    """Return the subspans of `span` that lie outside all `excluded` spans."""
    start_time, end_time = span
    remaining = []
    for start, end in sorted(excluded):
        remaining.append((start_time, min(start - 1, end_time)))
        start_time = max(start_time, end + 1)
    return [(start, end) for start, end in [*remaining, (start_time, end_time)] if start <= end]


class DownloadIndex:
    """A series in the store, with the spans that are known to be complete."""

    def __init__(self, database: Database, key: SeriesKey) -> None:
        self.database, self.key = database, key

    def get_complete_spans(self, span: Span) -> list[Span]:
        """Return the complete spans that overlap `span`, oldest first."""
        query = _select_overlapping_spans(span).where(
            downloads.c.series == select_series_id(self.key).scalar_subquery()
        )
        return [(start_time, end_time) for start_time, end_time in self.database.read(query)]

    def read_open_times(self, span: Span) -> Int64Array:
        """Return the open times of the stored bars in `span` that have no missing value."""
        not_null = (candles.c[name].is_not(None) for name in OHLCV)
        condition = sa.and_(candles.c.time.between(*span), *not_null)
        return read_bars(self.database, self.key, condition, ())[0]

    def find_missing_spans(self, span: Span) -> list[Span]:
        """Return the subspans of `span` to download. Also mark imported segments as complete."""
        complete_spans = self.get_complete_spans(span)
        imported = [
            (int(segment[_VERIFIED_BAR_COUNT - 1]) + 1, int(segment[-_VERIFIED_BAR_COUNT]) - 1)
            for subspan in subtract_spans(span, complete_spans)
            for segment in split_contiguous(self.read_open_times(subspan), self.key.interval)
            if len(segment) > 2 * _VERIFIED_BAR_COUNT
        ]
        if imported:
            self.mark_complete(imported)
        return subtract_spans(span, complete_spans + imported)

    def mark_complete(self, spans: Sequence[Span]) -> None:
        """Record `spans` as complete."""
        self.database.write(
            lambda connection: _insert_spans(connection, lock_series(connection, self.key), spans)
        )

    def add_page(self, page: Candles, spans: Sequence[Span], replace: bool) -> WriteCounts:
        """Store `page` and mark `spans` as complete, in one transaction.

        With `replace`, overwrite or delete the bars already stored in `spans`.
        """

        def write_page(connection: sa.Connection) -> WriteCounts:
            series_id = lock_series(connection, self.key)
            for span in spans if replace else ():
                condition = (candles.c.series == series_id) & candles.c.time.between(*span)
                stale_times = np.setdiff1d(select_bars(connection, condition, ())[0], page.times)
                if len(stale_times):
                    delete_statement = candles.delete().where(
                        condition, candles.c.time == sa.bindparam("open_time")
                    )
                    connection.execute(
                        delete_statement, [{"open_time": time} for time in stale_times.tolist()]
                    )
            _insert_spans(connection, series_id, spans)
            last_time = sa.select(sa.func.max(candles.c.time)).where(candles.c.series == series_id)
            if (connection.scalar(last_time) or 0) <= page.times[-1]:
                update = series.update().where(series.c.id == series_id)
                connection.execute(update, {"write_time": None})
            return merge_candles(connection, self.key, series_id, page, replace, is_final=True)

        return self.database.write(write_page)


def _select_overlapping_spans(span: Span) -> sa.Select[int, int]:
    start_time, end_time = downloads.c["first_time", "last_time"]
    return (
        sa.select(start_time, end_time)
        .where(start_time <= span[1], end_time >= span[0])
        .order_by(start_time)
    )


def _insert_spans(connection: sa.Connection, series_id: int, spans: Sequence[Span]) -> None:
    """Insert `spans`, merged with adjacent or overlapping rows, so a complete series is one row."""
    in_series = downloads.c.series == series_id
    for start_time, end_time in spans:
        neighbors = connection.execute(
            _select_overlapping_spans((start_time - 1, end_time + 1)).where(in_series)
        ).all()
        if neighbors:
            start_time, end_time = (
                min(start_time, neighbors[0].first_time),
                max(end_time, neighbors[-1].last_time),
            )
            inside = downloads.c.first_time.between(start_time, end_time)
            connection.execute(downloads.delete().where(in_series, inside))
        row = {"series": series_id, "first_time": start_time, "last_time": end_time}
        connection.execute(downloads.insert(), row)

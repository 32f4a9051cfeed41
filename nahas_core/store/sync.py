"""Downloads the bars of an exchange series that are missing from the store."""

import numpy as np

from nahas_core.config.paths import get_home_directory
from nahas_core.contracts.arrays import Int64Array
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.feeds import Feed
from nahas_core.contracts.models import Progress, ignore_progress
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.data.intervals import MAX_ARRIVAL_DELAY, get_duration
from nahas_core.store.candles import (
    MAX_TIMESTAMP,
    CandleConflictError,
    SeriesKey,
    WriteCounts,
    read_candles,
)
from nahas_core.store.database import Database
from nahas_core.store.downloads import (
    DownloadIndex,
    Span,
    get_max_bar_duration,
    split_contiguous,
    subtract_spans,
)


class CandleSync:
    """Synchronizes the bars of `feed` that open in [`start`, `end`] (ms; None is unbounded)."""

    def __init__(self, feed: Feed, start: int | None, end: int | None) -> None:
        self._feed = feed
        self.key = SeriesKey(feed.venue, feed.symbol, feed.interval)
        self._span = (max(start or 0, 0), MAX_TIMESTAMP if end is None else end)
        self._index = DownloadIndex(Database(get_home_directory()), self.key)

    def download(self, progress: Progress = ignore_progress, replace: bool = False) -> WriteCounts:
        """Download the missing bars, or all with `replace`. Commit each page separately."""
        missing_spans = (
            subtract_spans(self._span, ())
            if replace
            else self._index.find_missing_spans(self._span)
        )
        if not missing_spans:
            return WriteCounts(0, 0, 0)
        # Read the clock first: a bar closed by `now` is closed for every request below.
        now, interval = self._feed.now(), self.key.interval
        cutoff_time = now - get_max_bar_duration(interval) - MAX_ARRIVAL_DELAY
        remaining_ms = sum(
            max(min(end_time, now) - start_time, 0) for start_time, end_time in missing_spans
        )
        added = changed = unchanged = 0
        for start_time, end_time in missing_spans:
            for page in self._feed.pages(
                start_time, None if end_time == MAX_TIMESTAMP else end_time
            ):
                if not len(page) or page.times[0] < start_time or page.times[-1] > end_time:
                    raise NahasError(
                        f"The exchange plugin returned a page of {self.key} that is empty or "
                        f"outside the requested range from {format_timestamp(start_time)}. "
                        "Report this to its author."
                    )
                counts = self._add_page(
                    page,
                    _find_completed_spans(start_time, page.times, cutoff_time, interval),
                    replace,
                )
                added, changed = added + counts.added, changed + counts.changed
                unchanged += counts.unchanged
                remaining_ms -= int(page.times[-1]) + 1 - start_time
                start_time = int(page.times[-1]) + 1
                bar_count = added + changed + unchanged
                progress(
                    f"Downloading {self.key}",
                    bar_count,
                    bar_count + max(remaining_ms // get_duration(interval), 0),
                )
            remaining_ms -= max(min(end_time, now) - start_time, 0)
            # No bar can open during a stored bar, so such a span needs no arrival delay.
            preceding_span = end_time - get_max_bar_duration(interval) + 1, start_time - 1
            if end_time < now - get_max_bar_duration(interval) and len(
                self._index.read_open_times(preceding_span)
            ):
                self._mark_complete(start_time, end_time)
            else:
                self._mark_complete(start_time, min(end_time, cutoff_time))
        return WriteCounts(added, changed, unchanged)

    def _mark_complete(self, start_time: int, end_time: int) -> None:
        if start_time <= end_time:
            self._index.mark_complete([(start_time, end_time)])

    def _add_page(self, page: Candles, spans: list[Span], replace: bool) -> WriteCounts:
        try:
            return self._index.add_page(page, spans, replace)
        except CandleConflictError as error:
            raise NahasError(
                f"The exchange disagrees with the store. {error.cause} Overwrite the stored bars "
                "with `nahas data sync --replace`, or keep both with another data.venue."
            ) from None

    def _get_verified_span(self) -> Span:
        """Return the span up to the last downloaded bar. A later imported bar may be partial."""
        start_time, end_time = self._span
        complete_spans = self._index.get_complete_spans(self._span)
        return start_time, min(
            end_time, complete_spans[-1][1] if complete_spans else start_time - 1
        )

    def read_open_times(self) -> Int64Array:
        """Return the open times (ms) of the verified bars in the range."""
        return self._index.read_open_times(self._get_verified_span())

    def read_candles(self) -> Candles:
        """Return the verified bars in the range."""
        return read_candles(self._index.database, self.key, *self._get_verified_span())


def _find_completed_spans(
    start_time: int, times: Int64Array, cutoff_time: int, interval: str
) -> list[Span]:
    """Return the spans completed by a page of `times` that was requested from `start_time`.

    Gaps after `cutoff_time` are excluded, because their bars may still arrive.
    """
    old_spans = [(start_time, min(cutoff_time, int(times[-1])))]
    segments = split_contiguous(np.append(start_time - 1, times), interval)
    recent_spans = [
        (max(start_time, int(segment[0])), int(segment[-1]))
        for segment in segments
        if segment[-1] > cutoff_time
    ]
    return [(start, end) for start, end in old_spans + recent_spans if start <= end]

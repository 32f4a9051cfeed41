"""Sources of new bars: an exchange feed, or any other source that is polled."""

import glob
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from nahas_core.application import (
    DataSettings,
    RunResult,
    Workspace,
    sync_candles_since,
)
from nahas_core.plugin import (
    MAX_ARRIVAL_DELAY,
    Candles,
    Feed,
    NahasError,
    Unreachable,
    get_duration,
)

if TYPE_CHECKING:
    from nahas_core.application import Frame


class BarSource(Protocol):
    def load_history(self) -> Candles:
        """Return all closed bars."""

    def load_since(self, start_time: int) -> Candles:
        """Return the closed bars that open at or after `start_time` (ms)."""

    def get_current_time(self) -> int:
        """Return the time (ms) on the source's clock."""

    def is_provisional(self) -> bool:
        """Return whether the last bar returned may still be revised."""


@dataclass
class ExchangeBarSource:
    """Downloads bars from an exchange, and uses the exchange's clock."""

    data: DataSettings
    workspace: Workspace
    feed: Feed
    result: RunResult

    def load_history(self) -> Candles:
        return self._check_bars(self.workspace.fetch_candles(self.data))

    def load_since(self, start_time: int) -> Candles:
        # The first aggregated bar's realized variance starts from the close before it.
        margin = MAX_ARRIVAL_DELAY + get_duration(self.data.resample) if self.data.resample else 0
        if not len(candles := sync_candles_since(self.feed, start_time - margin)):
            return candles
        try:
            (candles,) = self.workspace.prepare_series(self.data, [candles])
            return self._check_bars(candles).slice_by_time(start_time)
        except NahasError as error:  # A covariate's source may recover.
            raise Unreachable(str(error)) from None

    def _check_bars(self, candles: Candles) -> Candles:
        return self.workspace.select_closed_bars(self.data, candles, self.result, 0).candles

    def get_current_time(self) -> int:
        return self.feed.now()

    def is_provisional(self) -> bool:
        return False


@dataclass
class PolledBarSource:
    """Rereads a source that an external process updates, and uses the system clock."""

    data: DataSettings
    workspace: Workspace
    frame: "Frame | None"
    result: RunResult
    read_member: Callable[[float], tuple[float, Candles]] | None = None
    """For one symbol of a panel: returns `_cache`, given the files' modification time."""
    _cache: tuple[float, Candles] | None = None
    """The modification time (ms) and the candles of the last read."""
    _is_provisional: bool = False

    def load_history(self) -> Candles:
        modification_time = self._get_modification_time()
        if not self._cache or self._cache[0] != modification_time:
            self._cache = (
                self.read_member(modification_time)
                if self.read_member
                else (modification_time, self.workspace.fetch_candles(self.data, self.frame))
            )
        closed_bars = self.workspace.select_closed_bars(
            self.data, self._cache[1], self.result, self.get_current_time()
        )
        self._is_provisional = closed_bars.is_provisional
        return closed_bars.candles

    def load_since(self, start_time: int) -> Candles:
        try:
            candles = self.load_history()
        except NahasError as error:  # An earlier read succeeded, so a write may be in progress.
            raise Unreachable(str(error)) from None
        return candles.slice_by_time(start_time)

    def get_current_time(self) -> int:
        return time.time_ns() // 1_000_000

    def is_provisional(self) -> bool:
        return self._is_provisional

    def _get_modification_time(self) -> float:
        """Return the latest mtime (ms) of the files, or the current time for another source."""
        tables = [table.model_dump() for table in (self.data, *self.data.covariates)]
        sources = [table["source"] == "file" and table.get("path") for table in tables]
        if not all(sources):
            return self.get_current_time()
        paths = [
            Path(path)
            for patterns in sources
            for pattern in ([patterns] if isinstance(patterns, str) else patterns or ())
            for path in glob.glob(pattern, recursive=True) or [pattern]  # noqa: PTH207
        ]
        modification_times = [1000 * path.stat().st_mtime for path in paths if path.exists()]
        return max(modification_times, default=self.get_current_time())

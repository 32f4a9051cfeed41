"""When a stream without a new bar becomes stale. Times are in epoch milliseconds."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nahas_core.application import Setup
from nahas_core.plugin import Int64Array, get_close_time, get_duration

_DAY = 86_400_000
_MIN_GRACE_PERIOD = 300_000
_HISTORY_DAYS = 400
# A longer gap is missing data, not a holiday.
_MAX_GAP_DAYS = 8


@dataclass(frozen=True)
class TradingSchedule:
    """The trading days of a market that closes. The field names are part of the storage format."""

    weekmask: str = "1111100"
    """Whether it trades on each UTC weekday, from Monday."""
    max_gap_days: int = 2
    """The most trading days from one bar to the next. One holiday makes it 2."""

    @classmethod
    def infer_from_times(cls, times: Int64Array) -> Self:
        """Infer the schedule from the last `_HISTORY_DAYS` of the bar open `times`."""
        days = np.unique(times[times > times[-1] - _HISTORY_DAYS * _DAY] // _DAY)
        weekday_counts = np.bincount((days + 3) % 7, minlength=7)  # Day 0 is a Thursday.
        weekmask = "".join(str(int(2 * count > weekday_counts.max())) for count in weekday_counts)
        dates = days.astype("datetime64[D]")
        gaps = np.busday_count(dates[:-1], dates[1:], weekmask)
        return cls(weekmask, int(gaps[gaps <= _MAX_GAP_DAYS].max(initial=cls.max_gap_days)))

    def compute_latest_open(self, time: int) -> int:
        """Return the latest time at which the bar after the one at `time` may open."""
        date = np.datetime64(time // _DAY, "D")
        next_date = np.busday_offset(date, self.max_gap_days, "forward", self.weekmask)
        return time + _DAY * int((next_date - date).astype(np.int64))


def compute_stale_time(
    last_bar_time: int, setup: Setup, schedule: TradingSchedule, calendar_time: int | None = None
) -> int:
    """Return the time after which the bar that follows `last_bar_time` is overdue.

    `calendar_time` is that bar's open time, if an exchange calendar gives it.
    """
    duration = get_duration(setup.interval)
    next_open_time = get_close_time(last_bar_time, setup.interval)
    if calendar_time is not None:
        next_open_time = calendar_time
    elif setup.gap_rule == "consecutive" and duration <= _DAY:
        next_open_time = schedule.compute_latest_open(last_bar_time)
    return get_close_time(next_open_time, setup.interval) + max(duration, _MIN_GRACE_PERIOD)

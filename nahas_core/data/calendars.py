"""Trading hours: the times of future bars, and when bars close. Times are in milliseconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, lru_cache
from itertools import product
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np

from nahas_core.config.settings import DataSettings
from nahas_core.contracts.arrays import BoolArray, Int64Array
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.errors import NahasError
from nahas_core.data.intervals import (
    DAY,
    HOUR,
    WEEK,
    add_months,
    find_gaps,
    get_close_time,
    get_duration,
    get_month_starts,
    get_months,
)

# One zone for each daylight saving rule that a major market follows.
_NEW_YORK = "America/New_York"
_ZONES = (
    *("UTC", _NEW_YORK, "Europe/Berlin", "Australia/Sydney", "Pacific/Auckland"),
    *("America/Santiago", "America/Sao_Paulo", "Asia/Jerusalem", "Africa/Cairo"),
)
# The weekly trading hours come from `_WEEK_COUNT` weeks, and the zone from `_SESSION_COUNT` opens.
_WEEK_COUNT, _SESSION_COUNT, _MONTH_COUNT = 5, 600, 24


@lru_cache(maxsize=1 << 16)
def _get_hour_offset(hour: int, zone: str) -> int:
    offset = datetime.fromtimestamp(3600 * max(hour, 0), ZoneInfo(zone)).utcoffset()
    return int(1000 * offset.total_seconds()) if offset else 0


def convert_to_local(times: Int64Array, zone: str) -> Int64Array:
    """Return the wall-clock times in `zone` of the UTC `times`."""
    if zone == "UTC":
        return times
    hours, indices = np.unique(times // HOUR, return_inverse=True)
    offsets: Int64Array = np.array([_get_hour_offset(hour, zone) for hour in hours.tolist()], int)
    return times + offsets[indices]


def convert_to_utc(local_times: Int64Array, zone: str) -> Int64Array:
    """Return the UTC times of the wall-clock `local_times` in `zone`."""
    estimates = 2 * local_times - convert_to_local(local_times, zone)
    return local_times - (convert_to_local(estimates, zone) - estimates)


def infer_timezone(open_times: Int64Array, preferred_zones: Sequence[str] = ()) -> str:
    """Return the first zone in which sessions with `open_times` open at the steadiest hours."""
    open_times = open_times[-_SESSION_COUNT:]
    if not (open_times % DAY).any():
        return "UTC"

    def compute_concentration(zone: str) -> int:
        local_times = convert_to_local(open_times, zone)
        return int((np.bincount((local_times + HOUR // 4) // HOUR % 24) ** 2).sum())

    return max([*preferred_zones, *_ZONES], key=compute_concentration)


@dataclass(frozen=True)
class ExchangeSessions:
    """The sessions of an exchange calendar."""

    zone: str
    dates: Int64Array
    opens: Int64Array
    closes: Int64Array

    @classmethod
    def load(cls, name: str, times: Int64Array) -> "ExchangeSessions":
        """Return the sessions of the calendar `name` in the years that `times` span."""
        start_year, end_year = (get_months(times[[0, -1]]) // 12 + 1970).tolist()
        return _load_sessions(name, start_year, end_year)

    def find_sessions(self, times: Int64Array, duration: int) -> tuple[Int64Array, BoolArray]:
        """Return the session index of each bar, and whether it has one.

        A bar with a `duration` of a day belongs to its date, and a shorter one to its hours.
        """
        if duration >= DAY:
            dates = (
                convert_to_local(times, self.zone if (times % DAY).any() else "UTC") // DAY * DAY
            )
            indices = np.minimum(np.searchsorted(self.dates, dates), len(self.dates) - 1)
            return indices, self.dates[indices] == dates
        indices = np.minimum(np.searchsorted(self.closes, times, "right"), len(self.dates) - 1)
        return indices, (times + duration > self.opens[indices]) & (times < self.closes[indices])


@cache
def _load_sessions(name: str, start_year: int, end_year: int) -> ExchangeSessions:
    import exchange_calendars

    try:
        calendar = exchange_calendars.get_calendar(name, f"{start_year}-01-01", f"{end_year}-12-31")
    except ValueError as error:
        raise NahasError(
            f"data.calendar {name} does not cover {start_year} to {end_year}: {error!s:.200} "
            "Upgrade exchange_calendars, or unset data.calendar."
        ) from None
    columns = calendar.sessions, calendar.opens, calendar.closes
    dates, opens, closes = (column.to_numpy("datetime64[ms]").astype(int) for column in columns)
    return ExchangeSessions(str(calendar.tz), dates, opens, closes)


def compute_close_times(
    times: Int64Array, interval: str, calendar: str | None = None
) -> Int64Array:
    """Return when each bar at `times` closes: after `interval`, or with its `calendar` session."""
    duration = get_duration(interval)
    zone = infer_timezone(times) if duration >= DAY else "UTC"
    local_times = convert_to_local(times, zone)
    local_closes = local_times + duration
    if interval.endswith("M"):
        # The first of a month at midnight east of `zone` is on the previous day in `zone`.
        shift = -local_times % DAY * (local_times % DAY >= DAY // 2)
        shifted_times = (local_times + shift).tolist()
        local_closes = np.array([get_close_time(time, interval) for time in shifted_times]) - shift
    close_times = convert_to_utc(local_closes, zone)
    if calendar and duration <= DAY:
        sessions = ExchangeSessions.load(calendar, times)
        indices, has_session = sessions.find_sessions(times, duration)
        return np.where(has_session, np.minimum(close_times, sessions.closes[indices]), close_times)
    return close_times


@dataclass
class BarSchedule:
    """Predicts the open times of future bars from the local times of recent ones."""

    interval: str
    has_closures: bool
    calendar: str | None = None
    preferred_zones: Sequence[str] = ()
    _times: Int64Array = field(default_factory=lambda: np.empty(0, np.int64))
    _open_times: Int64Array = field(default_factory=lambda: np.empty(0, np.int64))
    """The first bar of each recent session."""

    @classmethod
    def from_candles(
        cls, candles: Candles, data: DataSettings, interval: str, has_closures: bool
    ) -> Self:
        """Return the schedule after `candles`, with the calendar and time zone of `data`."""
        zones = [str(zone)] if (zone := data.options.get("timezone")) else []
        for time, offset in candles.utc_offsets[-1:]:
            zones += [zone for zone in _ZONES if _get_hour_offset(time // HOUR, zone) == offset]
        schedule = cls(interval, has_closures, data.calendar, zones)
        schedule.append_times(candles.times)
        return schedule

    def append_times(self, new_times: Int64Array) -> None:
        """Record the bars at `new_times`, and discard those that no longer matter."""
        times, duration = np.concatenate([self._times, new_times]), get_duration(self.interval)
        if not len(new_times):
            return
        if duration < DAY:
            steps = times[max(len(self._times) - 1, 0) :]
            new_times = steps[1:][find_gaps(steps, self.interval) & self.has_closures]
        self._open_times = np.concatenate([self._open_times, new_times])[-_SESSION_COUNT:]
        span = _WEEK_COUNT * WEEK if self.has_closures else 0
        self._times = times[times > times[-1] - max(span, _MONTH_COUNT * duration)]

    def compute_next_times(self, bar_count: int) -> Int64Array:
        """Return the open times of the next `bar_count` bars."""
        duration, last_time = get_duration(self.interval), self._times[-1]
        zone = infer_timezone(self._open_times, self._list_preferred_zones())
        local_times = convert_to_local(self._times, zone)
        if self.interval.endswith("M"):
            return convert_to_utc(self._compute_next_months(local_times, bar_count), zone)
        offsets, period = self._infer_offsets(local_times, duration)
        # The surplus replaces the bars that fall on holidays or in a skipped hour.
        indices = np.arange(2 * bar_count + (2 * len(offsets) + 14 if self.calendar else 0))
        offsets = offsets[indices % len(offsets)] + period * (indices // len(offsets))
        times = np.unique(convert_to_utc(local_times[-1] + offsets, zone))
        times = times[times > last_time]
        if self.calendar and duration <= DAY:
            sessions = ExchangeSessions.load(self.calendar, np.array([self._times[0], times[-1]]))
            # Bars outside the regular hours are matched by their date alone.
            is_regular = sessions.find_sessions(self._times, duration)[1].mean() > 0.9
            times = times[sessions.find_sessions(times, duration if is_regular else DAY)[1]]
        if len(times) < bar_count:
            raise NahasError(f"The bars are not in the sessions of data.calendar {self.calendar}.")
        return np.asarray(times[:bar_count])

    def _list_preferred_zones(self) -> list[str]:
        """Return the zones to assume if the bars span no daylight saving transition."""
        zones = [ExchangeSessions.load(self.calendar, self._times).zone] if self.calendar else []
        # US stocks open at 09:30, and currencies and futures at 17:00 and 18:00, in New York.
        hours = convert_to_local(self._open_times[-5:], _NEW_YORK) % DAY / HOUR
        if np.isin(hours, (9.5, 17, 18)).sum() > len(hours) / 2:
            zones.append(_NEW_YORK)
        return [*zones, *self.preferred_zones]

    def _infer_offsets(self, local_times: Int64Array, duration: int) -> tuple[Int64Array, int]:
        """Return the offsets from the last bar at which bars open, and their period."""
        offsets, span = local_times - local_times[-1], local_times[-1] - local_times[0]
        period = WEEK if span >= WEEK else DAY
        if self.has_closures and duration < period <= span:
            if duration >= DAY:
                offsets = np.rint(offsets / DAY).astype(np.int64) * DAY
            offsets, counts = np.unique((offsets - 1) % period + 1, return_counts=True)
            if (is_regular := counts >= (2 if span > 4 * WEEK else 1)).any():
                return offsets[is_regular], period
        return np.array([duration]), duration

    def _compute_next_months(self, local_times: Int64Array, bar_count: int) -> Int64Array:
        """Continue the day of the month, or its first or last (trading) day if that fits better."""
        last_time = int(local_times[-1])
        steps = int(self.interval[:-1]) * np.arange(1, bar_count + 1)
        next_times = add_months(last_time, steps)
        dates, months = local_times // DAY * DAY, get_months(local_times)
        best_count = np.unique(dates - get_month_starts(months), return_counts=True)[1].max()
        all_dates = np.arange(dates[0] - 5 * WEEK, next_times[-1] + 10 * WEEK, DAY)
        open_dates = all_dates[np.is_busday((all_dates // DAY).astype("datetime64[D]"))]
        if self.calendar:
            open_dates = ExchangeSessions.load(self.calendar, np.append(dates, next_times)).dates
        # Midnight east of the inferred zone is on the previous day there.
        for candidates, date_shift, is_last in product((all_dates, open_dates), (0, DAY), (1, 0)):
            months = get_months(dates + date_shift)
            bounds = get_month_starts(np.concatenate([months, months[-1] + steps]) + is_last)
            indices = np.searchsorted(candidates, bounds) - is_last
            expected = candidates.take(indices, mode="clip") - date_shift
            if (match_count := (expected[: len(dates)] == dates).sum()) > best_count:
                best_count, next_times = match_count, expected[len(dates) :] + last_time % DAY
        return next_times

"""Bar intervals, gaps and closures. Timestamps are in milliseconds."""

import re
from functools import cache

import numpy as np

from nahas_core.contracts.arrays import BoolArray, Int64Array

HOUR = 3_600_000
DAY = 24 * HOUR
WEEK = 7 * DAY
#: A bar still missing this many milliseconds after its close is treated as an outage.
MAX_ARRIVAL_DELAY = DAY
_UNITS = {"w": WEEK, "d": DAY, "h": HOUR, "m": 60_000, "s": 1000, "ms": 1}
_MONTH = 365.25 / 12 * DAY
# The last trading day of a month can be followed by a weekend and a holiday.
_MAX_MONTH_END_DISTANCE = 4 * DAY
INTERVAL_PATTERN = r"^([1-9]\d*)(ms|[smhdwM])$"


def infer_interval(times: Int64Array) -> str | None:
    """Return the modal step of `times` in Binance notation: `1m` is a minute, `1M` a month."""
    if len(times) < 2:
        return None
    steps, step_counts = np.unique(np.diff(times), return_counts=True)
    step = int(steps[step_counts.argmax()])
    months = round(step / _MONTH)
    is_four_weeks = step == 4 * WEEK and step_counts.max() > 1
    if months and abs(step - months * _MONTH) < 3 * DAY and not is_four_weeks:
        return f"{months}M"
    return next(f"{step // size}{unit}" for unit, size in _UNITS.items() if step % size == 0)


@cache
def _parse_interval(interval: str) -> tuple[int, str]:
    multiple, unit = re.findall(r"(\d+)(\D+)", interval)[0]
    return int(multiple), unit


def get_duration(interval: str) -> int:
    """Return the length of `interval` in milliseconds; for months, the average length."""
    multiple, unit = _parse_interval(interval)
    return int(multiple * (_MONTH if unit == "M" else _UNITS[unit]))


def find_gaps(times: Int64Array, interval: str) -> BoolArray:
    """Return a mask of the steps in `times` that are longer than 1.5 times `interval`."""
    return np.diff(times) > 1.5 * get_duration(interval)


def is_intraday(times: Int64Array) -> bool:
    """Return whether the median step of `times` is clearly shorter than a day."""
    return bool(np.median(np.diff(times)) < DAY / 1.5)


def detect_closures(times: Int64Array, interval: str) -> bool:
    """Return whether the gaps in `times` are closures of the market, rather than outages.

    They are if they are 1% of the steps, or recur at the same time of the week.
    """
    is_gap = find_gaps(times, interval)
    if not is_gap.any() or is_gap.mean() >= 0.01:
        return bool(is_gap.any())
    starts = times[:-1][is_gap] + get_duration(interval)
    lengths = np.minimum(times[1:][is_gap] - starts, WEEK)
    starts %= WEEK
    midpoints = (starts + lengths // 2) % WEEK + np.array([[0], [WEEK]])
    overlap_counts = (
        np.searchsorted(np.sort(starts), midpoints, "right")
        - np.searchsorted(np.sort(starts + lengths), midpoints, "right")
    ).sum(axis=0)
    # Daylight saving moves a short closure to another UTC time in up to half of the weeks.
    min_counts = np.maximum(np.where(lengths > DAY, 2, 3), 0.4 * (times[-1] - times[0]) / WEEK)
    return bool((overlap_counts >= min_counts).any())


def get_close_time(open_time: int, interval: str) -> int:
    """Return the close time (ms) of the bar of length `interval` that opens at `open_time`.

    A monthly bar dated in the last days of its month closes at the end of that month.
    """
    multiple, unit = _parse_interval(interval)
    if unit != "M":
        return open_time + get_duration(interval)
    month_end = int(get_month_starts(get_months(np.array([open_time])) + 1)[0])
    if month_end - open_time <= _MAX_MONTH_END_DISTANCE:
        return max(month_end, open_time + DAY)
    return int(add_months(open_time, np.array([multiple]))[0])


def get_months(times: Int64Array) -> Int64Array:
    """Return the number of whole months from January 1970 to each of `times`."""
    return times.astype("datetime64[ms]").astype("datetime64[M]").astype(np.int64)


def get_month_starts(months: Int64Array) -> Int64Array:
    """Return the first millisecond of each of `months`, as `get_months` numbers them."""
    return months.astype("datetime64[M]").astype("datetime64[ms]").astype(np.int64)


def add_months(time: int, month_offsets: Int64Array) -> Int64Array:
    """Return `time` moved by each of `month_offsets`. A month's last day stays the last day."""
    month = get_months(np.array([time]))
    time_to_month_end = int(get_month_starts(month + 1)[0]) - time
    month_ends = get_month_starts(month + month_offsets + 1) - min(time_to_month_end, DAY)
    same_days = get_month_starts(month + month_offsets) + (time - get_month_starts(month))
    return np.asarray(month_ends if time_to_month_end <= DAY else np.minimum(same_days, month_ends))

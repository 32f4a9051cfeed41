"""Joins covariates to bars as of each bar's close."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nahas_core.config.settings import CovariateSettings, DataSettings
from nahas_core.contracts.arrays import Int64Array
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.data.calendars import compute_close_times
from nahas_core.data.intervals import DAY, WEEK, detect_closures, get_duration, infer_interval

_DEFAULT_AGE_PERIODS, _COARSE_RUN_LENGTH = 3, 10


def resolve_covariate(
    settings: CovariateSettings, covariate: Candles, series: Sequence[Candles]
) -> CovariateSettings:
    """Return `settings` with the keys that are inferred from `covariate` and `series` filled in.

    A run stores the result, so that `predict` and `live` repeat the join on any range of data.
    """
    times = covariate.times
    period = settings.period or infer_interval(times)
    if not settings.period and period:
        # A stretch of longer bars would otherwise be joined before those bars close.
        is_coarse = np.diff(times) > 1.5 * get_duration(period)
        run_lengths = np.convolve(is_coarse, np.ones(_COARSE_RUN_LENGTH))
        is_mixed = run_lengths.max() == _COARSE_RUN_LENGTH or is_coarse.mean() > 0.5
        period = None if is_mixed else period
    if period is None:
        raise NahasError(
            'its rows have no regular interval. Set its period to the longest bar, such as "1d", '
            'or to "0s" if each value is known at its timestamp.'
        )
    max_age, duration = settings.max_age, get_duration(period)
    if max_age is None:
        age = _DEFAULT_AGE_PERIODS * duration
        if not duration or detect_closures(times, period):
            age = max(age, WEEK)
        max_age = infer_interval(np.array([0, age if age < WEEK else -(-age // DAY) * DAY]))
    same_session = settings.same_session
    if same_session is None:
        # A panel's symbol from another market may close before the covariate does.
        same_session = all(_has_same_times(covariate, bars) for bars in series)
    resolved = {"period": period, "max_age": max_age, "same_session": same_session}
    return settings.model_copy(update={**covariate.resolved_options, **resolved})


def _has_same_times(left: Candles, right: Candles) -> bool:
    """Return whether `left` and `right` have the same bars in the period that both cover."""
    span = max(left.times[0], right.times[0]), min(left.times[-1], right.times[-1])
    return np.array_equal(left.slice_by_time(*span).times, right.slice_by_time(*span).times)


def join_covariates(
    bars: Candles, data: DataSettings, covariates: Sequence[tuple[CovariateSettings, Candles]]
) -> Candles:
    """Add to `bars` the latest value of each resolved covariate column that is known at the close.

    The value is NaN if there is none within `max_age`.
    """
    interval = data.resample or infer_interval(bars.times) or "0s"
    close_times = compute_close_times(bars.times, interval)
    earliest_close_times = _bound_close_times(bars.times, close_times, interval, data.calendar)
    columns = dict(bars.columns)
    for settings, covariate in covariates:
        assert settings.period and settings.max_age
        cutoffs = close_times if settings.same_session else earliest_close_times
        known_times = compute_close_times(covariate.times, settings.period)
        known_times = known_times + get_duration(settings.delay)
        for name, channel in zip(settings.columns, settings.channel_names, strict=True):
            rows = np.flatnonzero(~np.isnan(covariate.columns[name]))
            known_counts = np.searchsorted(known_times[rows], cutoffs, side="right")
            values = np.append(np.nan, covariate.columns[name][rows])[known_counts]
            ages = cutoffs - np.append(0, known_times[rows])[known_counts]
            columns[channel] = np.where(ages <= get_duration(settings.max_age), values, np.nan)
    resolved = {"covariates": tuple(settings for settings, _ in covariates)}
    return replace(bars, columns=columns, resolved_options={**bars.resolved_options, **resolved})


def _bound_close_times(
    times: Int64Array, close_times: Int64Array, interval: str, calendar: str | None
) -> Int64Array:
    """Return the earliest time at which each bar's last trade can be, given trading sessions."""
    duration = get_duration(interval)
    if duration >= WEEK:
        # The last session can precede a long weekend. A week is dated by its end unless by Monday.
        is_monday = ((times + DAY // 2) // DAY - 4) % 7 == 0
        return close_times - 4 * DAY if interval.endswith("M") or is_monday.mean() > 0.5 else times
    if calendar:
        return compute_close_times(times, interval, calendar)
    return times if duration == DAY and detect_closures(times, interval) else close_times


def check_covariates_fresh(bars: Candles, data: DataSettings) -> None:
    """Raise if a covariate has no value within its `max_age` at the last of `bars`."""
    for settings in data.covariates:
        for channel in settings.channel_names:
            if len(bars) and np.isnan(bars.columns[channel][-1]):
                raise NahasError(
                    f"The covariate {channel} is stale: it has no value within max_age = "
                    f"{settings.max_age} of the close of the bar at "
                    f"{format_timestamp(bars.times[-1])}. Update its source."
                )

"""The volatility features of GAMLSS and of the heads, from the bars up to each origin."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.contracts.candles import PRICE_COLUMNS
from nahas_core.contracts.heads import VOLATILITY_LOOKBACK_BARS
from nahas_core.contracts.samples import Samples, Task, compute_bar_returns
from nahas_core.data.intervals import DAY, HOUR, WEEK
from nahas_core.models.rolling import (
    compute_ewma,
    compute_forward_means,
    compute_rolling_max,
    compute_trailing_means,
    get_ewma_length,
)

_FAST_SPAN, _SLOW_SPAN = 24, 168
_SPANS = (1, 4, _FAST_SPAN, _SLOW_SPAN, 720)
# Seasonal effects are relative to the EWMA of the log range with this span.
_LEVEL_SPAN = 48


class Season(NamedTuple):
    name: str
    period_ms: int
    bin_width_ms: int
    lookback_bars: int
    """Wider bins contain more bars, so they need a shorter lookback."""


_SEASONS = (
    Season("time of day", DAY, HOUR // 2, 4368),
    Season("hour of week", WEEK, HOUR, VOLATILITY_LOOKBACK_BARS - get_ewma_length(_LEVEL_SPAN)),
    Season("day of week", WEEK, DAY, 2184),
)


@dataclass(frozen=True)
class VolatilityFeatures:
    """The regression inputs. All except `volatility` are dimensionless and of order one."""

    volatility: Floats
    """[sample]: the EWMA standard deviation of one-bar returns."""
    momentum: Floats
    """[sample]: the standardized EWMA of recent returns, mapped to (-1, 1)."""
    by_origin: dict[str, Floats]
    """Features that are equal for all steps: name to [sample]."""
    by_step: dict[str, Floats]
    """Features that depend on the step: name to [sample, step]."""


def compute_volatility_features(
    samples: Samples, steps: Int64Array, return_scale: float
) -> VolatilityFeatures:
    """Compute the features at each origin. `return_scale` is the median nonzero absolute return."""
    task, series = samples.task, samples.series
    rows = slice(
        max(0, int(samples.origins[0]) - VOLATILITY_LOOKBACK_BARS), int(samples.origins[-1]) + 1
    )
    origins = samples.origins - rows.start
    channels = dict(
        zip((channel.name for channel in task.channels), series.values[:, rows], strict=True)
    )
    prices, high, low = _transform_prices(task, series.target[rows], channels)

    # In units of `return_scale`. The floor keeps logarithms finite when prices are constant.
    floor, previous_prices = 0.1, np.concatenate([prices[:1], prices[:-1]])
    returns = (prices - previous_prices) / return_scale
    true_range = (
        np.maximum(high, previous_prices) - np.minimum(low, previous_prices)
    ) / return_scale + floor
    squared_returns = returns**2 + floor**2
    true_range[0] = squared_returns[0] = 1  # The first bar has no return.
    fast_volatility, slow_volatility = (
        np.sqrt(compute_ewma(squared_returns, span)[origins]) for span in (_FAST_SPAN, _SLOW_SPAN)
    )
    volatility = fast_volatility**0.75 * slow_volatility**0.25
    mean_ranges = {span: compute_ewma(true_range, span)[origins] for span in _SPANS}

    by_origin = {
        f"range over {span}": np.log(mean / volatility) for span, mean in mean_ranges.items()
    }
    by_origin |= {
        "volatility, fast to slow": np.log(fast_volatility / slow_volatility),
        "volatility": np.log(volatility),
    }
    for span in (_FAST_SPAN, _SLOW_SPAN):
        for side, signed_prices, extremes in (("high", prices, high), ("low", -prices, -low)):
            distance = (compute_rolling_max(extremes, span) - signed_prices)[origins] / return_scale
            by_origin[f"proximity to the {span}-bar {side}"] = np.exp(
                -distance / mean_ranges[_FAST_SPAN]
            )
    by_origin |= {
        name: values[origins] for name, values in _compute_covariate_features(task, channels)
    }

    by_step = dict(
        _compute_seasonal_features(np.log(true_range), series.times[rows], origins, steps)
    )
    momentum = np.tanh(2.5 * compute_ewma(returns, 3)[origins] / volatility)
    return VolatilityFeatures(volatility * return_scale, momentum, by_origin, by_step)


def _transform_prices(
    task: Task, target: Floats, channels: dict[str, Floats]
) -> tuple[Floats, ...]:
    """Return the target, high and low, transformed so that their differences are returns."""
    high = low = target
    if task.target in PRICE_COLUMNS:
        high = np.maximum(target, channels.get("high", target))
        low = np.minimum(target, channels.get("low", target))
    prices = target, high, low
    return tuple(np.log(values) for values in prices) if task.changes == "relative" else prices


def _compute_covariate_features(
    task: Task, channels: dict[str, Floats]
) -> Iterator[tuple[str, Floats]]:
    """Yield volume, indicators and other covariates, each standardized by its own EWMA."""
    tiny = np.finfo(float).tiny
    for channel in task.channels:
        values = channels[channel.name]
        if channel.kind == "volume":
            yield (
                channel.name,
                np.log(0.01 + (values + tiny) / (compute_ewma(values, _FAST_SPAN) + tiny)),
            )
        elif channel.kind == "standardized":
            yield channel.name, values
        elif channel.kind == "other" or channel.name not in (*PRICE_COLUMNS, task.target):
            if channel.kind == "price":  # of another symbol
                values = np.append(0.0, compute_bar_returns(values, task.changes))
            start_index = int(np.isnan(values).argmin())
            valid_values, standardized = values[start_index:], np.zeros_like(values)
            deviations = valid_values - compute_ewma(valid_values, _SLOW_SPAN)
            # The second term stops the rounding errors of a constant from being amplified.
            standard_deviation = (
                np.sqrt(compute_ewma(deviations**2, _SLOW_SPAN))
                + 1e-6 * np.abs(valid_values)
                + tiny
            )
            standardized[start_index:] = np.tanh(deviations / standard_deviation / 2)
            yield f"{channel.name}, signed", standardized
            yield f"{channel.name}, unsigned", np.abs(standardized)


def _compute_seasonal_features(
    log_range: Floats, times: Int64Array, origins: Int64Array, steps: Int64Array
) -> Iterator[tuple[str, Floats]]:
    """Yield [origin, step]: the mean excess of the log range over its level, up to each step.

    The mean is over earlier bars in the origin's seasonal bin, so market closures require no
    calendar of future bars.
    """
    level, cumulative_sums = compute_ewma(log_range, _LEVEL_SPAN), log_range.cumsum()
    for season in _SEASONS:
        bins = times % season.period_ms // season.bin_width_ms
        origin_bins, effects = bins[origins], np.empty((len(origins), len(steps)))
        for bin_index in np.unique(origin_bins):
            rows, in_bin = np.flatnonzero(bins == bin_index), origin_bins == bin_index
            observed_effects = (
                compute_forward_means(cumulative_sums, rows, steps) - level[rows, None]
            )
            effects[in_bin] = compute_trailing_means(
                observed_effects, rows, origins[in_bin], steps, season.lookback_bars
            )
        yield season.name, effects

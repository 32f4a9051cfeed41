"""The volatility-weighted terms, indexed by time, that the verdict's tests add up.

Terms are dimensionless, so those of several series can be averaged at each timestamp.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nahas_core.contracts.arrays import BoolArray, Floats, Int64Array
from nahas_core.contracts.mapped_arrays import release_mapped_pages
from nahas_core.contracts.samples import get_return_unit
from nahas_core.data.quality import find_reversing_spikes
from nahas_core.evaluation.bars import ScoredBars
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.metrics import is_negligible, safe_divide

_MAX_SPIKE_LENGTH = 3
# Averaging a random walk over each bar gives its returns a lag-1 autocorrelation of 0.25.
_MIN_ARTIFACT_AUTOCORRELATION = 0.18


@dataclass(frozen=True, kw_only=True)
class VerdictTerms:
    """The inputs of the tests that decide a label. All-zero terms give an undefined statistic."""

    horizon: int
    bar_times: Int64Array
    signal: Floats
    """[bar]: the bar's return times the predicted returns that span it (Hodrick 1992)."""
    timing: Floats
    """[bar]: as `signal`, with the forecast and the return each less its causal mean."""
    level_timing: Floats | None
    """[bar]: the product of the centered forecast and actual levels; None for a returns target."""
    opening_gap: Floats | None
    """[bar]: the part of `signal` earned between an origin's price and the next open, if known."""
    delayed_signal: Floats
    """[bar]: `signal` with every forecast applied one bar late."""
    second_lag: Floats
    """[bar]: the AR(1) residual times the return two bars earlier, with mean zero for an AR(1)
    and negative for an MA(1). It is zero unless the lag-1 autocorrelation is large."""
    clean_signal: Floats
    """[bar]: `signal` without the origins at and around suspect bars."""
    clean_timing: Floats
    """[bar]: `timing` without those origins."""
    origin_times: Int64Array
    loss_differences: dict[str, Floats]
    """[origin]: the model's loss minus that of `persistence`, `drift` and the level's `mean`."""


def compute_verdict_terms(forecasts: Forecasts, bars: ScoredBars) -> VerdictTerms:
    """Return the weighted terms of `forecasts`, whose distinct bars are `bars`."""
    realized = forecasts.realized
    predicted = _zero_if_negligible(forecasts.predicted, realized)
    release_mapped_pages()
    origin_units = get_return_unit(forecasts.last, forecasts.changes)[:, None]

    def compute_exposures(returns: Floats) -> Floats:
        """Return the [sample, step] sums of the predicted `returns` that span each step's bar."""
        return np.asarray(np.cumsum(returns[:, ::-1], axis=1)[:, ::-1] / origin_units)

    def sum_exposures(returns: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the [bar] exposures of all origins and of clean ones, and those at step 1."""
        exposures = compute_exposures(returns)
        clean_sums = bars.sum_by_bar(is_clean * exposures)
        return bars.sum_by_bar(exposures), clean_sums, exposures[:, 0].copy()

    innovations = bars.weights * bars.units * bars.returns
    # The drift comes from the scored bars: a stale one would reward any forecast that trends.
    drift = bars.compute_causal_mean(bars.returns)
    excess_innovations = innovations - bars.weights * bars.units * drift
    is_clean = ~_find_suspect_origins(forecasts, bars)[:, None]
    bar_exposures, clean_exposures, first_exposures = sum_exposures(predicted)
    centered_exposures, clean_centered_exposures, _ = sum_exposures(
        _zero_if_negligible(predicted - _compute_running_mean(predicted), realized)
    )

    opening_gap = None
    if forecasts.next_open is not None:
        gaps = np.where(forecasts.next_open > 0, forecasts.next_open - forecasts.last, 0)
        opening_gap = bars.weights * np.bincount(
            bars.indices[:, 0], gaps * first_exposures, len(bars.times)
        )

    benchmarks = {
        "persistence": np.zeros((len(realized), 1)),
        "drift": forecasts.to_simple_returns(forecasts.baselines["drift"]),
    }
    level_timing = None
    if forecasts.target_kind != "returns":
        mean_levels = _compute_running_mean(bars.previous_levels[:, None])[:, 0]
        benchmarks["mean"] = forecasts.to_simple_returns(mean_levels[bars.indices[:, :1]])
        level_deviations = forecasts.forecast - _compute_running_mean(forecasts.forecast)
        level_timing = (
            bars.weights
            * (bars.levels - mean_levels)
            / bars.units
            * bars.sum_by_bar(_zero_if_negligible(level_deviations / origin_units, realized))
        )
        del level_deviations
    release_mapped_pages()
    loss = forecasts.squared_errors.mean(axis=1)
    origin_weights = bars.weights[bars.indices[:, 0]]
    return VerdictTerms(
        horizon=realized.shape[1],
        bar_times=bars.times,
        signal=innovations * bar_exposures,
        timing=excess_innovations * centered_exposures,
        level_timing=level_timing,
        opening_gap=opening_gap,
        delayed_signal=innovations * np.append(0.0, bar_exposures[:-1]),
        second_lag=_compute_second_lag_terms(bars),
        clean_signal=innovations * clean_exposures,
        clean_timing=excess_innovations * clean_centered_exposures,
        origin_times=forecasts.origins,
        loss_differences={
            name: origin_weights * (loss - forecasts.loss(benchmark))
            if predicted.any() and not is_negligible(predicted - benchmark, realized)
            else np.zeros_like(loss)
            for name, benchmark in benchmarks.items()
        },
    )


def average_terms(members: Sequence[VerdictTerms]) -> VerdictTerms:
    """Average the terms of a panel's `members` at each timestamp.

    Symbols are correlated, so tests on the stacked terms would reject far too often.
    """
    if len(members) == 1:
        return members[0]
    bar_times, bar_groups = np.unique(
        np.concatenate([terms.bar_times for terms in members]), return_inverse=True
    )
    origin_times, origin_groups = np.unique(
        np.concatenate([terms.origin_times for terms in members]), return_inverse=True
    )

    def compute_means(groups: Int64Array, arrays: list[Any]) -> Any:
        if any(array is None for array in arrays):
            return None
        return np.bincount(groups, np.concatenate(arrays)) / np.bincount(groups)

    bar_terms = {
        name: compute_means(bar_groups, [getattr(terms, name) for terms in members])
        for name in vars(members[0]).keys()
        - {"horizon", "bar_times", "origin_times", "loss_differences"}
    }
    return VerdictTerms(
        horizon=members[0].horizon,
        bar_times=bar_times,
        origin_times=origin_times,
        loss_differences={
            name: compute_means(origin_groups, [terms.loss_differences[name] for terms in members])
            for name in members[0].loss_differences
        },
        **bar_terms,
    )


def _zero_if_negligible(predicted: Floats, realized: Floats) -> Floats:
    return np.zeros_like(predicted) if is_negligible(predicted, realized) else predicted


def _compute_running_mean(values: Floats) -> Floats:
    """Return the mean of the [sample, step] `values` up to and including each sample."""
    return np.cumsum(values, axis=0) / np.arange(1, len(values) + 1)[:, None]


def _compute_second_lag_terms(bars: ScoredBars) -> Floats:
    padded = np.pad(bars.returns - bars.returns.mean(), (2, 0))
    returns, first_lag, second_lag = padded[2:], padded[1:-1], padded[:-2]
    slope = safe_divide(
        float(bars.weights @ (returns * first_lag)), float(bars.weights @ first_lag**2)
    )
    if not abs(slope) > _MIN_ARTIFACT_AUTOCORRELATION:
        return np.zeros_like(returns)
    return np.asarray(bars.weights * (returns - slope * first_lag) * second_lag)


def _find_suspect_origins(forecasts: Forecasts, bars: ScoredBars) -> BoolArray:
    """Return a mask of the origins at, or one bar from, a reversing spike or an impossible bar."""
    returns = np.log1p(bars.returns) if forecasts.changes == "relative" else bars.returns
    is_suspect = np.append(False, find_reversing_spikes(returns, _MAX_SPIKE_LENGTH))
    # With the leading element, the index of an origin's first bar is that of its own bar.
    origin_indices = bars.indices[:, 0]
    if forecasts.is_impossible is not None:
        is_suspect[origin_indices[forecasts.is_impossible]] = True
    return np.asarray(np.convolve(is_suspect, np.ones(3))[origin_indices + 1] > 0)

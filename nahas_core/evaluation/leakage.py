"""Detection of look-ahead from implausibly accurate forecasts."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.evaluation.bars import ScoredBars
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.metrics import is_negligible

# Causal forecasts of a random walk stay far below 0.3. A series that is not traded, and that its
# own past predicts better than that, can be highly predictable from other inputs.
_DEFAULT_LIMIT, _PREDICTABLE_SERIES_LIMIT = 0.3, 0.95
_STANDARD_ERRORS = 3
_MAX_BLOCK_COUNT, _MIN_BLOCK_SIZE = 10, 200
_MAX_CROSS_STEPS, _MAX_LAGS, _SAMPLES_PER_LAG, _MAX_REGRESSION_ROWS = 24, 168, 20, 20_000


@dataclass(frozen=True)
class _Subset:
    rows: Int64Array
    description: str
    min_limit: float = 0.0
    """A lower bound on the correlation limit in these rows."""


def detect_look_ahead(
    forecasts: Forecasts, bars: ScoredBars, max_correlation: float | None = None
) -> str:
    """Return a look-ahead warning for `forecasts`, or an empty string.

    The predicted return of each step is correlated with the realized return to that step and with
    the return of each single bar. A correlation is implausible if it is significantly above both
    `max_correlation` (None selects it by the kind of target) and that of an autoregression.
    """
    if is_negligible(forecasts.predicted, forecasts.realized):
        return ""
    limit = max_correlation or _DEFAULT_LIMIT
    # Volatility scaling keeps one crash from deciding a correlation.
    scales = np.sqrt(bars.weights[bars.indices[:, :1]])
    predicted, horizon = scales * forecasts.predicted, forecasts.actual.shape[1]
    # Columns [0, horizon) are cumulative returns, and the rest are those of single bars.
    outcomes = scales * np.hstack([forecasts.realized, bars.returns[bars.indices]])
    is_active = np.abs(predicted) > 1e-4 * np.sqrt(np.mean(outcomes[:, :horizon] ** 2, axis=0))
    subsets = list(_iterate_subsets(forecasts, predicted))
    cross_steps = np.unique(np.linspace(0, horizon - 1, _MAX_CROSS_STEPS).astype(int))

    @cache
    def get_attainable_correlations() -> Floats:
        correlations = _compute_autoregressive_correlations(bars, outcomes, scales)
        if max_correlation is None and not forecasts.is_traded and correlations.max() > limit:
            correlations = np.maximum(correlations, _PREDICTABLE_SERIES_LIMIT)
        return np.minimum(correlations, 0.999)

    for (subset_index, subset), step in product(enumerate(subsets), range(horizon)):
        # Forecasts that equal the naive forecast would dilute a leak in the others.
        rows = subset.rows[is_active[subset.rows, step]]
        if len(rows) <= 3:
            continue
        tests_single_bars = horizon > 1 and not subset_index and step in cross_steps
        columns = np.array([step, *(range(horizon, 2 * horizon) if tests_single_bars else ())])
        correlations = _correlate(predicted[rows, step], outcomes[np.ix_(rows, columns)])
        test_count = len(columns) * (len(subsets) if subset_index else 1)
        overlap = np.bincount(bars.indices[rows, step] // (step + 1)).max()
        margins = -scipy.special.ndtri(
            scipy.special.ndtr(-_STANDARD_ERRORS) / test_count
        ) * np.sqrt(np.where(columns < horizon, overlap, 1) / (len(rows) - 3))
        lower_bounds = np.tanh(np.arctanh(np.clip(correlations, 0, 1 - 1e-12)) - margins)
        is_implausible = lower_bounds > max(limit, subset.min_limit)
        if is_implausible.any():
            is_implausible &= lower_bounds > get_attainable_correlations()[columns]
        if is_implausible.any():
            index = int(is_implausible.argmax())
            outcome = f"the return of bar {index}" if index else "the realized returns"
            return (
                f"Too good to be causal: the forecast's returns at step {step + 1} correlate "
                f"{correlations[index]:.2f} with {outcome}{subset.description}. "
                f"{_describe_cause(forecasts, step, correlations[index])}"
            )
    return ""


def _iterate_subsets(forecasts: Forecasts, predicted: Floats) -> Iterator[_Subset]:
    """Yield all samples, and then each subset to which a leak can be confined."""
    rows = np.arange(len(forecasts.origins))
    yield _Subset(rows, "")
    delays = forecasts.times[:, 0] - forecasts.origins
    if (follows_gap := delays > 1.5 * np.median(delays)).any():
        yield _Subset(rows[follows_gap], " after gaps, where it may have seen a missing bar")
    if (block_count := min(_MAX_BLOCK_COUNT, len(rows) // _MIN_BLOCK_SIZE)) > 1:
        for block in np.array_split(rows, block_count):
            yield _Subset(block, f" in samples {block[0] + 1:,} to {block[-1] + 1:,}")
        # Any true signal correlates most where it is largest, so only a near copy counts here.
        largest = np.argsort(np.abs(predicted[:, -1]))[-max(10, len(rows) // 200) :]
        yield _Subset(largest, " where it is largest", min_limit=0.98)


def _correlate(values: Floats, columns: Floats) -> Floats:
    """Return the correlation of `values` with each of the [sample, column] `columns`, or 0."""
    values, columns = values - values.mean(), columns - columns.mean(axis=0)
    norms = np.sqrt((values @ values) * (columns**2).sum(axis=0))
    return np.asarray(values @ columns / np.where(norms > 0, norms, np.inf))


def _compute_autoregressive_correlations(
    bars: ScoredBars, outcomes: Floats, scales: Floats
) -> Floats:
    """Return the adjusted multiple correlation of each column of `outcomes` with past returns."""
    rows = slice(None, None, 1 + len(outcomes) // _MAX_REGRESSION_ROWS)
    targets = outcomes[rows] - outcomes[rows].mean(axis=0)
    sample_count = len(targets)
    lag_count = int(np.clip(sample_count // _SAMPLES_PER_LAG, 1, _MAX_LAGS))
    windows = sliding_window_view(np.pad(bars.returns, (lag_count, 0)), lag_count)
    lags = scales[rows] * windows[bars.indices[rows, 0]]
    lags -= lags.mean(axis=0)
    residuals = targets - lags @ np.linalg.lstsq(lags, targets)[0]
    totals = (targets**2).sum(axis=0) * (sample_count - 1 - lag_count) / (sample_count - 1)
    unexplained = (residuals**2).sum(axis=0) / np.where(totals > 0, totals, np.inf)
    return np.asarray(np.sqrt(np.maximum(1 - unexplained, 0)))


def _describe_cause(forecasts: Forecasts, step: int, correlation: float) -> str:
    realized, predicted = forecasts.realized[:, step], forecasts.predicted[:, step]
    if correlation > 0.99:
        return "It is nearly the actual value: it has probably been shifted by a bar."
    if _correlate((predicted - realized)[:-1], realized[1:, None])[0] > 0.9:
        return "It is nearly the actual value of the bar after: it has probably been shifted."
    return (
        "Look for a shift by a bar, a centered average, or an input with look-ahead. If the series "
        "is that predictable, raise verdict.max_correlation."
    )

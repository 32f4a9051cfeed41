"""Error metrics, and the similarity of a forecast to the naive forecast."""

from dataclasses import dataclass

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.mapped_arrays import release_mapped_pages
from nahas_core.contracts.samples import Changes, get_return_unit
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.results import Mimicry, NetworkEffect, Scores


def safe_divide(numerator: float | np.number, denominator: float | np.number) -> float:
    """Return `numerator / denominator`, or NaN if `denominator` is zero."""
    return float(numerator / denominator) if denominator else float("nan")


@dataclass
class ScoreAccumulator:
    """Accumulates `Scores` over blocks of samples in constant memory."""

    changes: Changes
    sample_count: int = 0
    value_count: int = 0
    squared_error_sum: float = 0.0
    absolute_error_sum: float = 0.0
    percentage_error_sum: float = 0.0
    actual_mean: float = 0.0
    total_sum_of_squares: float = 0.0
    squared_return_error_sum: float = 0.0
    squared_return_sum: float = 0.0

    def add(self, last: Floats, actual: Floats, forecast: Floats) -> "ScoreAccumulator":
        """Add a block: `last` is [sample]; `actual` and `forecast` are [sample, step]."""
        errors, unit = forecast - actual, get_return_unit(last, self.changes)[:, None]
        self.squared_error_sum += (errors**2).sum()
        self.absolute_error_sum += np.abs(errors).sum()
        self.percentage_error_sum += 100 * np.abs(errors / actual).sum() if actual.all() else np.nan
        self.squared_return_error_sum += ((errors / unit) ** 2).sum()
        self.squared_return_sum += (((actual - last[:, None]) / unit) ** 2).sum()
        # Chan's pairwise update of the sum of squares about the mean.
        mean_difference, fraction = (
            actual.mean() - self.actual_mean,
            actual.size / (self.value_count + actual.size),
        )
        self.total_sum_of_squares += (
            actual.size * actual.var() + mean_difference**2 * self.value_count * fraction
        )
        self.actual_mean += mean_difference * fraction
        self.sample_count += len(actual)
        self.value_count += actual.size
        return self

    def get_scores(self) -> Scores:
        return Scores(
            n=self.sample_count,
            mse=self.squared_error_sum / self.value_count,
            rmse=np.sqrt(self.squared_error_sum / self.value_count),
            mae=self.absolute_error_sum / self.value_count,
            mape=self.percentage_error_sum / self.value_count,
            r2=1 - safe_divide(self.squared_error_sum, self.total_sum_of_squares),
            return_mse=self.squared_return_error_sum / self.value_count,
            return_r2=1 - safe_divide(self.squared_return_error_sum, self.squared_return_sum),
        )


def compute_scores(forecasts: Forecasts, levels: Floats) -> Scores:
    """Score [sample, step] `levels` against `forecasts`, pooling over any leading seed axis."""
    accumulator = ScoreAccumulator(forecasts.changes)
    for replicate in levels.reshape(-1, *forecasts.actual.shape):
        accumulator.add(forecasts.last, forecasts.actual, replicate)
    accumulator.sample_count = len(forecasts.actual)
    release_mapped_pages()
    return accumulator.get_scores()


def is_negligible(predicted: Floats, realized: Floats) -> bool:
    """Return whether `predicted` is at most 1e-4 of `realized` in norm: rounding error."""
    return bool((predicted**2).sum() <= 1e-8 * (realized**2).sum())


def compute_mimicry(forecasts: Forecasts) -> Mimicry:
    """Return the correlation, directional accuracy and relative size of predicted returns."""
    predicted = forecasts.replicate_returns
    realized = np.broadcast_to(forecasts.realized, predicted.shape)
    bet_ratio = safe_divide(np.abs(predicted).sum(), np.abs(realized).sum())
    if is_negligible(predicted, realized):
        return Mimicry(return_correlation=None, directional_accuracy=None, bet_ratio=bet_ratio)
    is_nonzero = realized != 0
    covariance = np.mean((realized - realized.mean()) * (predicted - predicted.mean()))
    has_variance = not is_negligible(predicted - predicted.mean(), realized)
    return Mimicry(
        return_correlation=safe_divide(covariance, realized.std() * predicted.std())
        if has_variance
        else None,
        directional_accuracy=safe_divide(
            np.sum(np.sign(realized[is_nonzero]) == np.sign(predicted[is_nonzero])),
            is_nonzero.sum(),
        ),
        bet_ratio=bet_ratio,
    )


def compute_network_effect(forecasts: Forecasts) -> NetworkEffect | None:
    """Return the network's contribution, or None without a `constant_output` baseline."""
    if "constant_output" not in forecasts.baselines:
        return None
    constant_returns = forecasts.to_simple_returns(forecasts.baselines["constant_output"])
    network_returns = forecasts.predicted - constant_returns
    fraction = safe_divide(
        (network_returns**2).sum(), (network_returns**2).sum() + (constant_returns**2).sum()
    )
    return NetworkEffect(
        has_effect=not is_negligible(network_returns, forecasts.realized), share=fraction
    )

"""Tests of a forecast against a benchmark, all in returns."""

import numpy as np
import scipy

from nahas_core.contracts.arrays import Floats
from nahas_core.evaluation.metrics import safe_divide
from nahas_core.evaluation.results import Significance


def compute_hac_standard_error(values: Floats, horizon: int) -> tuple[float, int]:
    """Return the Newey-West standard error of the mean of `values`, and its lag count."""
    sample_count = len(values)
    lags = max(horizon - 1, int(4 * (sample_count / 100) ** (2 / 9)))
    if sample_count <= lags + 1:
        return float("nan"), lags
    # Bartlett-weighted autocovariances add up to the mean square of sums over lags + 1 values.
    sums = np.convolve(values - values.mean(), np.ones(lags + 1))
    return float(np.sqrt((sums**2).sum() / (lags + 1))) / sample_count, lags


def _compute_hac_statistic(values: Floats, horizon: int) -> tuple[float, int]:
    standard_error, lags = compute_hac_standard_error(values, horizon)
    return safe_divide(values.sum(), standard_error * len(values)), lags


def run_diebold_mariano_test(difference: Floats, horizon: int) -> Significance:
    """Test for equal accuracy, two-sided; a negative statistic favors the model.

    `difference` is the model's loss minus the benchmark's at each origin, and `horizon` is in bars.
    The small-sample correction is that of Harvey, Leybourne and Newbold (1997).
    """
    sample_count = len(difference)
    statistic, lags = _compute_hac_statistic(difference, horizon)
    statistic *= np.sqrt(
        (sample_count + 1 - 2 * horizon + horizon * (horizon - 1) / sample_count) / sample_count
    )
    p_value = 2 * scipy.special.stdtr(sample_count - 1, -abs(statistic))
    return Significance(statistic=statistic, p_value=p_value, lags=lags)


def get_significant_sign(significance: Significance, comparison_count: int = 1) -> int:
    """Return −1 if significantly more accurate, +1 if significantly less, and otherwise 0.

    `significance` is a two-sided Diebold-Mariano result. The level is one-sided 5%, with a
    Bonferroni correction for `comparison_count` tests.
    """
    if significance.statistic is None or comparison_count * (significance.p_value or 0) / 2 >= 0.05:
        return 0
    return 1 if significance.statistic > 0 else -1


def describe_correction(comparison_count: int) -> str:
    return (
        f"To correct for multiple testing, significance levels are divided by {comparison_count}."
    )


def run_mean_test(values: Floats, horizon: int) -> Significance:
    """Test that the mean of the per-origin `values` is positive, one-sided, with a HAC variance."""
    statistic, lags = _compute_hac_statistic(values, horizon)
    return Significance(statistic=statistic, p_value=scipy.special.ndtr(-statistic), lags=lags)


def run_signal_test(terms: Floats) -> Significance:
    """Test that the mean of the per-bar `terms` is positive: z = Σu / √Σu², one-sided.

    For a martingale the terms are serially uncorrelated, so overlapping horizons need no lags.
    Averaged prices correlate adjacent terms, so a positive lag-1 autocovariance is added to Σu².
    """
    deviations = terms - terms.mean()
    variance = terms @ terms + 2 * max(0.0, float(deviations[1:] @ deviations[:-1]))
    statistic = safe_divide(terms.sum(), float(np.sqrt(variance)))
    return Significance(statistic=statistic, p_value=scipy.special.ndtr(-statistic))


def run_pesaran_timmermann_test(realized: Floats, predicted: Floats, horizon: int) -> Significance:
    """Test the directional accuracy of [sample] `predicted` returns, one-sided.

    With `horizon` 1 this is the 1992 statistic. Overlapping horizons autocorrelate the signs, so
    otherwise it is the HAC t statistic of the signs' covariance.
    """
    is_nonzero = realized != 0
    if is_nonzero.sum() < 2:
        return Significance()
    realized_up, predicted_up = (
        1.0 * (returns[is_nonzero] > 0) for returns in (realized, predicted)
    )
    products, lags = (realized_up - realized_up.mean()) * (predicted_up - predicted_up.mean()), 0
    statistic = safe_divide(
        products.mean(),
        np.sqrt(realized_up.var() * predicted_up.var() * (len(realized_up) - 1)) / len(realized_up),
    )
    if horizon > 1:
        statistic, lags = _compute_hac_statistic(products, horizon)
    return Significance(statistic=statistic, p_value=scipy.special.ndtr(-statistic), lags=lags)

"""Seasonal HAR (Corsi 2009) on the bar range, with Student t errors.

log scale = b0 + b1 · log S + Σ bk · log(mean of range / S over the last k bars), where S is the
seasonal factor of the hour of the week.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import optimize, special

from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.candles import PRICE_COLUMNS
from nahas_core.contracts.distributions import select_fitted_steps
from nahas_core.contracts.samples import Samples
from nahas_core.contracts.student_t import StudentTDistribution
from nahas_core.data.intervals import DAY, WEEK, is_intraday
from nahas_core.evaluation.probabilistic.garch import VarianceRecursion

_INTRADAY_LAGS, _DAILY_LAGS = (1, 6, 24, 168), (1, 5, 22)
# The number of bars up to an origin that its forecast depends on.
_HISTORY_BARS = max(_INTRADAY_LAGS) + 1
_SLOT_MS = DAY // 48
_SLOT_COUNT, _SLOTS_PER_DAY = WEEK // _SLOT_MS, DAY // _SLOT_MS
_LEVEL_WEIGHT = 2 / (168 + 1)
# Added to each range, in units of the mean range, so that a flat bar has a finite logarithm.
_RANGE_FLOOR = 0.05
# The precision of the normal prior on each parameter. It stabilizes short samples and long steps.
_PRIOR_PRECISION = 10.0


@dataclass(frozen=True)
class SeasonalHar:
    """A fitted model. It has one regression for each of `select_fitted_steps(horizon)`."""

    unit: float
    """The mean range over the fitted rows."""
    lags: Int64Array
    log_factors: Floats
    """[slot]: log S."""
    forward_log_factors: Floats
    """[slot, step]: the log of the root mean square of S over the bars from a slot to each step."""
    parameters: Floats
    """[step, parameter]: the regression coefficients, then log(degrees of freedom − 2)."""

    @property
    def degrees_of_freedom(self) -> Floats:
        """[step]"""
        return np.asarray(2 + np.exp(self.parameters[:, -1]))

    @classmethod
    def fit(cls, samples: Samples, rows: slice) -> Self:
        """Fit by maximum likelihood on `rows` of the series of `samples`."""
        horizon, times = samples.task.horizon, samples.series.times[rows]
        prices, ranges = _compute_ranges(samples, rows)
        unit = float(ranges.mean()) or 1.0
        ranges, slots = ranges / unit + _RANGE_FLOOR, _get_slots(times)
        lags = np.array(_INTRADAY_LAGS if is_intraday(times) else _DAILY_LAGS)
        log_factors = _estimate_log_factors(ranges, slots)
        forward_log_factors = _average_forward_factors(log_factors, slots, horizon)
        features = _compute_lag_features(ranges / np.exp(log_factors[slots]), lags)

        parameters = np.array([-0.8, *np.full(len(lags), 1 / len(lags)), 1, 1])
        fitted_steps, fitted_parameters = select_fitted_steps(horizon), []
        for step in fitted_steps:
            # Outcomes overlap, so each has weight 1 / step and the origins can be subsampled.
            stride = step // 8 | 1
            origins = np.arange(1, len(prices) - step, stride)
            design = np.column_stack(
                [
                    np.ones(len(origins)),
                    features[origins],
                    forward_log_factors[slots[origins], step - 1],
                ]
            )
            returns = (prices[origins + step] - prices[origins]) / (unit * np.sqrt(step))
            parameters = _fit_scale_regression(design, returns, stride / step, parameters)
            fitted_parameters.append(parameters)
        log_steps = np.log(np.arange(1, horizon + 1))
        columns = [
            np.interp(log_steps, np.log(fitted_steps), column)
            for column in np.transpose(fitted_parameters)
        ]
        return cls(unit, lags, log_factors, forward_log_factors, np.column_stack(columns))

    def forecast(self, samples: Samples) -> StudentTDistribution:
        """Return the zero-mean distribution of the returns from each origin of `samples`."""
        start_row = max(0, int(samples.origins[0]) - _HISTORY_BARS)
        rows, origins = slice(start_row, samples.origins[-1] + 1), samples.origins - start_row
        slots = _get_slots(samples.series.times[rows])
        ranges = _compute_ranges(samples, rows)[1] / self.unit + _RANGE_FLOOR
        features = _compute_lag_features(ranges / np.exp(self.log_factors[slots]), self.lags)
        intercepts, *slopes, seasonal_slopes, _ = self.parameters.T
        log_scales = intercepts + seasonal_slopes * self.forward_log_factors[slots[origins]]
        for feature, slope in zip(features[origins].T, slopes, strict=True):
            log_scales += feature[:, None] * slope
        # A price that seldom changes gives extreme slopes, so the recent ranges bound the scale.
        log_scales = np.clip(log_scales, -6, features[origins].max(axis=1, keepdims=True) + 2)
        nu, steps = self.degrees_of_freedom, np.arange(1, len(intercepts) + 1)
        standard_deviation = self.unit * np.exp(log_scales) * np.sqrt(steps * nu / (nu - 2))
        return StudentTDistribution(np.zeros_like(standard_deviation), standard_deviation, nu)

    def to_bundle(self) -> Bundle:
        """Serialize to a `Bundle`. Its keys are a stored format."""
        arrays = {
            "lags": self.lags,
            "log_factors": self.log_factors,
            "forward_log_factors": self.forward_log_factors,
            "parameters": self.parameters,
        }
        return Bundle(arrays, {"unit": self.unit})

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        keys = "lags", "log_factors", "forward_log_factors", "parameters"
        return cls(bundle.info["unit"], *(bundle.arrays[key] for key in keys))


def _get_slots(times: Int64Array) -> Int64Array:
    return times % WEEK // _SLOT_MS


def _compute_ranges(samples: Samples, rows: slice) -> tuple[Floats, Floats]:
    """Return the target and the true range at `rows`, both on the scale of returns.

    Without the input channels `high` and `low`, the range is the absolute return.
    """
    task, series = samples.task, samples.series
    prices = high = low = series.target[rows]
    names = [channel.name for channel in task.channels]
    if task.target in PRICE_COLUMNS and {"high", "low"} <= set(names):
        high = np.maximum(prices, series.values[names.index("high"), rows])
        low = np.minimum(prices, series.values[names.index("low"), rows])
    if task.changes == "relative":
        prices, high, low = np.log(prices), np.log(high), np.log(low)
    previous_prices = np.concatenate([prices[:1], prices[:-1]])
    return prices, np.maximum(high, previous_prices) - np.minimum(low, previous_prices)


def _estimate_log_factors(ranges: Floats, slots: Int64Array) -> Floats:
    """Return the mean, by slot, of the log of `ranges` over its lagged EWMA.

    It is a sum of effects for the time of day, the day and the slot, each shrunk by its noise.
    """
    level_recursion = VarianceRecursion(0, _LEVEL_WEIGHT, 1 - _LEVEL_WEIGHT)
    levels = level_recursion.compute_next_variances(np.sqrt(ranges))
    excess, slots = np.log(ranges[1:] / levels[:-1]), slots[1:]
    excess -= excess.mean()
    all_slots, log_factors = np.arange(_SLOT_COUNT), np.zeros(_SLOT_COUNT)
    for groups in (all_slots % _SLOTS_PER_DAY, all_slots // _SLOTS_PER_DAY, all_slots):
        residuals = excess - log_factors[slots]
        counts = np.bincount(groups[slots], minlength=_SLOT_COUNT)
        sums = np.bincount(groups[slots], residuals, minlength=_SLOT_COUNT)
        # Method-of-moments estimate of the variance of the true effects.
        noise_variance = residuals.var() + 1e-12
        between_groups = (sums**2 / np.maximum(counts, 1) - (counts > 0) * noise_variance).sum()
        effect_variance = max(between_groups / len(residuals), 0)
        log_factors += (effect_variance * sums / (effect_variance * counts + noise_variance))[
            groups
        ]
    return log_factors


def _average_forward_factors(log_factors: Floats, slots: Int64Array, horizon: int) -> Floats:
    """Return [slot, step], from the bars that followed each slot, so that it needs no calendar."""
    squared_factors = np.exp(2 * log_factors[slots])
    means = np.ones((_SLOT_COUNT, horizon))
    for step in range(1, min(horizon + 1, len(slots))):
        counts = np.bincount(slots[:-step], minlength=_SLOT_COUNT)
        sums = np.bincount(slots[:-step], squared_factors[step:], minlength=_SLOT_COUNT)
        np.divide(sums, counts, out=means[:, step - 1], where=counts > 0)
    return np.asarray(np.log(means.cumsum(axis=1) / np.arange(1, horizon + 1)) / 2)


def _compute_lag_features(ranges: Floats, lags: Int64Array) -> Floats:
    """Return [row, lag]: the log of the mean of the last `lag` `ranges`, or of all there are."""
    sums, stops = np.append(0, ranges.cumsum()), np.arange(1, len(ranges) + 1)[:, None]
    starts = np.maximum(stops - lags, 0)
    return np.asarray(np.log((sums[stops] - sums[starts]) / (stops - starts)))


def _fit_scale_regression(design: Floats, returns: Floats, weight: float, prior: Floats) -> Floats:
    """Return the posterior mode of a Student t with log scale `design` · coefficients."""
    normalizer = weight * len(returns) + _PRIOR_PRECISION

    def compute_loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        log_scales, nu = design @ parameters[:-1], 2 + np.exp(parameters[-1])
        squares = returns**2 * np.exp(-2 * log_scales) / nu
        kernels, fractions = np.log1p(squares), (nu + 1) * squares / (1 + squares)
        constant = special.betaln(nu / 2, 0.5) + np.log(nu) / 2
        constant_slope = special.digamma(nu / 2) - special.digamma((nu + 1) / 2) + 1 / nu
        loss = ((nu + 1) / 2 * kernels + log_scales + constant).sum()
        nu_slope = (kernels - fractions / nu + constant_slope).sum() / 2
        gradient = np.append((1 - fractions) @ design, (nu - 2) * nu_slope)
        shift = parameters - prior
        return (
            (weight * loss + _PRIOR_PRECISION / 2 * shift @ shift) / normalizer,
            (weight * gradient + _PRIOR_PRECISION * shift) / normalizer,
        )

    # With mostly zero returns the likelihood increases without bound as the scale tends to zero.
    bounds = [(-4, 4), *[(-1, 2)] * (len(prior) - 2), (-3, 6)]
    solution = optimize.minimize(
        compute_loss_and_gradient, prior, jac=True, method="SLSQP", bounds=bounds, tol=1e-10
    )
    return np.asarray(solution.x)

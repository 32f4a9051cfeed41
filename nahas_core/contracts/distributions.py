"""The protocol of forecast distributions, and scores computed from their quantiles."""

from collections.abc import Callable
from functools import cache
from statistics import NormalDist
from typing import Protocol

import numpy as np

from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.contracts.samples import Changes


class Distribution(Protocol):
    """The distribution of the return from each origin to each step; see `compute_returns`."""

    def cdf(self, values: Floats) -> Floats:
        """Return the cumulative probabilities of `values`; both are [sample, step]."""

    def log_density(self, values: Floats) -> Floats:
        """Return the log densities at `values`; both are [sample, step]."""

    def quantiles(self, levels: Floats) -> Floats:
        """Return the [sample, step, level] quantiles at `levels`, which can be as low as 1e-12."""


def compute_returns(last: Floats, prices: Floats, changes: Changes) -> Floats:
    """Return the log returns from `last` to `prices`, or differences for absolute `changes`."""
    if changes == "absolute":
        return prices - last
    return np.asarray(np.log(np.maximum(prices / last, 1e-12)))  # a forecast can be negative


def apply_returns(last: Floats, returns: Floats, changes: Changes) -> Floats:
    """Return the prices that `returns` lead to from `last`; the inverse of `compute_returns`."""
    return np.asarray(last * np.exp(returns) if changes == "relative" else last + returns)


def select_fitted_steps(horizon: int) -> Int64Array:
    """Return the steps 1, 2, 3, 4, 6, 8, 11, 16, ... and `horizon`, to interpolate between."""
    geometric_steps = np.rint(np.sqrt(2) ** np.arange(2 * horizon.bit_length() + 1))
    return np.unique(np.minimum(geometric_steps, horizon)).astype(np.int64)


def compute_normal_scores(levels: Floats) -> Floats:
    return np.array([*map(NormalDist().inv_cdf, levels.tolist())])


def compute_normal_density(scores: Floats) -> Floats:
    return np.asarray(np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi))


@cache
def get_moment_quadrature() -> tuple[Floats, Floats]:
    """Return the levels and weights that integrate a function of a distribution's quantiles.

    The quadrature excludes the levels beyond 1e-5, so a moment is finite for any tail.
    """
    scores, weights = np.polynomial.hermite_e.hermegauss(8)
    return np.array([*map(NormalDist().cdf, scores.tolist())]), weights / weights.sum()


def compute_mean_square(quantiles: Callable[[Floats], Floats]) -> Floats:
    """Return the expected squared return, given `quantiles([level]) -> [..., level]`."""
    levels, weights = get_moment_quadrature()
    return np.asarray((quantiles(levels) ** 2 * weights).sum(axis=-1))


def compute_crps(quantiles: Callable[[Floats], Floats], outcomes: Floats) -> Floats:
    """Return the CRPS of continuous distributions, given `quantiles([level]) -> [..., level]`.

    It is twice the pinball loss, integrated over levels that are evenly spaced as normal scores.
    The levels are the same for every outcome, so a shared shape is inverted only once.
    """
    from scipy.special import ndtr

    spacing = 0.2
    scores = spacing * np.arange(-25, 26, dtype=np.float64)
    levels = ndtr(scores)
    errors = quantiles(levels) - outcomes[..., None]
    weights = spacing * compute_normal_density(scores)
    total = 2 * (np.maximum(errors, 0) @ weights - errors @ (levels * weights))
    # The integrand has a kink at the outcome, which the Euler-Maclaurin formula corrects for.
    upper_index = np.clip((errors < 0).sum(axis=-1, keepdims=True), 1, len(scores) - 1)
    low, high = (
        np.take_along_axis(errors, index, -1)[..., 0] for index in (upper_index - 1, upper_index)
    )
    is_inside = (low < 0) & (high >= 0)
    fraction = np.divide(low, low - high, out=np.zeros_like(low), where=is_inside)
    weight = np.interp(upper_index[..., 0] - 1 + fraction, np.arange(len(scores)), weights)
    return np.asarray(total + is_inside * weight * (high - low) * (fraction**2 - fraction + 1 / 6))

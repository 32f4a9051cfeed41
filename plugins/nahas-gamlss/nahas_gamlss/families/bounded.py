"""Families for positive numbers, proportions and counts.

`d_x` denotes the derivative of the log density, or a term of it, with respect to x.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from nahas_core.plugin import Floats
from nahas_gamlss.domains import COUNTS, POSITIVE, UNIT, Values
from nahas_gamlss.families.family import MU, SIGMA, Family, Parameter
from nahas_gamlss.families.stirling import LOG_ROOT_2PI, stirling_error, stirling_error_derivative
from nahas_gamlss.families.symmetric import Normal

_NORMAL = Normal()
_POSITIVE_MU = Parameter("mu", POSITIVE, "log")


class LogNormal(Family):
    name = "LOGNO"
    parameters = (MU, SIGMA)
    support = POSITIVE

    def log_density(self, y: Floats, mu: Values, sigma: Values) -> Floats:
        log_y = np.log(np.where(y > 0, y, 1))
        return np.where(y > 0, _NORMAL.log_density(log_y, mu, sigma) - log_y, -np.inf)

    def cdf(self, y: Floats, mu: Values, sigma: Values) -> Floats:
        return (y > 0) * _NORMAL.cdf(np.log(np.where(y > 0, y, 1)), mu, sigma)

    def quantile(self, levels: Floats, mu: Values, sigma: Values) -> Floats:
        return np.exp(_NORMAL.quantile(levels, mu, sigma))

    def scores(self, y: Floats, mu: Values, sigma: Values) -> Sequence[Floats]:
        return _NORMAL.scores(np.log(y), mu, sigma)

    def rough_location(self, y: Floats) -> Floats:
        return np.log(y)

    def start(self, y: Floats, location: Floats) -> Sequence[Values]:
        return _NORMAL.start(np.log(y), location)


class Gamma(Family):
    name = "GA"
    parameters = (_POSITIVE_MU, SIGMA)
    support = POSITIVE

    def log_density(self, y: Floats, mu: Values, sigma: Values) -> Floats:
        shape, positive_y = 1 / sigma**2, np.where(y > 0, y, 1)
        constant = LOG_ROOT_2PI + stirling_error(shape)
        kernel = shape * _compute_gamma_kernel(positive_y / mu) - np.log(positive_y * sigma)
        return np.asarray(np.where(y > 0, kernel - constant, -np.inf))

    def cdf(self, y: Floats, mu: Values, sigma: Values) -> Floats:
        return np.asarray(special.gammainc(1 / sigma**2, np.maximum(y, 0) / (mu * sigma**2)))

    def quantile(self, levels: Floats, mu: Values, sigma: Values) -> Floats:
        return np.asarray(mu * sigma**2 * special.gammaincinv(1 / sigma**2, levels))

    def scores(self, y: Floats, mu: Values, sigma: Values) -> Sequence[Floats]:
        shape = 1 / sigma**2
        d_shape = _compute_gamma_kernel(y / mu) - stirling_error_derivative(shape)
        return [shape * (y / mu - 1) / mu, -(2 * shape * d_shape + 1) / sigma]

    def start(self, y: Floats, location: Floats) -> Sequence[float]:
        return [min(np.sqrt(np.mean(np.log(y / location) ** 2)), 2.0)]


def _compute_gamma_kernel(ratio: Floats) -> Floats:
    return np.log(ratio) - (ratio - 1)


class Beta(Family):
    name = "BE"
    parameters = (Parameter("mu", UNIT, "logit"), Parameter("sigma", UNIT, "logit"))
    support = UNIT

    def compute_shapes(self, mu: Values, sigma: Values) -> tuple[Values, Values]:
        total = 1 / sigma**2 - 1
        return mu * total, (1 - mu) * total

    def log_density(self, y: Floats, mu: Values, sigma: Values) -> Floats:
        (a, b), in_support = self.compute_shapes(mu, sigma), UNIT.contains(y)
        y = np.where(in_support, y, 0.5)
        kernel = (a - 1) * np.log(y) + (b - 1) * np.log1p(-y)
        return np.where(in_support, kernel - special.betaln(a, b), -np.inf)

    def cdf(self, y: Floats, mu: Values, sigma: Values) -> Floats:
        return np.asarray(special.betainc(*self.compute_shapes(mu, sigma), np.clip(y, 0, 1)))

    def quantile(self, levels: Floats, mu: Values, sigma: Values) -> Floats:
        return np.asarray(special.betaincinv(*self.compute_shapes(mu, sigma), levels))

    def scores(self, y: Floats, mu: Values, sigma: Values) -> Sequence[Floats]:
        a, b = self.compute_shapes(mu, sigma)
        d_a, d_b = np.log(y) - special.digamma(a), np.log1p(-y) - special.digamma(b)
        d_total = mu * d_a + (1 - mu) * d_b + special.digamma(a + b)
        return [(a + b) * (d_a - d_b), -2 / sigma**3 * d_total]

    def start(self, y: Floats, location: Floats) -> Sequence[float]:
        return [min(np.sqrt(np.mean((y - location) ** 2 / (location * (1 - location)))), 0.8)]


class NegativeBinomial(Family):
    name = "NBI"
    parameters = (_POSITIVE_MU, SIGMA)
    support = COUNTS

    def log_density(self, y: Floats, mu: Values, sigma: Values) -> Floats:
        size, in_support = 1 / sigma, COUNTS.contains(y)
        y = np.where(in_support, y, 0)
        log_rising_factorial = (
            (size + y - 0.5) * np.log1p(y * sigma)
            - y
            + stirling_error(size + y)
            - stirling_error(size)
        )
        kernel = y * np.log(mu) - (size + y) * np.log1p(mu * sigma)
        log_density = log_rising_factorial + kernel - special.gammaln(y + 1)
        return np.asarray(np.where(in_support, log_density, -np.inf))

    def cdf(self, y: Floats, mu: Values, sigma: Values) -> Floats:
        odds = mu * sigma
        return np.asarray(
            (y >= 0) * special.betaincc(np.floor(np.abs(y)) + 1, 1 / sigma, odds / (1 + odds))
        )

    def quantile(self, levels: Floats, mu: Values, sigma: Values) -> Floats:
        # Bisection, between the bounds of Cantelli's inequality.
        standard_deviation, root_odds = np.sqrt(mu + sigma * mu**2), np.sqrt(levels / (1 - levels))
        low = np.maximum(np.floor(mu - standard_deviation / root_odds), 0) - 1
        high = np.ceil(mu + standard_deviation * root_odds)
        for _ in range(int(np.log2(np.max(high - low, initial=1))) + 1):
            middle = np.ceil((low + high) / 2)
            reaches_level = self.cdf(middle, mu, sigma) >= levels
            low, high = np.where(reaches_level, low, middle), np.where(reaches_level, middle, high)
        return np.asarray(high)

    def scores(self, y: Floats, mu: Values, sigma: Values) -> Sequence[Floats]:
        size = 1 / sigma
        scaled_residual = (y - mu) / (size + mu)
        correction = (
            y * sigma / (2 * (size + y))
            + stirling_error_derivative(size + y)
            - stirling_error_derivative(size)
        )
        return [
            size * scaled_residual / mu,
            -(size**2) * (np.log1p(scaled_residual) - scaled_residual + correction),
        ]

    def rough_location(self, y: Floats) -> Floats:
        return y + 0.5

    def start(self, y: Floats, location: Floats) -> Sequence[float]:
        return [np.clip(np.mean((y - location) ** 2 - location) / np.mean(location**2), 0.1, 3)]

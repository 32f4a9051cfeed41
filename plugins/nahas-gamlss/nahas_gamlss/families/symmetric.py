"""The symmetric families on the real line."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from nahas_core.plugin import Floats
from nahas_gamlss.domains import POSITIVE, Values
from nahas_gamlss.families.family import MU, SIGMA, LocationScale, LowerTriangle, Parameter
from nahas_gamlss.families.stirling import LOG_ROOT_2PI, stirling_error, stirling_error_derivative

NU = Parameter("nu", POSITIVE, "log")


class Normal(LocationScale):
    name = "NO"

    def standard_log_density(self, z: Floats) -> Floats:
        return -0.5 * z**2 - LOG_ROOT_2PI

    def standard_cdf(self, z: Floats) -> Floats:
        return special.ndtr(z)

    def standard_quantile(self, levels: Floats) -> Floats:
        return special.ndtri(levels)

    def standard_scores(self, z: Floats) -> Sequence[Floats]:
        return [-z]

    def curvature(self, y: Floats, mu: Values, sigma: Values) -> LowerTriangle:
        z, precision = (y - mu) / sigma, 1 / sigma**2
        return [[precision], [2 * precision * z, precision * (3 * z**2 - 1)]]


class Logistic(LocationScale):
    name = "LO"

    def standard_log_density(self, z: Floats) -> Floats:
        return np.asarray(-np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z))))

    def standard_cdf(self, z: Floats) -> Floats:
        return special.expit(z)

    def standard_quantile(self, levels: Floats) -> Floats:
        return special.logit(levels)

    def standard_scores(self, z: Floats) -> Sequence[Floats]:
        return [-np.tanh(z / 2)]


class StudentT(LocationScale):
    name = "TF"
    parameters = (MU, SIGMA, NU)
    first_shapes = (6.0,)

    def log_constant(self, nu: Values) -> Floats:
        """Return the logarithm of the normalizing constant, which is the log density at zero."""
        correction = stirling_error((nu + 1) / 2) - stirling_error(nu / 2)
        return nu / 2 * np.log1p(1 / nu) - 0.5 + correction - LOG_ROOT_2PI

    def log_constant_derivative(self, nu: Values) -> Floats:
        correction = stirling_error_derivative((nu + 1) / 2) - stirling_error_derivative(nu / 2)
        return (np.log1p(1 / nu) - 1 / (nu + 1) + correction) / 2

    def standard_log_density(self, z: Floats, nu: Values) -> Floats:
        return self.log_constant(nu) - (nu + 1) / 2 * np.log1p(z**2 / nu)

    def standard_cdf(self, z: Floats, nu: Values) -> Floats:
        return np.asarray(special.stdtr(nu, z))

    def standard_quantile(self, levels: Floats, nu: Values) -> Floats:
        return np.asarray(special.stdtrit(nu, levels))

    def standard_scores(self, z: Floats, nu: Values) -> Sequence[Floats]:
        z_squared = z**2
        ratio, weight = z_squared / nu, (nu + 1) / (nu + z_squared)
        return [
            -weight * z,
            self.log_constant_derivative(nu) + (weight * ratio - np.log1p(ratio)) / 2,
        ]

    def curvature(self, y: Floats, mu: Values, sigma: Values, nu: Values) -> LowerTriangle:
        z = (y - mu) / sigma
        z_squared = z**2
        reciprocal = 1 / (nu + z_squared)
        weight = (nu + 1) * reciprocal / sigma**2
        location_term = 2 * nu * reciprocal * weight
        mu_nu_term = (1 - z_squared) * reciprocal**2 * z / sigma
        constant_term = (
            self.log_constant_derivative(nu * 0.9999) - self.log_constant_derivative(nu * 1.0001)
        ) / (2e-4 * nu)
        kernel_term = z_squared * (2 * nu + (1 - nu) * z_squared) * reciprocal**2 / (2 * nu**2)
        return [
            [location_term - weight],
            [location_term * z, (location_term + weight) * z_squared - 1 / sigma**2],
            [mu_nu_term, mu_nu_term * z, constant_term + kernel_term],
        ]


class PowerExponential(LocationScale):
    """The density is proportional to exp(−|z / scale|^nu), with `scale` set for unit variance."""

    name = "PE"
    parameters = (MU, SIGMA, NU)
    first_shapes = (1.7,)
    smooth = False

    def standard_log_density(self, z: Floats, nu: Values) -> Floats:
        scale = _compute_scale(nu)
        return np.log(nu / (2 * scale)) - special.gammaln(1 / nu) - np.abs(z / scale) ** nu

    def standard_cdf(self, z: Floats, nu: Values) -> Floats:
        tail = special.gammaincc(1 / nu, np.abs(z / _compute_scale(nu)) ** nu) / 2
        return np.where(z < 0, tail, 1 - tail)

    def standard_quantile(self, levels: Floats, nu: Values) -> Floats:
        power = special.gammainccinv(1 / nu, 2 * np.minimum(levels, 1 - levels))
        return np.asarray(np.sign(levels - 0.5) * _compute_scale(nu) * power ** (1 / nu))

    def standard_scores(self, z: Floats, nu: Values) -> Sequence[Floats]:
        power = np.abs(z / _compute_scale(nu)) ** nu
        psi = special.digamma(1 / nu)
        log_scale_derivative = (3 * special.digamma(3 / nu) - psi) / (2 * nu**2)
        nu_score = (
            psi / nu**2
            + (1 - special.xlogy(power, power)) / nu
            + (nu * power - 1) * log_scale_derivative
        )
        return [-nu * power / np.where(z == 0, 1, z), np.asarray(nu_score, np.float64)]

    def curvature(self, y: Floats, mu: Values, sigma: Values, nu: Values) -> LowerTriangle:
        """Use the expected information for mu; the observed information is singular at the cusp."""
        triangle = super().curvature(y, mu, sigma, nu)
        triangle[1][0] = triangle[2][0] = 0.0
        nu = np.maximum(nu, 0.6)  # The expectation is infinite for nu ≤ 0.5.
        ratio = special.gamma(2 - 1 / nu) / special.gamma(1 / nu)
        triangle[0][0] = ratio * (nu / (sigma * _compute_scale(nu))) ** 2
        return triangle


def _compute_scale(nu: Values) -> Floats:
    return np.asarray(np.exp((special.gammaln(1 / nu) - special.gammaln(3 / nu)) / 2))

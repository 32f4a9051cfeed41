"""Families on the real line with a skewness parameter nu and a tail parameter tau.

`d_x` denotes the derivative of the log density with respect to x.
"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from nahas_core.plugin import Floats
from nahas_gamlss.domains import POSITIVE, REAL, Domain, Values
from nahas_gamlss.families.family import MU, SIGMA, LocationScale, Parameter
from nahas_gamlss.families.stirling import LOG_ROOT_2PI
from nahas_gamlss.families.symmetric import NU, StudentT

_STUDENT_T = StudentT()
_ARCSINH_PARAMETERS = (
    MU,
    SIGMA,
    Parameter("nu", REAL, "identity"),
    Parameter("tau", POSITIVE, "log"),
)


class JohnsonSU(LocationScale):
    """tau·asinh(u) − nu is standard normal, and z is u standardized."""

    name = "JSU"
    parameters = _ARCSINH_PARAMETERS
    first_shapes = (0.0, 1.7)

    def compute_moments(self, nu: Values, tau: Values) -> tuple[Floats, Floats]:
        """Return the mean and standard deviation of u."""
        w_minus_one = np.expm1(1 / tau**2)
        variance = w_minus_one * ((1 + w_minus_one) * np.cosh(2 * nu / tau) + 1) / 2
        mean = np.sqrt(1 + w_minus_one) * np.sinh(nu / tau)
        return np.asarray(mean), np.asarray(np.sqrt(variance))

    def standard_log_density(self, z: Floats, nu: Values, tau: Values) -> Floats:
        mean, std = self.compute_moments(nu, tau)
        u = mean + std * z
        normal = tau * np.arcsinh(u) - nu
        return np.log(std * tau) - LOG_ROOT_2PI - (np.log1p(u**2) + normal**2) / 2

    def standard_cdf(self, z: Floats, nu: Values, tau: Values) -> Floats:
        mean, std = self.compute_moments(nu, tau)
        return special.ndtr(tau * np.arcsinh(mean + std * z) - nu)

    def standard_quantile(self, levels: Floats, nu: Values, tau: Values) -> Floats:
        mean, std = self.compute_moments(nu, tau)
        return (np.sinh((special.ndtri(levels) + nu) / tau) - mean) / std

    def standard_scores(self, z: Floats, nu: Values, tau: Values) -> Sequence[Floats]:
        mean, std = self.compute_moments(nu, tau)
        u = mean + std * z
        arcsinh, root = np.arcsinh(u), np.sqrt(1 + u**2)
        normal = tau * arcsinh - nu
        d_u = -(u / root + tau * normal) / root
        d_log_std = 1 + std * d_u * z
        # The moments depend on the shapes through omega = nu / tau and log w = 1 / tau².
        omega, w = nu / tau, np.exp(1 / tau**2)
        total = w * np.cosh(2 * omega) + 1
        d_omega = d_log_std * (w * np.sinh(2 * omega) / total)
        d_omega = d_omega + d_u * (np.sqrt(w) * np.cosh(omega))
        d_log_w = (d_log_std * (w / np.expm1(1 / tau**2) + 1 - 1 / total) + d_u * mean) / 2
        d_tau = (1 - omega * d_omega - 2 / tau**2 * d_log_w) / tau - normal * arcsinh
        return [std * d_u, normal + d_omega / tau, d_tau]


class SkewT(LocationScale):
    """u is a Student t scaled by nu above zero and by 1 / nu below; z is u standardized."""

    name = "SST"
    parameters = (MU, SIGMA, NU, Parameter("tau", Domain(2), "logshiftto2"))
    first_shapes = (1.0, 6.0)

    def compute_moments(self, nu: Values, tau: Values) -> tuple[Floats, Floats]:
        """Return the mean and standard deviation of u."""
        mean = _compute_mean_absolute_t(tau) * (nu - 1 / nu)
        return mean, np.sqrt(tau / (tau - 2) * (nu**2 - 1 + 1 / nu**2) - mean**2)

    def transform_to_t(self, z: Floats, nu: Values, tau: Values) -> tuple[Floats, Floats]:
        """Return the symmetric Student t variable for `z`, and its ratio to u."""
        mean, std = self.compute_moments(nu, tau)
        u = mean + std * z
        ratio = np.where(u < 0, nu, 1 / nu)
        return u * ratio, ratio

    def standard_log_density(self, z: Floats, nu: Values, tau: Values) -> Floats:
        t, _ = self.transform_to_t(z, nu, tau)
        _, std = self.compute_moments(nu, tau)
        return np.log(2 * std / (nu + 1 / nu)) + _STUDENT_T.standard_log_density(t, tau)

    def standard_cdf(self, z: Floats, nu: Values, tau: Values) -> Floats:
        t, ratio = self.transform_to_t(z, nu, tau)
        tail = 2 / (1 + ratio**2) * special.stdtr(tau, -np.abs(t))
        return np.where(t < 0, tail, 1 - tail)

    def standard_quantile(self, levels: Floats, nu: Values, tau: Values) -> Floats:
        mean, std = self.compute_moments(nu, tau)
        is_negative = levels < 1 / (1 + nu**2)
        ratio = np.where(is_negative, nu, -1 / nu)
        t = special.stdtrit(tau, np.where(is_negative, levels, 1 - levels) * (1 + ratio**2) / 2)
        return np.asarray((t / ratio - mean) / std)

    def standard_scores(self, z: Floats, nu: Values, tau: Values) -> Sequence[Floats]:
        mean, std = self.compute_moments(nu, tau)
        t, ratio = self.transform_to_t(z, nu, tau)
        d_t, d_tau = _STUDENT_T.standard_scores(t, tau)
        d_u = d_t * ratio
        d_second_moment = (1 / std + d_u * z) / (2 * std)
        d_mean = d_u - 2 * mean * d_second_moment
        d_nu = (
            d_mean * (_compute_mean_absolute_t(tau) * (1 + 1 / nu**2))
            + d_second_moment * (2 * tau / (tau - 2) * (nu - 1 / nu**3))
            - (d_t * np.abs(t) + (nu**2 - 1) / (nu**2 + 1)) / nu
        )
        d_tau = (
            d_tau
            + d_mean * (mean * (_STUDENT_T.log_constant_derivative(tau) - 1 / (tau * (tau - 1))))
            - d_second_moment * (2 * (nu**2 - 1 + 1 / nu**2) / (tau - 2) ** 2)
        )
        return [d_u * std, d_nu, d_tau]


def _compute_mean_absolute_t(tau: Values) -> Floats:
    """Return E|t| for a Student t with `tau` degrees of freedom."""
    return 2 * tau / (tau - 1) * np.exp(_STUDENT_T.log_constant(tau))


class SinhArcsinh(LocationScale):
    """sinh(tau·asinh(z) − nu) is standard normal."""

    name = "SHASHo"
    parameters = _ARCSINH_PARAMETERS
    first_shapes = (0.0, 0.7)

    def standard_log_density(self, z: Floats, nu: Values, tau: Values) -> Floats:
        squares = np.sinh(tau * np.arcsinh(z) - nu) ** 2
        return np.asarray(
            np.log(tau) - LOG_ROOT_2PI + (np.log((1 + squares) / (1 + z**2)) - squares) / 2
        )

    def standard_cdf(self, z: Floats, nu: Values, tau: Values) -> Floats:
        return special.ndtr(np.sinh(tau * np.arcsinh(z) - nu))

    def standard_quantile(self, levels: Floats, nu: Values, tau: Values) -> Floats:
        return np.sinh((np.arcsinh(special.ndtri(levels)) + nu) / tau)

    def standard_scores(self, z: Floats, nu: Values, tau: Values) -> Sequence[Floats]:
        arcsinh, root = np.arcsinh(z), np.sqrt(1 + z**2)
        normal = np.sinh(tau * arcsinh - nu)
        d_nu = normal * normal**2 / np.sqrt(1 + normal**2)
        return [-(tau * d_nu + z / root) / root, d_nu, 1 / tau - arcsinh * d_nu]

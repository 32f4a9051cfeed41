"""GARCH(1,1) with Student t shocks, and its special case EWMA with normal shocks."""

from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import linalg, optimize

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.distributions import compute_returns
from nahas_core.contracts.samples import Samples
from nahas_core.contracts.student_t import StudentTDistribution

_RISKMETRICS_DECAY = 0.94
_DEGREES_OF_FREEDOM_GRID = 2 + np.geomspace(0.1, 300, 60)
_NORMAL_DEGREES_OF_FREEDOM = 1e12


@dataclass(frozen=True)
class VarianceRecursion:
    """GARCH(1,1): variance' = omega + alpha · return² + beta · variance, in mean-square units."""

    omega: float
    alpha: float
    beta: float

    def compute_next_variances(self, standardized: Floats) -> Floats:
        """Return the one-step variance forecast after each of the `standardized` returns."""
        shock_terms = self.omega + self.alpha * standardized**2
        shock_terms[0] += self.beta
        # The recursion is a lower bidiagonal system, which LAPACK solves in one pass.
        bands = np.tile([1, -self.beta], (len(shock_terms), 1)).T
        variances = linalg.blas.dtbsv(1, bands, shock_terms, lower=1, diag=1, overwrite_x=1)
        return np.asarray(np.maximum(variances, 1e-4))  # constant prices would give zero

    def compute_volatilities(self, next_variances: Floats, horizon: int) -> Floats:
        """Return the [sample, step] standard deviation of the cumulative return to each step."""
        persistence = (self.alpha + self.beta) ** np.arange(horizon)
        omega_terms = self.omega * (np.cumsum(persistence) - persistence)
        variances: Floats = np.outer(next_variances, np.cumsum(persistence)) + np.cumsum(
            omega_terms
        )
        return np.sqrt(variances)


@lru_cache(maxsize=8)  # reused by all jobs of a study's fold
def fit_garch(data: bytes, horizon: int) -> tuple[VarianceRecursion, Floats]:
    """Fit GARCH(1,1)-t by maximum likelihood to `data`, standardized returns as float64 bytes.

    Return the recursion and the degrees of freedom at each step up to `horizon`. arch is not used
    because on long series its optimizer often stops at the starting values.
    """
    standardized = np.frombuffer(data)

    def decode_parameters(unconstrained: Floats) -> tuple[VarianceRecursion, float]:
        log_omega, log_decay, alpha_fraction, log_degrees = unconstrained.tolist()
        persistence = 1 - np.exp(log_decay)
        recursion = VarianceRecursion(
            np.exp(log_omega), alpha_fraction * persistence, (1 - alpha_fraction) * persistence
        )
        return recursion, 2 + np.exp(log_degrees)

    def compute_loss(unconstrained: Floats) -> float:
        recursion, nu = decode_parameters(unconstrained)
        standard_deviation = np.sqrt(recursion.compute_next_variances(standardized)[:-1])
        densities = StudentTDistribution(
            np.zeros(1), standard_deviation, np.array([nu])
        ).log_density(standardized[1:])
        return -float(densities.mean())

    bounds = [(-16, 1), (-14, 0), (0, 1), (-3, 6)]
    solution = optimize.minimize(
        compute_loss, [-4, -4, 0.1, 0.7], method="SLSQP", bounds=bounds, tol=1e-10
    )
    recursion, nu = decode_parameters(solution.x)
    variances, cumulative_returns = (
        recursion.compute_next_variances(standardized),
        np.cumsum(standardized),
    )
    degrees_of_freedom = np.full(horizon, nu)
    # Multi-bar returns have different tails, so each step has its own degrees of freedom.
    for step in range(2, min(horizon, len(standardized) // 8) + 1):
        sums = np.diff(cumulative_returns[::step])[:, None]
        standard_deviation = recursion.compute_volatilities(variances[::step][:-1], step)[:, -1:]
        likelihoods = (
            StudentTDistribution(np.zeros(1), standard_deviation, _DEGREES_OF_FREEDOM_GRID)
            .log_density(sums)
            .sum(axis=0)
        )
        degrees_of_freedom[step - 1 :] = _DEGREES_OF_FREEDOM_GRID[likelihoods.argmax()]
    return recursion, degrees_of_freedom


@dataclass(frozen=True)
class Garch:
    """A fitted model."""

    unit: float
    """The root mean square of the fitted returns."""
    recursion: VarianceRecursion
    degrees_of_freedom: Floats
    """[step]"""

    @classmethod
    def fit(cls, samples: Samples, rows: slice) -> Self:
        """Fit by maximum likelihood on `rows` of the series of `samples`."""
        returns = _compute_log_returns(samples, rows)
        unit = float(np.sqrt(np.mean(returns**2))) or 1.0
        return cls(unit, *fit_garch((returns / unit).tobytes(), samples.task.horizon))

    def convert_to_ewma(self) -> "Garch":
        """Return the RiskMetrics model with the same initial variance."""
        recursion = VarianceRecursion(0, 1 - _RISKMETRICS_DECAY, _RISKMETRICS_DECAY)
        degrees_of_freedom = np.full_like(self.degrees_of_freedom, _NORMAL_DEGREES_OF_FREEDOM)
        return Garch(self.unit, recursion, degrees_of_freedom)

    def forecast(self, samples: Samples) -> StudentTDistribution:
        """Return the zero-mean distribution of the returns from each origin of `samples`."""
        # Earlier bars have a weight below the rounding error.
        history_length = int(-40 / np.log(np.clip(self.recursion.beta, 0.5, 1 - 1e-9)))
        start_row = max(0, int(samples.origins[0]) - history_length)
        returns = _compute_log_returns(samples, slice(start_row, samples.origins[-1] + 1))
        variances = self.recursion.compute_next_variances(returns / self.unit)
        volatilities = self.unit * self.recursion.compute_volatilities(
            variances[samples.origins - start_row - 1], samples.task.horizon
        )
        return StudentTDistribution(
            np.zeros_like(volatilities), volatilities, self.degrees_of_freedom
        )

    def to_bundle(self) -> Bundle:
        """Serialize to a `Bundle`. Its keys are a stored format."""
        arrays = {
            "omega_alpha_beta": np.array(astuple(self.recursion)),
            "degrees_of_freedom": self.degrees_of_freedom,
        }
        return Bundle(arrays, {"unit": self.unit})

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        recursion = VarianceRecursion(*bundle.arrays["omega_alpha_beta"].tolist())
        return cls(bundle.info["unit"], recursion, bundle.arrays["degrees_of_freedom"])


def _compute_log_returns(samples: Samples, rows: slice) -> Floats:
    target = samples.series.target[rows]
    return compute_returns(target[:-1], target[1:], samples.task.changes)

"""The Student t distribution of the baselines and of the `student_t` head."""

from dataclasses import dataclass

import numpy as np
import scipy

from nahas_core.contracts.arrays import Floats


@dataclass(frozen=True)
class StudentTDistribution:
    center: Floats
    standard_deviation: Floats
    """[sample, step]"""
    degrees_of_freedom: Floats
    """[step] or [sample, step]"""

    @property
    def _scale(self) -> Floats:
        return self.standard_deviation * np.sqrt(1 - 2 / self.degrees_of_freedom)

    def cdf(self, values: Floats) -> Floats:
        return np.asarray(
            scipy.special.stdtr(self.degrees_of_freedom, (values - self.center) / self._scale)
        )

    def log_density(self, values: Floats) -> Floats:
        nu, scale = self.degrees_of_freedom, self._scale
        kernel = (nu + 1) / 2 * np.log1p(((values - self.center) / scale) ** 2 / nu)
        return np.asarray(-kernel - scipy.special.betaln(nu / 2, 0.5) - np.log(scale * np.sqrt(nu)))

    def quantiles(self, levels: Floats) -> Floats:
        standardized = scipy.special.stdtrit(self.degrees_of_freedom[..., None], levels)
        return np.asarray(self.center[..., None] + self._scale[..., None] * standardized)

    def compute_crps(self, outcomes: Floats, pit: Floats, log_density: Floats) -> Floats:
        """Return the closed-form CRPS, given the `pit` and the `log_density` of `outcomes`."""
        nu, scale, errors = self.degrees_of_freedom, self._scale, outcomes - self.center
        beta_ratio = np.exp(
            scipy.special.betaln(0.5, nu - 0.5) - 2 * scipy.special.betaln(0.5, nu / 2)
        )
        density_term = np.exp(log_density) * (nu * scale**2 + errors**2)
        return np.asarray(
            errors * (2 * pit - 1)
            + 2 * (density_term - scale * np.sqrt(nu) * beta_ratio) / (nu - 1)
        )

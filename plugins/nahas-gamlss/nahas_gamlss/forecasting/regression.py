"""The Bayesian regression for one forecast step.

The prior regularizes fits to few samples, and holds the parent's posterior during fine-tuning.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from nahas_core.plugin import Floats, NahasError
from nahas_gamlss.blocks import Block, Penalty
from nahas_gamlss.domains import REAL
from nahas_gamlss.families import Family, find_family
from nahas_gamlss.fitting import fit
from nahas_gamlss.links import find_link

# A median shift is applied only if it exceeds this many standard errors.
_Z_THRESHOLD = 3


class GaussianPosterior(NamedTuple):
    """A multivariate normal distribution of the regression coefficients.

    The order is: location slope, scale intercept, scale slopes, and one intercept per shape
    parameter.
    """

    mean: Floats
    precision: Floats


class StepRegression:
    """The regression of standardized errors on momentum (location) and features (scale)."""

    def __init__(self, family: str, shift_fraction: float) -> None:
        self.family, self._shift_fraction = find_family(family), shift_fraction
        if self.family.support != REAL:
            raise NahasError(
                f"The support of family {self.family.name} is {self.family.support}, but returns "
                "can have either sign. Use a family supported on the real line, such as TF or JSU."
            )
        self.parameter_names = [parameter.name for parameter in self.family.parameters]
        self.links = [find_link(parameter.link) for parameter in self.family.parameters]
        if self.family.name == "TF":
            # Require nu > 2: with mostly zero returns, the fitted tails would give an infinite
            # CRPS.
            self.links[2] = find_link("logshiftto2")

    def build_initial_prior(self, feature_count: int, penalty: float) -> GaussianPosterior:
        """Return a prior with zero slopes, centered on the family's fit to a unit-variance t(5)."""
        reference_sample = special.stdtrit(5, (np.arange(200) + 0.5) / 200) * np.sqrt(3 / 5)
        designs = [None, *[np.ones((len(reference_sample), 1))] * len(self.parameter_names[1:])]
        blocks = [
            Block(name, design, link=link)
            for name, design, link in zip(self.parameter_names, designs, self.links, strict=True)
        ]
        result = fit(self.family, reference_sample, blocks)
        _, scale, *shapes = result.coefficients.values()
        mean = np.concatenate([[0], scale, np.zeros(feature_count), *shapes])
        # Shape precisions come from that fit, with a standard deviation of at most 0.5.
        shape_precisions = np.maximum(4, 1 / np.diag(result.covariance)[1:])
        return GaussianPosterior(
            mean, np.diag([penalty, 1, *[penalty] * feature_count, *shape_precisions])
        )

    def compute_posterior(
        self,
        prior: GaussianPosterior,
        errors: Floats,
        momentum: Floats,
        features: Floats,
        weights: Floats,
    ) -> GaussianPosterior:
        """Update `prior` with errors[sample], momentum[sample] and features[sample, feature]."""
        if not self._shift_fraction:
            return self._fit_posterior(prior, errors, 0 * momentum, features, weights)
        unconstrained = self._fit_posterior(prior, errors, momentum, features, weights)
        # Refit the scale and shape parameters with the location fixed at the shrunk shift.
        constrained = self._fit_posterior(
            prior,
            errors - self.compute_shift(unconstrained) * momentum,
            0 * momentum,
            features,
            weights,
        )
        constrained.mean[0], constrained.precision[0, 0] = (
            unconstrained.mean[0],
            unconstrained.precision[0, 0],
        )
        return constrained

    def compute_shift(self, posterior: GaussianPosterior) -> Floats:
        """Return the location slope after shrinkage.

        Returns usually revert slightly but occasionally continue strongly, so the conditional mean
        shifts much less than the median. Applying the full shift would increase the squared error.
        """
        slope = posterior.mean[..., 0]
        squared_z = slope**2 * posterior.precision[..., 0, 0]
        shrinkage_factor = 1 - _Z_THRESHOLD**2 / np.maximum(squared_z, _Z_THRESHOLD**2)
        return np.asarray(self._shift_fraction * shrinkage_factor * slope)

    def _fit_posterior(
        self,
        prior: GaussianPosterior,
        errors: Floats,
        momentum: Floats,
        features: Floats,
        weights: Floats,
    ) -> GaussianPosterior:
        ones = np.ones((len(errors), 1))
        designs = [
            momentum[:, None],
            np.hstack([ones, features]),
            *[ones] * len(self.parameter_names[2:]),
        ]
        blocks, start_index = [], 0
        for name, link, design in zip(self.parameter_names, self.links, designs, strict=True):
            columns = slice(start_index, start_index := start_index + design.shape[1])
            # With the prior mean as the offset, the coefficients are differences from that mean.
            offset = (
                design @ prior.mean[columns] if design is not ones else prior.mean[columns.start]
            )
            penalties = [Penalty(prior.precision[columns, columns])]
            blocks.append(Block(name, design, link=link, offset=offset, penalties=penalties))
        result = fit(self.family, errors, blocks, weights)
        precision = np.linalg.inv(result.covariance)
        mean_update = np.concatenate([*result.coefficients.values()])
        return GaussianPosterior(prior.mean + mean_update, (precision + precision.T) / 2)

    def apply_inverse_links(self, predictors: list[Floats]) -> list[Floats]:
        return [link.parameter(eta) for link, eta in zip(self.links, predictors, strict=True)]


@dataclass(frozen=True)
class LocationScaleDistribution:
    """Returns distributed as center + scale · family(parameters), with shape [sample, step]."""

    family: Family
    center: Floats
    scale: Floats
    parameters: list[Floats]

    def cdf(self, values: Floats) -> Floats:
        return self.family.cdf((values - self.center) / self.scale, *self.parameters)

    def log_density(self, values: Floats) -> Floats:
        standardized = (values - self.center) / self.scale
        return self.family.log_density(standardized, *self.parameters) - np.log(self.scale)

    def quantiles(self, levels: Floats) -> Floats:
        parameters = (parameter[..., None] for parameter in self.parameters)
        standardized = self.family.quantile(levels, *parameters)
        return self.center[..., None] + self.scale[..., None] * standardized

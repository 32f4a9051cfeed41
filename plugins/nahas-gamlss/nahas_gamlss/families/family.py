"""The `Family` protocol, and the base class of location-scale families."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from nahas_core.plugin import Floats
from nahas_gamlss.domains import POSITIVE, REAL, Domain, Values
from nahas_gamlss.lookup import get_component

#: One argument for each of a family's parameters, in order: numbers or arrays that broadcast.
Theta: TypeAlias = Any
#: The lower triangle of a symmetric matrix for each row: `[i][j]` with j ≤ i.
LowerTriangle: TypeAlias = list[list[Values]]


@dataclass(frozen=True)
class Parameter:
    name: str
    domain: Domain
    link: str
    """The name of the default link."""


class Family(Protocol):
    """A parametric distribution. Subclasses inherit `curvature` and `rough_location`.

    Every method broadcasts its arguments. Terms that involve only parameters are computed at the
    parameters' shape, so a constant shape parameter has no per-row cost.
    """

    name: str
    parameters: tuple[Parameter, ...]
    """The first parameter is the location."""
    support: Domain
    smooth: bool = True
    """False if the density can have a cusp, at which the gradient does not vanish."""

    @abstractmethod
    def log_density(self, y: Floats, /, *theta: Theta) -> Floats:
        """Return the log density at `y`, or minus infinity outside the support."""

    @abstractmethod
    def cdf(self, y: Floats, /, *theta: Theta) -> Floats:
        """Return the cumulative distribution function at `y`."""

    @abstractmethod
    def quantile(self, levels: Floats, /, *theta: Theta) -> Floats:
        """Return the quantiles at `levels`, which are in (0, 1) and can be as small as 1e-12."""

    @abstractmethod
    def scores(self, y: Floats, /, *theta: Theta) -> Sequence[Floats]:
        """Return the derivative of the log density with respect to each parameter."""

    @abstractmethod
    def start(self, y: Floats, location: Floats) -> Sequence[Values]:
        """Return initial values of the parameters after the first, given its estimate `location`.

        Each is a scalar, or a per-row estimate that the fit smooths by least squares.
        """

    def rough_location(self, y: Floats) -> Floats:
        """Return a per-row estimate of the first parameter, for least-squares initialization."""
        return y

    def curvature(self, y: Floats, /, *theta: Theta) -> LowerTriangle:
        """Return the negative Hessian of the log density, by finite differences of the scores."""
        scores = self.scores(y, *theta)
        triangle: LowerTriangle = []
        for i, (parameter, value) in enumerate(zip(self.parameters, theta, strict=True)):
            if parameter.domain == REAL:
                # An unbounded parameter's scale is estimated from its mean absolute score.
                step_scale = 1 / (np.abs(scores[i]).mean() or 1.0)
            else:
                step_scale = np.minimum(value - parameter.domain.low, parameter.domain.high - value)
            perturbed = value + np.maximum(1e-6 * step_scale, 1e-14 * np.abs(value))
            perturbed_scores = self.scores(y, *theta[:i], perturbed, *theta[i + 1 :])
            triangle.append(
                [(scores[j] - perturbed_scores[j]) / (perturbed - value) for j in range(i + 1)]
            )
        return triangle


def find_family(family: str | Family) -> Family:
    """Return the registered family named `family`, or `family` itself if it is an instance."""
    instance: Family = get_component("family", family) if isinstance(family, str) else family
    return instance


MU = Parameter("mu", REAL, "identity")
SIGMA = Parameter("sigma", POSITIVE, "log")


class LocationScale(Family):
    """A family with y = mu + sigma·z. Subclasses define the distribution of z.

    The `shapes` arguments are the parameters after sigma.
    """

    parameters: tuple[Parameter, ...] = (MU, SIGMA)
    support = REAL
    first_shapes: tuple[float, ...] = ()
    """The initial values of the shape parameters."""

    @abstractmethod
    def standard_log_density(self, z: Floats, /, *shapes: Theta) -> Floats: ...

    @abstractmethod
    def standard_cdf(self, z: Floats, /, *shapes: Theta) -> Floats: ...

    @abstractmethod
    def standard_quantile(self, levels: Floats, /, *shapes: Theta) -> Floats: ...

    @abstractmethod
    def standard_scores(self, z: Floats, /, *shapes: Theta) -> Sequence[Floats]:
        """Return the derivatives of the log density with respect to `z`, then to each shape."""

    def log_density(self, y: Floats, /, *theta: Theta) -> Floats:
        mu, sigma, *shapes = theta
        return np.asarray(self.standard_log_density((y - mu) / sigma, *shapes) - np.log(sigma))

    def cdf(self, y: Floats, /, *theta: Theta) -> Floats:
        mu, sigma, *shapes = theta
        return self.standard_cdf((y - mu) / sigma, *shapes)

    def quantile(self, levels: Floats, /, *theta: Theta) -> Floats:
        mu, sigma, *shapes = theta
        return np.asarray(mu + sigma * self.standard_quantile(levels, *shapes))

    def scores(self, y: Floats, /, *theta: Theta) -> Sequence[Floats]:
        mu, sigma, *shapes = theta
        z = (y - mu) / sigma
        d_z, *shape_scores = self.standard_scores(z, *shapes)
        factor = -1 / sigma
        return [factor * d_z, factor * (1 + z * d_z), *shape_scores]

    def start(self, y: Floats, location: Floats) -> Sequence[Values]:
        standard_quantiles = self.standard_quantile(np.arange(0.01, 1, 0.02), *self.first_shapes)
        geometric_mean = np.exp(np.log(_compute_magnitudes(standard_quantiles)).mean())
        return [_compute_magnitudes(y - location) / geometric_mean, *self.first_shapes]


def _compute_magnitudes(residuals: Floats) -> Floats:
    """Return |residuals| plus 10% of their mean, so that the logarithms are finite."""
    magnitudes = np.abs(residuals)
    return np.asarray(magnitudes + 0.1 * magnitudes.mean())

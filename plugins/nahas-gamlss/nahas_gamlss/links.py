"""Link functions: link(parameter) = design @ coefficients."""

from typing import Protocol

import numpy as np
from scipy import special

from nahas_core.plugin import Floats
from nahas_gamlss.domains import POSITIVE, REAL, UNIT, Domain, Values
from nahas_gamlss.lookup import get_component


class Link(Protocol):
    """An invertible function from a distribution parameter to its linear predictor."""

    name: str
    domain: Domain
    """The range of the inverse link."""

    def predictor(self, parameter: Floats) -> Floats:
        """Apply the link function to `parameter`."""

    def parameter(self, predictor: Floats) -> Floats:
        """Apply the inverse link function to `predictor`."""

    def slopes(self, predictor: Floats, parameter: Floats) -> tuple[Values, Values]:
        """Return the first and second derivatives of `parameter` with respect to `predictor`."""


def find_link(link: str | Link) -> Link:
    """Return the registered link named `link`, or `link` itself if it is an instance."""
    instance: Link = get_component("link", link) if isinstance(link, str) else link
    return instance


class Identity(Link):
    name = "identity"
    domain = REAL

    def predictor(self, parameter: Floats) -> Floats:
        return parameter

    def parameter(self, predictor: Floats) -> Floats:
        return predictor

    def slopes(self, predictor: Floats, parameter: Floats) -> tuple[Values, Values]:
        return 1.0, 0.0


class Log(Link):
    name = "log"
    domain = POSITIVE

    def predictor(self, parameter: Floats) -> Floats:
        return np.log(parameter - self.domain.low)

    def parameter(self, predictor: Floats) -> Floats:
        return np.exp(predictor) + self.domain.low

    def slopes(self, predictor: Floats, parameter: Floats) -> tuple[Values, Values]:
        shifted = parameter - self.domain.low
        return shifted, shifted


class LogShiftTo1(Log):
    name = "logshiftto1"
    domain = Domain(1)


class LogShiftTo2(Log):
    name = "logshiftto2"
    domain = Domain(2)


class Logit(Link):
    name = "logit"
    domain = UNIT

    def predictor(self, parameter: Floats) -> Floats:
        return special.logit(parameter)

    def parameter(self, predictor: Floats) -> Floats:
        return special.expit(predictor)

    def slopes(self, predictor: Floats, parameter: Floats) -> tuple[Values, Values]:
        derivative = parameter * (1 - parameter)
        return derivative, derivative * (1 - 2 * parameter)


class Probit(Link):
    name = "probit"
    domain = UNIT

    def predictor(self, parameter: Floats) -> Floats:
        return special.ndtri(parameter)

    def parameter(self, predictor: Floats) -> Floats:
        return special.ndtr(predictor)

    def slopes(self, predictor: Floats, parameter: Floats) -> tuple[Values, Values]:
        derivative = np.exp(-(predictor**2) / 2) / np.sqrt(2 * np.pi)
        return derivative, -predictor * derivative


class CLogLog(Link):
    name = "cloglog"
    domain = UNIT

    def predictor(self, parameter: Floats) -> Floats:
        return np.log(-np.log1p(-parameter))

    def parameter(self, predictor: Floats) -> Floats:
        return -np.expm1(-np.exp(predictor))

    def slopes(self, predictor: Floats, parameter: Floats) -> tuple[Values, Values]:
        derivative = np.exp(predictor - np.exp(predictor))
        return derivative, -np.expm1(predictor) * derivative

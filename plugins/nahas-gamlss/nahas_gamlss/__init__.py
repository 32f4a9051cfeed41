"""GAMLSS: regression on every parameter of a distribution. See docs/gamlss.md."""

from importlib import import_module
from typing import TYPE_CHECKING

from nahas_core.plugin import Component, hookimpl
from nahas_gamlss.forecasting import (
    nahas_distributions as nahas_distributions,
    nahas_forecasters as nahas_forecasters,
)

if TYPE_CHECKING:
    from nahas_gamlss.blocks import Block, Penalty
    from nahas_gamlss.domains import Domain
    from nahas_gamlss.families import Family, LocationScale, Parameter, find_family
    from nahas_gamlss.fitting import Fit, NotConverged, fit
    from nahas_gamlss.links import Link, find_link
    from nahas_gamlss.model import GAMLSS
    from nahas_gamlss.objective import Objective
    from nahas_gamlss.result import Result

__all__ = [
    "GAMLSS",
    "Block",
    "Domain",
    "Family",
    "Fit",
    "Link",
    "LocationScale",
    "NotConverged",
    "Objective",
    "Parameter",
    "Penalty",
    "Result",
    "find_family",
    "find_link",
    "fit",
]

# Every command loads this module, so each export is imported on first use.
_EXPORTS = {
    "blocks": ("Block", "Penalty"),
    "domains": ("Domain",),
    "families": ("Family", "LocationScale", "Parameter", "find_family"),
    "fitting": ("Fit", "NotConverged", "fit"),
    "links": ("Link", "find_link"),
    "model": ("GAMLSS",),
    "objective": ("Objective",),
    "result": ("Result",),
}

_FAMILIES = [
    ("NO", "symmetric:Normal", "Normal: mean, standard deviation"),
    ("LO", "symmetric:Logistic", "Logistic: location, scale"),
    ("TF", "symmetric:StudentT", "Student t: location, scale, degrees of freedom"),
    ("PE", "symmetric:PowerExponential", "Power exponential: mean, standard deviation, power"),
    ("JSU", "skewed:JohnsonSU", "Johnson's SU: mean, standard deviation, skewness, tail shape"),
    ("SST", "skewed:SkewT", "Skew t: mean, standard deviation, skewness, degrees of freedom"),
    ("SHASHo", "skewed:SinhArcsinh", "Sinh-arcsinh: location, scale, skewness, tail shape"),
    ("LOGNO", "bounded:LogNormal", "Log-normal: mean and standard deviation of the logarithm"),
    ("GA", "bounded:Gamma", "Gamma: mean, coefficient of variation"),
    ("BE", "bounded:Beta", "Beta, for proportions: mean, dispersion"),
    ("NBI", "bounded:NegativeBinomial", "Negative binomial, for counts: mean, dispersion"),
]
_LINKS = [
    ("identity", "Identity", "For any real parameter"),
    ("log", "Log", "For a positive parameter"),
    ("logshiftto1", "LogShiftTo1", "log(parameter − 1)"),
    ("logshiftto2", "LogShiftTo2", "log(parameter − 2)"),
    ("logit", "Logit", "For a parameter between 0 and 1: its log odds"),
    ("probit", "Probit", "For a parameter between 0 and 1: its normal score"),
    ("cloglog", "CLogLog", "For a parameter between 0 and 1: log(−log(1 − parameter))"),
]


@hookimpl
def nahas_families() -> list[Component]:
    return [
        Component(name, f"nahas_gamlss.families.{import_path}", summary=summary)
        for name, import_path, summary in _FAMILIES
    ]


@hookimpl
def nahas_links() -> list[Component]:
    return [
        Component(name, f"nahas_gamlss.links:{import_path}", summary=summary)
        for name, import_path, summary in _LINKS
    ]


def __getattr__(name: str) -> object:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

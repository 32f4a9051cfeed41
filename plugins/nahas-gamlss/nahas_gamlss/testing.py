"""Contract test suites for families and links. Subclass one in a pytest module:

class TestCustomFamily(FamilySuite):
    family = "custom"  # or an instance
    examples = [(0.5, 2.0), (-3.0, 0.1)]
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.testing import assert_allclose
from scipy.integrate import quad

from nahas_core.plugin import Floats
from nahas_gamlss.blocks import Block, Penalty
from nahas_gamlss.families import Family, find_family
from nahas_gamlss.fitting import fit
from nahas_gamlss.links import Link, find_link
from nahas_gamlss.objective import Objective, resolve_link

_LEVELS = np.array([1e-3, 0.1, 0.35, 0.6, 0.9, 0.999])


def _compute_central_differences(
    function: Callable[[Floats], Floats | float], coefficients: Floats
) -> Floats:
    steps = 1e-6 * np.eye(len(coefficients))
    return np.asarray(
        np.array([function(coefficients + step) - function(coefficients - step) for step in steps])
        / 2e-6
    )


class FamilySuite:
    family: str | Family
    examples: Sequence[Sequence[float]]
    """Parameter tuples of moderate magnitude, in the family's order."""

    def iterate_cases(self) -> Iterator[tuple[Family, Sequence[float]]]:
        assert self.examples, "examples must contain at least one parameter tuple."
        return ((find_family(self.family), theta) for theta in self.examples)

    def simulate_regression(
        self, family: Family, theta: Sequence[float]
    ) -> tuple[Objective, Floats]:
        """Return an objective simulated with a slope per parameter, and the true coefficients."""
        rng, row_count = np.random.default_rng(0), 3000
        blocks, true_coefficients, values = [], [], []
        for parameter, value in zip(family.parameters, theta, strict=True):
            link = resolve_link(family, parameter.name, None)
            design = np.c_[np.ones(row_count), rng.uniform(-1, 1, row_count)]
            offset = rng.random(row_count) / 10
            true_coefficients.append(np.array([link.predictor(np.asarray(value)), 0.2]))
            values.append(link.parameter(design @ true_coefficients[-1] + offset))
            ridge = Penalty(np.diag([0, 1]), 0.5)
            blocks.append(Block(parameter.name, design, offset=offset, penalties=[ridge]))
        y = family.quantile(rng.random(row_count), *values)
        return Objective(family, y, blocks, rng.uniform(0.8, 1.2, row_count)), np.concatenate(
            true_coefficients
        )

    def test_gradient_matches_finite_differences(self) -> None:
        for family, theta in self.iterate_cases():
            objective, coefficients = self.simulate_regression(family, theta)
            expected = _compute_central_differences(objective.value, coefficients + 0.05)
            assert_allclose(objective.gradient(coefficients + 0.05), expected, rtol=1e-5, atol=1e-4)

    def test_hessian_matches_finite_differences(self) -> None:
        for family, theta in self.iterate_cases():
            objective, coefficients = self.simulate_regression(family, theta)
            expected = _compute_central_differences(objective.gradient, coefficients + 0.05)
            scales = np.sqrt(np.abs(np.outer(np.diag(expected), np.diag(expected))))
            # At a cusp, the second derivatives of the location are only an approximation.
            compared = slice(0 if family.smooth else 2, None)
            errors = (objective.hessian(coefficients + 0.05) - expected) / scales
            assert_allclose(errors[compared, compared], 0, atol=1e-3)

    def test_density_integrates_to_cdf(self) -> None:
        for family, theta in self.iterate_cases():
            quantiles = family.quantile(_LEVELS, *theta)

            def density(y: Any, family: Family = family, theta: Sequence[float] = theta) -> Any:
                return np.exp(family.log_density(np.asarray(y), *theta))

            masses = [
                density(np.arange(low, high) + 1).sum()
                if family.support.discrete
                else quad(density, low, high)[0]
                for low, high in pairwise(quantiles)
            ]
            assert_allclose(masses, np.diff(family.cdf(quantiles, *theta)), atol=1e-7)

    def test_quantile_inverts_cdf_at_extreme_levels(self) -> None:
        levels = np.array([1e-12, 1e-6, *_LEVELS, 1 - 1e-6])
        for family, theta in self.iterate_cases():
            quantiles = family.quantile(levels, *theta)
            probabilities = family.cdf(quantiles, *theta)
            if family.support.discrete:
                assert (family.cdf(quantiles - 1, *theta) < levels).all()
                assert (probabilities >= levels).all()
            else:
                assert_allclose(probabilities, levels, rtol=1e-7)

    def test_density_is_zero_outside_support(self) -> None:
        for family, theta in self.iterate_cases():
            for y, expected_cdf in [(family.support.low - 1, 0), (family.support.high + 1, 1)]:
                if np.isfinite(y):
                    assert family.log_density(np.array([y]), *theta) == -np.inf
                    assert family.cdf(np.array([y]), *theta) == expected_cdf

    def test_parameters_broadcast(self) -> None:
        family = find_family(self.family)
        columns = np.array(self.examples, dtype=np.float64).T[:, :, None]
        quantiles = family.quantile(_LEVELS, *columns)
        for method, x in [
            ("quantile", _LEVELS),
            ("cdf", quantiles[0]),
            ("log_density", quantiles[0]),
        ]:
            function = getattr(family, method)
            assert_allclose(function(x, *columns), [function(x, *theta) for theta in self.examples])

    def test_fit_recovers_true_coefficients(self) -> None:
        for family, theta in self.iterate_cases():
            objective, true_coefficients = self.simulate_regression(family, theta)
            result = fit(family, objective.response, objective.blocks, objective.weights)
            coefficients = np.concatenate(list(result.coefficients.values()))
            assert objective.value(coefficients) <= objective.value(true_coefficients)
            assert (
                np.abs(coefficients - true_coefficients) < 5 * np.sqrt(np.diag(result.covariance))
            ).all()


class LinkSuite:
    link: str | Link
    predictors: Floats = np.linspace(-3, 2, 11)

    def test_link_round_trips_within_domain(self) -> None:
        link = find_link(self.link)
        parameters = link.parameter(self.predictors)
        assert link.domain.contains(parameters).all()
        assert_allclose(link.predictor(parameters), self.predictors, atol=1e-9)

    def test_derivatives_match_finite_differences(self) -> None:
        link, step = find_link(self.link), 1e-4
        low, middle, high = (link.parameter(self.predictors + delta) for delta in (-step, 0, step))
        first_derivative, second_derivative = link.slopes(self.predictors, middle)
        assert_allclose((high - low) / (2 * step), first_derivative, rtol=1e-6, atol=1e-9)
        assert_allclose(
            (high - 2 * middle + low) / step**2, second_derivative, rtol=1e-5, atol=1e-6
        )

"""Penalized maximum likelihood estimation on arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from nahas_core.plugin import Floats, NahasError
from nahas_gamlss.blocks import Block
from nahas_gamlss.domains import REAL, Values
from nahas_gamlss.families import Family
from nahas_gamlss.links import Link
from nahas_gamlss.newton import NewtonSolver, NotConverged, solve_cholesky
from nahas_gamlss.objective import CHUNK_ROWS, Objective
from nahas_gamlss.smoothing import minimize_with_smoothing

__all__ = ["MAX_ITERATIONS", "Fit", "NotConverged", "fit", "limit_blas_threads"]

MAX_ITERATIONS = 200
_THREAD_POOLS = ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread; NumPy's and SciPy's thread pools contend on tall matrices."""
    with _THREAD_POOLS.limit(limits=1, user_api="blas"):
        yield


@dataclass(frozen=True)
class Fit:
    """The result of `fit`. Dictionaries are keyed by parameter name, in the family's order."""

    family: Family
    links: dict[str, Link]
    coefficients: dict[str, Floats]
    covariance: Floats
    """The inverse of the objective's Hessian, over the concatenated coefficients."""
    edf: dict[str, Floats]
    """The effective degrees of freedom of each coefficient: one, unless it is penalized."""
    penalty_weights: dict[str, Floats]
    deviance: float
    """Minus twice the weighted log-likelihood, without the penalties."""
    iterations: int

    @property
    def covariances(self) -> dict[str, Floats]:
        """The diagonal block of `covariance` for each parameter."""
        boundaries = np.cumsum([0, *map(len, self.coefficients.values())])
        diagonal_blocks = (
            self.covariance[start:end, start:end] for start, end in pairwise(boundaries)
        )
        return dict(zip(self.coefficients, diagonal_blocks, strict=True))

    @property
    def standard_errors(self) -> dict[str, Floats]:
        return {name: np.sqrt(np.diag(covariance)) for name, covariance in self.covariances.items()}


@limit_blas_threads()
@np.errstate(all="ignore")
def fit(
    family: str | Family,
    response: ArrayLike,
    blocks: Sequence[Block],
    weights: ArrayLike | None = None,
    *,
    max_iterations: int = MAX_ITERATIONS,
) -> Fit:
    """Maximize the penalized likelihood of `response` under `family`.

    `blocks` has one block for each of the family's parameters. `weights` has one value per row; a
    weight of 2 counts a row twice. Raises `NotConverged`, a `NahasError`, if no maximum is found
    within `max_iterations` Newton iterations.
    """
    if max_iterations < 1:
        raise NahasError(f"max_iterations must be at least 1; got {max_iterations}.")
    original = Objective(family, response, blocks, weights)
    if not original.size:
        raise NahasError("Every parameter is fixed, so there are no coefficients to fit.")
    y = original.response[original.weights > 0]
    if y.min() == y.max():
        raise NahasError(f"The response is {y[0]:g} in every row, so its variance is zero.")
    bases = [_compute_orthonormal_basis(block, original.weights) for block in original.blocks]
    orthonormal_blocks = [
        block.change_basis(basis) for block, basis in zip(original.blocks, bases, strict=True)
    ]
    objective = Objective(original.family, original.response, orthonormal_blocks, original.weights)
    newton = NewtonSolver(objective, _initialize_coefficients(objective), max_iterations)
    try:
        minimize_with_smoothing(newton)
    finally:
        _check_scale_collapse(objective, newton.coefficients)
    if not objective.family.smooth:
        _check_density_peaks(objective, newton.coefficients)

    basis = linalg.block_diag(*bases)
    inverse_hessian = solve_cholesky(newton.compute_hessian(), np.eye(objective.size))
    shrinkage = inverse_hessian @ objective.expand_penalty(newton.coefficients).curvature
    edf = 1 - np.diag(linalg.solve_triangular(basis, (basis @ shrinkage).T, trans="T"))
    names = [block.parameter for block in orthonormal_blocks]
    penalty_boundaries = np.cumsum([len(block.penalties) for block in orthonormal_blocks])
    return Fit(
        family=objective.family,
        links=dict(zip(names, objective.links, strict=True)),
        coefficients=objective.split(basis @ newton.coefficients),
        covariance=basis @ inverse_hessian @ basis.T,
        edf=objective.split(edf),
        penalty_weights=dict(
            zip(names, np.split(objective.penalty_weights, penalty_boundaries), strict=False)
        ),
        deviance=2 * float(newton.loss.value),
        iterations=newton.iterations,
    )


def _compute_orthonormal_basis(block: Block, weights: Floats) -> Floats:
    """Return a basis that gives the design columns unit mean square and makes them orthogonal.

    This makes the solver invariant to the data's units. Raises `NahasError` on collinear columns.
    """
    if not block.size:
        return np.empty((0, 0))
    root_weights = np.sqrt(weights / weights.sum())
    chunks = [slice(start, start + CHUNK_ROWS) for start in range(0, len(weights), CHUNK_ROWS)]
    chunk_factors = [
        _compute_r_factor((block.design[rows].T * root_weights[rows]).T) for rows in chunks
    ]
    data_factor = _compute_r_factor(np.vstack([*chunk_factors, np.zeros((block.size, block.size))]))
    # Any positive penalty weight identifies directions that the data do not.
    roots = [penalty.root for penalty in block.penalties if penalty.weight != 0]
    roots = [
        root * 0.1 * (np.linalg.norm(data_factor[:, root.any(axis=0)]) or 1) / np.linalg.norm(root)
        for root in roots
    ]
    r_factor = _compute_r_factor(np.vstack([data_factor, *roots]))
    norms = np.linalg.norm(r_factor, axis=0)
    # R's tolerance, applied after projecting out the first column, so that a large mean passes.
    tolerances = np.maximum(1e-7 * np.linalg.norm(r_factor[1:], axis=0), 1e-11 * norms)
    dependent_indices = np.flatnonzero(np.abs(np.diag(r_factor)) <= tolerances)
    if len(dependent_indices):
        row_count = int(np.count_nonzero(weights))
        raise _build_collinearity_error(block, r_factor, int(dependent_indices[0]), row_count)
    return np.asarray(linalg.solve_triangular(r_factor, np.eye(block.size)))


def _build_collinearity_error(
    block: Block, r_factor: Floats, index: int, row_count: int
) -> NahasError:
    """Return an error that names column `index` and the earlier columns that it depends on."""
    norms = np.linalg.norm(r_factor, axis=0)
    coefficients = linalg.solve_triangular(r_factor[:index, :index], r_factor[:index, index])
    is_involved = np.abs(coefficients) * norms[:index] > 1e-6 * norms[index]
    names = [block.names[i] for i in np.flatnonzero(is_involved)]
    cause = f"is collinear with {', '.join(names[:4])}" if names else "is zero in every row"
    if len(names) > 4:
        cause += f" and {len(names) - 4} more"
    hint = "There are fewer rows than coefficients" if row_count < block.size else "Remove a term"
    return NahasError(f"In {block.parameter}, {block.names[index]} {cause}. {hint}.")


def _compute_r_factor(matrix: Floats) -> Floats:
    """Return the upper triangular factor of the QR decomposition of `matrix`."""
    return np.asarray(linalg.qr(matrix, mode="raw", overwrite_a=True, check_finite=False)[1])


def _initialize_coefficients(objective: Objective) -> Floats:
    """Regress the family's initial estimates on the designs: the location, then the others."""
    rows = slice(None) if objective.weights.all() else objective.weights > 0
    family, y = objective.family, objective.response[rows]
    normalized_weights = objective.weights / objective.weights.sum()

    def project_estimate(block: Block, link: Link, estimate: Values) -> Floats:
        predictor, target = link.predictor(np.asarray(estimate)), np.zeros(len(normalized_weights))
        is_finite = np.isfinite(predictor)
        minimum = predictor[is_finite].min() if is_finite.any() else 0
        target[rows] = np.where(is_finite, predictor, minimum)
        return (
            (normalized_weights * (target - block.offset)) @ block.design
            if block.size
            else np.empty(0)
        )

    (block, *blocks), (link, *links) = objective.blocks, objective.links
    location_coefficients = project_estimate(block, link, family.rough_location(y))
    location_predictor = (
        block.design @ location_coefficients if block.size else np.zeros(len(normalized_weights))
    )
    other_estimates = family.start(y, link.parameter(location_predictor + block.offset)[rows])
    return np.concatenate(
        [location_coefficients, *map(project_estimate, blocks, links, other_estimates)]
    )


def _check_scale_collapse(objective: Objective, coefficients: Floats) -> None:
    """Raise `NotConverged` if a density is as narrow as the rounding error of its response."""
    support, y = objective.family.support, objective.response[objective.weights > 0]
    if support.discrete:
        return
    if support == REAL:
        magnitudes = np.maximum(np.abs(y), np.median(np.abs(y[:CHUNK_ROWS])) or np.abs(y).mean())
    else:
        magnitudes = np.minimum(y - support.low, support.high - y)
    is_degenerate = np.exp(objective.compute_log_densities(coefficients)) * magnitudes > 1e13
    if is_degenerate.any():
        raise NotConverged(
            f"the model reproduces {is_degenerate.sum():,} responses exactly, "
            "so their scale tends to zero"
        )


def _check_density_peaks(objective: Objective, coefficients: Floats) -> None:
    """Raise `NotConverged` if the density at a cusp diverges on rows that the location fits."""
    family = objective.family
    for *_, theta in objective.evaluate_chunks(coefficients):
        lower_quartile, median, upper_quartile = (
            family.quantile(np.asarray(p), *theta) for p in (0.25, 0.5, 0.75)
        )
        # Peak density times interquartile range is 0.54 for a normal distribution.
        if (
            np.exp(family.log_density(median, *theta)) * (upper_quartile - lower_quartile) > 50
        ).any():
            raise NotConverged("the peak density diverges on some rows")

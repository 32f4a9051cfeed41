"""The objective of a fit: the weighted negative log-likelihood plus the penalties."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from nahas_core.plugin import Floats, NahasError, suggest_name
from nahas_gamlss.blocks import Block, require_finite
from nahas_gamlss.domains import Values
from nahas_gamlss.families import Family, find_family
from nahas_gamlss.links import Link, find_link

#: Rows per chunk, chosen so that temporary arrays fit in the CPU cache.
CHUNK_ROWS = 16_000

#: The derivatives to compute. The curvature is the Hessian for "hessian", and the outer product of
#: the scores for "outer".
DerivativeOrder = Literal["value", "gradient", "hessian", "outer"]


@dataclass
class QuadraticExpansion:
    """A function's value, gradient and curvature at one point."""

    value: float
    gradient: Floats
    curvature: Floats

    @classmethod
    def create_zero(cls, size: int) -> "QuadraticExpansion":
        return cls(0.0, np.zeros(size), np.zeros((size, size)))

    def recenter(self, step: Floats) -> "QuadraticExpansion":
        """Return the expansion of the same quadratic at the point displaced by `step`."""
        gradient = self.gradient + self.curvature @ step
        value = self.value + float(step @ (self.gradient + gradient)) / 2
        return QuadraticExpansion(value, gradient, self.curvature)

    def __add__(self, other: "QuadraticExpansion") -> "QuadraticExpansion":
        curvature = self.curvature + other.curvature
        return QuadraticExpansion(
            self.value + other.value, self.gradient + other.gradient, curvature
        )


class Objective:
    """The penalized negative log-likelihood, as a function of one coefficient vector.

    The vector concatenates the coefficients of `blocks` in the family's parameter order. The
    arguments are those of `fit`. `penalty_weights` has one entry per penalty in that order,
    initialized to 1 where the weight is to be estimated.
    """

    def __init__(
        self,
        family: str | Family,
        response: ArrayLike,
        blocks: Sequence[Block],
        weights: ArrayLike | None = None,
    ) -> None:
        self.family = find_family(family)
        self.response = validate_response(self.family, response)
        row_count = len(self.response)
        self.weights = validate_weights(weights, row_count)
        self.blocks = _validate_and_sort_blocks(self.family, blocks, row_count)
        self.links = [resolve_link(self.family, b.parameter, b.link) for b in self.blocks]
        boundaries = list(accumulate((block.size for block in self.blocks), initial=0))
        self.size = boundaries[-1]
        self.slices = [slice(*pair) for pair in pairwise(boundaries)]
        self.penalties = [
            (columns, penalty)
            for columns, block in zip(self.slices, self.blocks, strict=True)
            for penalty in block.penalties
        ]
        self.penalty_weights = np.array(
            [1.0 if penalty.weight is None else penalty.weight for _, penalty in self.penalties]
        )
        self._is_constant = [
            block.size <= 1 and not block.offset.ndim and (block.design == block.design[:1]).all()
            for block in self.blocks
        ]
        self._chunks = list(self._split_into_chunks())

    def value(self, coefficients: Floats) -> float:
        """Return the objective at `coefficients`."""
        return (self.expand_loss(coefficients, "value") + self.expand_penalty(coefficients)).value

    def gradient(self, coefficients: Floats) -> Floats:
        """Return the gradient at `coefficients`."""
        return (
            self.expand_loss(coefficients, "gradient") + self.expand_penalty(coefficients)
        ).gradient

    def hessian(self, coefficients: Floats) -> Floats:
        """Return the Hessian at `coefficients`."""
        return (
            self.expand_loss(coefficients, "hessian") + self.expand_penalty(coefficients)
        ).curvature

    def split(self, vector: Floats) -> dict[str, Floats]:
        """Split `vector` into one array per parameter name."""
        return {
            b.parameter: vector[columns]
            for b, columns in zip(self.blocks, self.slices, strict=True)
        }

    def compute_log_densities(self, coefficients: Floats) -> Floats:
        """Return the log density of each row with nonzero weight."""
        chunks = self.evaluate_chunks(coefficients)
        return np.concatenate([self.family.log_density(y, *theta) for y, *_, theta in chunks])

    def expand_penalty(self, coefficients: Floats) -> QuadraticExpansion:
        """Return the sum of the penalties at `coefficients`, with its derivatives."""
        total = QuadraticExpansion.create_zero(self.size)
        for weight, (columns, penalty) in zip(self.penalty_weights, self.penalties, strict=True):
            projection = penalty.root @ coefficients[columns]
            total.value += float(weight * projection @ projection) / 2
            total.gradient[columns] += weight * projection @ penalty.root
            total.curvature[columns, columns] += weight * penalty.root.T @ penalty.root
        return total

    @np.errstate(all="ignore")
    def expand_loss(self, coefficients: Floats, order: DerivativeOrder) -> QuadraticExpansion:
        """Return the negative log-likelihood, with derivatives up to `order`.

        The value is infinite if any term overflows.
        """
        total = QuadraticExpansion.create_zero(self.size)
        free_indices = [i for i, block in enumerate(self.blocks) if block.size]
        pairs = [(i, j) for i in free_indices for j in free_indices if j <= i]
        for y, weights, designs, etas, theta in self.evaluate_chunks(coefficients):
            total.value -= float(weights @ self.family.log_density(y, *theta))
            if order == "value":
                continue
            scores = self.family.scores(y, *theta)
            link_derivatives = {i: self.links[i].slopes(etas[i], theta[i]) for i in free_indices}
            weighted_derivatives = {i: weights * link_derivatives[i][0] for i in free_indices}
            for i in free_indices:
                total.gradient[self.slices[i]] -= designs[i] @ (weighted_derivatives[i] * scores[i])
            if order == "gradient":
                continue
            curvatures = self.family.curvature(y, *theta) if order == "hessian" else None
            for i, j in pairs:
                row_curvature = (
                    (curvatures[i][j] if curvatures else scores[i] * scores[j])
                    * weighted_derivatives[i]
                    * link_derivatives[j][0]
                )
                if curvatures and i == j:
                    row_curvature -= weights * scores[i] * link_derivatives[i][1]
                total.curvature[self.slices[i], self.slices[j]] += (
                    designs[i] * row_curvature @ designs[j].T
                )
        total.curvature = np.tril(total.curvature) + np.tril(total.curvature, -1).T
        if not np.isfinite(total.value + total.gradient.sum() + total.curvature.sum()):
            total.value = np.inf
        return total

    def _split_into_chunks(self) -> Iterator[tuple[Floats, Floats, list[Floats], list[Values]]]:
        """Yield responses, weights, designs [column, row] and offsets of nonzero-weight rows."""
        for start in range(0, len(self.response), CHUNK_ROWS):
            chunk = slice(start, start + CHUNK_ROWS)
            has_weight = self.weights[chunk] > 0
            if has_weight.any():
                rows = chunk if has_weight.all() else start + np.flatnonzero(has_weight)
                designs = [b.design[rows].T if b.size else np.empty((0, 1)) for b in self.blocks]
                offsets = [
                    b.offset[rows] if b.offset.ndim else float(b.offset) for b in self.blocks
                ]
                yield self.response[rows], self.weights[rows], designs, offsets

    def evaluate_chunks(
        self, coefficients: Floats
    ) -> Iterator[tuple[Floats, Floats, list[Floats], list[Floats], list[Floats]]]:
        """Yield responses, weights, designs, predictors and parameters (scalars if constant)."""
        for y, weights, designs, offsets in self._chunks:
            etas = [
                coefficients[columns] @ (design[:, 0] if is_constant else design) + offset
                for columns, design, offset, is_constant in zip(
                    self.slices, designs, offsets, self._is_constant, strict=True
                )
            ]
            theta = [link.parameter(eta) for link, eta in zip(self.links, etas, strict=True)]
            yield y, weights, designs, etas, theta


def validate_response(
    family: Family, response: ArrayLike, description: str = "The response"
) -> Floats:
    y = np.asarray(response, dtype=np.float64)
    if y.ndim != 1 or not len(y):
        raise NahasError(f"{description} must be a non-empty 1-D array; got shape {y.shape}.")
    require_finite(y, description)
    invalid_indices = np.flatnonzero(~family.support.contains(y))
    if len(invalid_indices):
        raise NahasError(
            f"{description} is outside the support of {family.name}, which is {family.support}, in "
            f"{len(invalid_indices):,} of {len(y):,} rows, first at row index {invalid_indices[0]} "
            f"({y[invalid_indices[0]]:g}). Choose another family, or correct those rows."
        )
    return y


def validate_weights(weights: ArrayLike | None, row_count: int) -> Floats:
    values = np.ones(row_count) if weights is None else np.asarray(weights, dtype=np.float64)
    if values.shape != (row_count,):
        raise NahasError(f"weights must have shape ({row_count},); got {values.shape}.")
    require_finite(values, "The weight")
    if values.min() < 0 or values.max() == 0:
        raise NahasError("weights must be non-negative and not all zero.")
    return values


def resolve_link(family: Family, parameter_name: str, link: str | Link | None) -> Link:
    """Return `link`, or the parameter's default, if its range is in the parameter's domain."""
    parameters = {parameter.name: parameter for parameter in family.parameters}
    if parameter_name not in parameters:
        raise NahasError(
            f"{family.name} has no parameter {parameter_name}. "
            f"{suggest_name(parameter_name, parameters)}"
        )
    instance = find_link(link or parameters[parameter_name].link)
    if not parameters[parameter_name].domain.is_superset(instance.domain):
        raise NahasError(
            f"The {instance.name} link maps to {instance.domain}, but {parameter_name} of "
            f"{family.name} allows only {parameters[parameter_name].domain}. "
            f"Use a link such as {parameters[parameter_name].link}."
        )
    return instance


def _validate_and_sort_blocks(
    family: Family, blocks: Sequence[Block], row_count: int
) -> list[Block]:
    names = [parameter.name for parameter in family.parameters]
    block_names = [block.parameter for block in blocks]
    if sorted(block_names) != sorted(names):
        raise NahasError(
            f"{family.name} requires one block for each of {', '.join(names)}; "
            f"got {', '.join(block_names)}."
        )
    for block in blocks:
        is_design_valid = not block.size or len(block.design) == row_count
        if not is_design_valid or block.offset.shape not in [(), (row_count,)]:
            raise NahasError(
                f"The design and offset of {block.parameter} must have {row_count:,} rows."
            )
    return sorted(blocks, key=lambda block: names.index(block.parameter))

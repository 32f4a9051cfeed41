"""Parameter blocks: link(parameter) = design @ coefficients + offset, with penalties."""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from nahas_core.plugin import Floats, NahasError
from nahas_gamlss.links import Link, find_link


class Penalty:
    """A quadratic penalty that adds weight·βᵀ·matrix·β / 2 to the negative log-likelihood.

    β is a block's coefficient vector, and `matrix` must be symmetric positive semidefinite. If
    `weight` is None, the fit estimates it.
    """

    def __init__(self, matrix: ArrayLike, weight: float | None = 1.0) -> None:
        square_matrix = np.asarray(matrix, dtype=np.float64)
        if weight is not None and not 0 <= weight < np.inf:
            raise NahasError(f"Penalty weight must be non-negative or None; got {weight}.")
        if (
            square_matrix.ndim != 2
            or len(square_matrix) != square_matrix.shape[1]
            or not np.isfinite(square_matrix).all()
        ):
            raise NahasError(
                f"Penalty matrix must be square and finite; got shape {square_matrix.shape}."
            )
        scales = np.sqrt(np.abs(np.diag(square_matrix)))
        divisors = np.where(scales > 0, scales, 1)
        scaled = square_matrix / np.outer(divisors, divisors)
        eigenvalues, eigenvectors = np.linalg.eigh(scaled)
        if not np.allclose(scaled, scaled.T) or (eigenvalues < -1e-9).any():
            raise NahasError("Penalty matrix must be symmetric and positive semidefinite.")
        is_nonzero = eigenvalues > 1e-14 * len(eigenvalues)
        self.weight = weight
        self.root: Floats = (
            eigenvectors[:, is_nonzero] * np.sqrt(eigenvalues[is_nonzero])
        ).T * scales
        """[rank, column], with rootᵀ·root = matrix. The null space stays exactly unpenalized."""


class Block:
    """The linear predictor of one distribution parameter.

    `design` is [row, column], and `names` labels its columns. `offset` is a scalar or [row] on the
    link scale; without a design, the parameter is fixed at it. `link` defaults to the family's link
    for `parameter`. `penalties` apply to the block's coefficients.
    """

    def __init__(
        self,
        parameter: str,
        design: ArrayLike | None = None,
        *,
        link: str | Link | None = None,
        offset: ArrayLike = 0.0,
        penalties: Sequence[Penalty] = (),
        names: Sequence[str] | None = None,
    ) -> None:
        self.parameter = parameter
        self.link = None if link is None else find_link(link)
        self.design = np.asarray(np.empty((0, 0)) if design is None else design, dtype=np.float64)
        self.offset = np.asarray(offset, dtype=np.float64)
        self.penalties = tuple(penalties)
        if self.design.ndim != 2 or self.offset.ndim > 1:
            raise NahasError(
                f"{parameter} requires a design [row, column] and an offset [row]; got shapes "
                f"{self.design.shape} and {self.offset.shape}."
            )
        self.size = self.design.shape[1]
        self.names = [f"column {i}" for i in range(self.size)] if names is None else list(names)
        if any(n != self.size for n in [len(self.names), *(p.root.shape[1] for p in penalties)]):
            raise NahasError(
                f"The names and penalties of {parameter} must have {self.size} columns."
            )
        for name, column in [*zip(self.names, self.design.T, strict=True), ("offset", self.offset)]:
            require_finite(column, f"{name} in {parameter}")

    def change_basis(self, basis: Floats) -> Self:
        """Return a copy of the block for coefficients c, where β = basis @ c."""
        block = copy(self)
        block.design = (basis.T @ self.design.T).T
        block.penalties = tuple(map(copy, self.penalties))
        for penalty in block.penalties:
            penalty.root = penalty.root @ basis
        return block


def require_finite(values: Floats, description: str, nan_description: str = "missing") -> None:
    """Raise `NahasError`, naming `description`, if `values` contains NaN or infinity."""
    is_finite = np.isfinite(values)
    if not is_finite.all():
        raise NahasError(
            f"{description} is {nan_description} or infinite in {np.sum(~is_finite):,} of "
            f"{is_finite.size:,} rows, first at row index {np.argmin(is_finite)}. "
            "Drop or fill those rows."
        )

"""Factors, which map an expression to columns with state estimated from the training data."""

from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import Field, model_validator
from scipy import linalg

from nahas_core.plugin import Floats, NahasError, Options
from nahas_gamlss.formulas.expressions import (
    Column,
    Expression,
    Level,
    factorize_expression,
    normalize_level,
)
from nahas_gamlss.formulas.parsing import FactorSpec

#: As in R's pb(): cubic, on 20 intervals.
_BASIS_SIZE = 23


class _Factor(Options):
    """Subclasses define `evaluate(frame)`, which is [column, row], and `get_column_names()`."""

    label: str
    expression: Expression


class Numeric(_Factor):
    def get_column_names(self) -> list[str]:
        return [self.label]

    def evaluate(self, frame: pd.DataFrame) -> Floats:
        return self.expression.evaluate(frame)[None]


class Category(_Factor):
    levels: tuple[Level, ...] = Field(min_length=1)
    contrasts: bool = True
    """Whether the first level is the reference, which has no column."""

    def get_column_names(self) -> list[str]:
        prefix = "T." if self.contrasts else ""
        return [f"{self.label}[{prefix}{level}]" for level in self.levels[self.contrasts :]]

    def evaluate(self, frame: pd.DataFrame) -> Floats:
        codes, frame_levels = factorize_expression(self.expression, frame)
        level_indices = {level: index for index, level in enumerate(self.levels)}
        unseen_levels = [level for level in frame_levels if level not in level_indices]
        if unseen_levels:
            level_list = ", ".join(map(repr, self.levels[:10]))
            if len(self.levels) > 10:
                level_list += ", ..."
            raise NahasError(
                f"{self.label} has the category {unseen_levels[0]!r}, which is not in the training "
                f"data ({level_list}). Drop those rows, or refit with them."
            )
        row_levels = np.array([level_indices[level] for level in frame_levels], dtype=np.int64)[
            codes
        ]
        return np.asarray(
            np.arange(self.contrasts, len(level_indices))[:, None] == row_levels, np.float64
        )


class _Basis(_Factor):
    """Linear combinations of basis functions of u = (x − origin) / scale."""

    origin: float
    scale: float = Field(gt=0)
    basis_coefficients: list[list[float]]
    """[basis function, column]"""

    @model_validator(mode="after")
    def _validate_coefficients(self) -> Self:
        if not np.array(self.basis_coefficients).size:
            raise ValueError("basis_coefficients must be a non-empty matrix")
        return self

    def get_column_names(self) -> list[str]:
        column_count = len(self.basis_coefficients[0])
        return (
            [f"{self.label}[{i + 1}]" for i in range(column_count)]
            if column_count > 1
            else [self.label]
        )

    def standardize_input(self, frame: pd.DataFrame) -> Floats:
        return (self.expression.evaluate(frame) - self.origin) / self.scale


class Polynomial(_Basis):
    """The basis functions are the powers of u."""

    def evaluate(self, frame: pd.DataFrame) -> Floats:
        return np.asarray(
            np.polynomial.polynomial.polyval(self.standardize_input(frame), self.basis_coefficients)
        )


class Spline(_Basis):
    """The basis functions are cubic B-splines with equally spaced knots on 0 ≤ u ≤ 1."""

    basis_coefficients: list[list[float]] = Field(min_length=4)
    cyclic: bool
    penalty: float | None

    def evaluate(self, frame: pd.DataFrame) -> Floats:
        return self.evaluate_basis(self.standardize_input(frame))

    def evaluate_basis(self, u: Floats) -> Floats:
        """Return [column, row] at `u`. Extrapolation is periodic if `cyclic`, else linear."""
        from scipy.interpolate import BSpline

        basis_coefficients = np.array(
            self.basis_coefficients + self.basis_coefficients[: 3 * self.cyclic]
        )
        spline = BSpline(
            np.arange(-3, len(basis_coefficients) + 1) / (len(basis_coefficients) - 3),
            basis_coefficients,
            3,
        )
        bounded_u = u % 1 if self.cyclic else np.clip(u, 0, 1)
        values = spline(bounded_u)
        if not self.cyclic:
            outside_indices = np.flatnonzero(u != bounded_u)
            values[outside_indices] += (u - bounded_u)[outside_indices, None] * spline(
                bounded_u[outside_indices], nu=1
            )
        return np.asarray(values.T)

    def compute_penalty_matrix(self) -> Floats:
        """Return the matrix that penalizes squared second differences of B-spline coefficients."""
        second_differences = np.diff(
            self.basis_coefficients + self.basis_coefficients[: 2 * self.cyclic], 2, axis=0
        )
        return np.asarray(second_differences.T @ second_differences)


Factor: TypeAlias = Numeric | Category | Polynomial | Spline


def build_factor(spec: FactorSpec, frame: pd.DataFrame, weights: Floats) -> Factor:
    """Build the factor for `spec`, estimating its levels or basis from `frame`."""
    label, expression = spec.label, spec.expression
    if spec.special == "C":
        return _build_category(spec, frame)
    if spec.special is None:
        if isinstance(expression, Column) and not expression.is_numeric(frame):
            if expression.get_series(frame).dtype.kind in "mM":
                raise NahasError(
                    f"{label} has a datetime or timedelta dtype. "
                    f"Convert it to numbers, or write C({label})."
                )
            return _build_category(spec, frame)
        return Numeric(label=label, expression=expression)
    x, weights = expression.evaluate(frame)[weights > 0], weights[weights > 0]
    if np.ptp(x) == 0:
        raise NahasError(f"{label} has the same value in every row. Remove it.")
    return _build_spline(spec, x, weights) if spec.special == "s" else _build_polynomial(spec, x)


def _build_category(spec: FactorSpec, frame: pd.DataFrame) -> Category:
    _, levels = factorize_expression(spec.expression, frame)
    reference = normalize_level(spec.options.get("reference", levels[0]))
    if reference not in levels:
        raise NahasError(f"In {spec.label}, no row has the category {reference!r}.")
    if len(levels) == 1:
        raise NahasError(f"{spec.label} has the same category in every row. Remove it.")
    ordered_levels = tuple(sorted(levels, key=lambda level: level != reference))
    return Category(label=spec.label, expression=spec.expression, levels=ordered_levels)


def _build_polynomial(spec: FactorSpec, x: Floats) -> Polynomial:
    origin, scale = x.mean(), x.std(ddof=1)
    basis_coefficients = np.array([[0.0], [scale if spec.special == "center" else 1.0]])
    if spec.special == "poly":
        degree = _get_integer_option(spec, "degree", 1, 1, min(10, len(np.unique(x)) - 1))
        r_factor = np.linalg.qr(np.vander((x - origin) / scale, degree + 1, True), mode="r")
        basis_coefficients = (np.linalg.inv(r_factor) * np.sign(np.diag(r_factor)))[:, 1:]
    return Polynomial(
        label=spec.label,
        expression=spec.expression,
        origin=origin,
        scale=scale,
        basis_coefficients=basis_coefficients.tolist(),
    )


def _build_spline(spec: FactorSpec, x: Floats, weights: Floats) -> Spline:
    period, penalty = _get_positive_option(spec, "period"), _get_positive_option(spec, "penalty")
    unconstrained = Spline(
        label=spec.label,
        expression=spec.expression,
        origin=0 if period else x.min(),
        scale=period or np.ptp(x),
        basis_coefficients=np.eye(_get_integer_option(spec, "k", _BASIS_SIZE, 4, 200)).tolist(),
        cyclic=bool(period),
        penalty=penalty,
    )
    # Constrain each column to sum to zero over the data, so that the intercept is identifiable.
    column_sums = (
        unconstrained.evaluate_basis((x - unconstrained.origin) / unconstrained.scale) @ weights
    )
    return unconstrained.model_copy(
        update={"basis_coefficients": linalg.null_space(column_sums[None]).tolist()}
    )


def _get_integer_option(
    spec: FactorSpec, name: str, default: int, minimum: int, maximum: int
) -> int:
    value = spec.options.get(name, default)
    if value not in range(minimum, maximum + 1):
        raise NahasError(
            f"In {spec.label}, {name} must be an integer in [{minimum}, {maximum}]; got {value!r}."
        )
    return int(value)


def _get_positive_option(spec: FactorSpec, name: str) -> float | None:
    value = spec.options.get(name)
    if value is not None and not (isinstance(value, float) and 0 < value < np.inf):
        raise NahasError(f"In {spec.label}, {name} must be a positive number; got {value!r}.")
    return value

"""The terms of one parameter, and the design matrix that they generate from a DataFrame."""

from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from itertools import combinations, product
from math import prod
from typing import Any, Self

import numpy as np
import pandas as pd

from nahas_core.plugin import Floats, NahasError, Options
from nahas_gamlss.blocks import Block, Penalty
from nahas_gamlss.domains import Values
from nahas_gamlss.formulas.expressions import Expression, Number
from nahas_gamlss.formulas.factors import Category, Factor, Spline, build_factor
from nahas_gamlss.formulas.parsing import FactorSpec
from nahas_gamlss.links import Link

MAX_COLUMNS = 1000


class Term(Options):
    """All products of one column per factor, with the first factor varying fastest, as in R."""

    factors: tuple[Factor, ...]

    @property
    def label(self) -> str:
        return ":".join(f.label for f in self.factors) if self.factors else "(Intercept)"

    @property
    def size(self) -> int:
        return prod(len(factor.get_column_names()) for factor in self.factors)

    @property
    def is_smooth(self) -> bool:
        return any(isinstance(factor, Spline) for factor in self.factors)

    def get_column_names(self) -> list[str]:
        name_tuples = product(*(factor.get_column_names() for factor in reversed(self.factors)))
        return [":".join(reversed(names)) or self.label for names in name_tuples]

    def evaluate(self, frame: pd.DataFrame) -> Values:
        """Return the term's values as [column, row], or 1.0 for the intercept."""
        matrices = [factor.evaluate(frame) for factor in self.factors]
        return reduce(lambda a, b: np.concatenate(b[:, None] * a), matrices) if matrices else 1.0

    def iterate_penalties(self) -> Iterator[tuple[Floats, float | None]]:
        """Yield the penalty matrix and weight of each spline factor."""
        for spline in self.factors:
            if isinstance(spline, Spline):
                matrices: list[Any] = [
                    spline.compute_penalty_matrix()
                    if factor is spline
                    else np.eye(len(factor.get_column_names()))
                    for factor in reversed(self.factors)
                ]
                yield np.asarray(reduce(np.kron, matrices)), spline.penalty


class Design(Options):
    """The terms and offsets of one parameter's linear predictor."""

    terms: tuple[Term, ...] = ()
    offsets: tuple[Expression, ...] = ()

    @classmethod
    def from_specs(
        cls, term_specs: list[list[FactorSpec]], frame: pd.DataFrame, weights: Floats
    ) -> Self:
        """Build a design from parsed `term_specs`, with levels and bases estimated from `frame`."""
        terms: list[Term] = []
        offsets, spanned_subspaces = [], set[frozenset[Hashable]]()
        for specs in term_specs:
            if all(spec.special != "offset" for spec in specs):
                terms += _encode_terms(
                    [build_factor(spec, frame, weights) for spec in specs], spanned_subspaces
                )
            elif len(specs) == 1:
                offsets.append(specs[0].expression)
            else:
                raise NahasError(
                    "An offset cannot be part of an interaction. Add it as a separate term."
                )
        if sum(term.size for term in terms) > MAX_COLUMNS:
            largest_term = max(terms, key=lambda term: term.size)
            raise NahasError(
                f"A parameter can have at most {MAX_COLUMNS:,} coefficients; its largest term, "
                f"{largest_term.label}, has {largest_term.size:,}. Use fewer terms or "
                "categories, and check that numeric columns are not stored as strings."
            )
        return cls(terms=tuple(terms), offsets=tuple(offsets))

    def iterate_term_slices(self) -> Iterator[tuple[Term, slice]]:
        """Yield each term with its slice of the design matrix columns."""
        start_index = 0
        for term in self.terms:
            yield term, slice(start_index, start_index := start_index + term.size)

    def get_column_names(self) -> list[str]:
        return [name for term in self.terms for name in term.get_column_names()]

    def compute_offset(self, frame: pd.DataFrame) -> Values:
        return sum(
            offset.value if isinstance(offset, Number) else offset.evaluate(frame)
            for offset in self.offsets
        )

    def compute_predictor(self, frame: pd.DataFrame, coefficients: Floats) -> Floats:
        """Return the linear predictor as [row], or as a scalar if it is constant across rows."""
        contributions = (
            coefficients[columns] @ np.asarray(term.evaluate(frame))
            if term.factors
            else coefficients[columns][0]
            for term, columns in self.iterate_term_slices()
        )
        return np.asarray(sum(contributions, self.compute_offset(frame)), dtype=np.float64)

    def build_block(self, parameter: str, link: Link, frame: pd.DataFrame) -> Block:
        names = self.get_column_names()
        transposed_design, penalties = np.empty((len(names), len(frame))), []
        for term, columns in self.iterate_term_slices():
            transposed_design[columns] = term.evaluate(frame)
            for matrix, weight in term.iterate_penalties():
                penalties.append(
                    Penalty(np.pad(matrix, (columns.start, len(names) - columns.stop)), weight)
                )
        offset = self.compute_offset(frame)
        return Block(
            parameter,
            transposed_design.T,
            link=link,
            offset=offset,
            penalties=penalties,
            names=names,
        )


def _encode_terms(
    factors: Sequence[Factor], spanned_subspaces: set[frozenset[Hashable]]
) -> list[Term]:
    """Return terms that span the product of `factors`, excluding `spanned_subspaces`.

    A category or spline decomposes into a constant plus contrasts, so the product is a direct sum
    with one subspace per subset of those factors. Two new subspaces that differ by one category are
    merged by dummy coding all of its levels. `spanned_subspaces` is updated in place.
    """
    decomposable_keys = [
        _get_factor_key(factor) for factor in factors if isinstance(factor, Category | Spline)
    ]
    required_keys = [
        _get_factor_key(factor)
        for factor in factors
        if _get_factor_key(factor) not in decomposable_keys
    ]
    subsets = (
        subset
        for n in range(len(decomposable_keys) + 1)
        for subset in combinations(decomposable_keys, n)
    )
    subspaces = [frozenset([*required_keys, *subset]) for subset in subsets]
    new_subspaces = [
        {_get_factor_key(f): f for f in factors if _get_factor_key(f) in p}
        for p in subspaces
        if p not in spanned_subspaces
    ]
    spanned_subspaces.update(subspaces)
    for category in factors:
        if isinstance(category, Category):
            for subspace in [keys for keys in new_subspaces if _get_factor_key(category) in keys]:
                margin = {key: f for key, f in subspace.items() if f is not category}
                if margin in new_subspaces:
                    new_subspaces.remove(margin)
                    subspace[_get_factor_key(category)] = category.model_copy(
                        update={"contrasts": False}
                    )
    return [Term(factors=tuple(subspace.values())) for subspace in new_subspaces]


def _get_factor_key(factor: Factor) -> Hashable:
    """Return a unique key. The label alone is ambiguous, since a column can be named log(x)."""
    return factor.label, factor.expression

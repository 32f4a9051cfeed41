"""The formula interface."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nahas_core.plugin import Floats, NahasError
from nahas_gamlss.families import Family, find_family
from nahas_gamlss.fitting import MAX_ITERATIONS, fit, limit_blas_threads
from nahas_gamlss.formulas.design import Design
from nahas_gamlss.formulas.expressions import Number
from nahas_gamlss.formulas.parsing import parse_formula
from nahas_gamlss.frames import resolve_row_values, validate_frame
from nahas_gamlss.links import Link
from nahas_gamlss.objective import Objective, resolve_link, validate_response, validate_weights
from nahas_gamlss.result import Result
from nahas_gamlss.serialization import ModelStructure


class GAMLSS:
    """A model specification, such as `GAMLSS(family="TF", mu="y ~ x1 + s(x2)", sigma="~ x1")`.

    `family` is a registered name or an instance. Each keyword in `formulas` names a parameter and
    gives its formula or a fixed value; the default is an intercept. The first parameter's formula
    names the response. `links` overrides default links by parameter name, and `max_iterations`
    limits each Newton minimization.
    """

    def __init__(
        self,
        family: str | Family = "NO",
        *,
        links: Mapping[str, str | Link] | None = None,
        max_iterations: int = MAX_ITERATIONS,
        **formulas: str | float,
    ) -> None:
        self.family, self.max_iterations = find_family(family), max_iterations
        names, links = [parameter.name for parameter in self.family.parameters], links or {}
        self.links = {
            name: resolve_link(self.family, name, links.get(name))
            for name in [*names, *links, *formulas]
        }
        self.formulas = {name: formulas.get(name, "~ 1") for name in names}
        responses = []
        for name, formula in self.formulas.items():
            domain = self.links[name].domain
            if not (
                isinstance(formula, str) or (isinstance(formula, Real) and domain.contains(formula))
            ):
                raise NahasError(
                    f"{name} must be a formula or one of the {domain}; got {formula!r}."
                )
            responses.append(parse_formula(formula, [])[0] if isinstance(formula, str) else None)
        if responses[0] is None or any(
            response not in (None, responses[0]) for response in responses
        ):
            raise NahasError(
                f'Specify exactly one response, in the formula of {names[0]}: {names[0]}="y ~ x". '
                f'For a fixed {names[0]}, write "y ~ 0 + offset(value)".'
            )
        self._response = responses[0]

    @limit_blas_threads()
    def fit(self, frame: pd.DataFrame, weights: str | ArrayLike | None = None) -> Result:
        """Fit the model to `frame`.

        `weights` is a column name or one number per row. A weight of 2 counts a row twice.
        """
        designs, objective = self._build_objective(frame, weights)
        row_weights = objective.weights
        # As in R, integer weights are frequencies; other weights do not change the row count.
        observation_count = (
            row_weights.sum()
            if (row_weights == np.floor(row_weights)).all()
            else np.count_nonzero(row_weights)
        )
        return Result(
            ModelStructure(
                response=self._response, designs=designs, observations=int(observation_count)
            ),
            fit(
                self.family,
                objective.response,
                objective.blocks,
                row_weights,
                max_iterations=self.max_iterations,
            ),
        )

    def objective(self, frame: pd.DataFrame, weights: str | ArrayLike | None = None) -> Objective:
        """Return the objective that `fit(frame, weights)` minimizes, for an external optimizer."""
        return self._build_objective(frame, weights)[1]

    def _build_objective(
        self, frame: pd.DataFrame, weights: str | ArrayLike | None
    ) -> tuple[dict[str, Design], Objective]:
        frame = validate_frame(frame)
        description = f"The response {self._response.label!r}"
        y = validate_response(self.family, self._response.evaluate(frame), description)
        row_weights = validate_weights(
            None if weights is None else resolve_row_values(weights, frame), len(y)
        )
        excluded_columns = self._response.get_referenced_columns() | (
            {weights} if isinstance(weights, str) else set()
        )
        covariates = [name for name in map(str, frame.columns) if name not in excluded_columns]
        designs = {
            name: self._build_design(name, frame, covariates, row_weights) for name in self.formulas
        }
        blocks = [
            design.build_block(name, self.links[name], frame) for name, design in designs.items()
        ]
        return designs, Objective(self.family, y, blocks, row_weights)

    def _build_design(
        self, name: str, frame: pd.DataFrame, covariates: list[str], weights: Floats
    ) -> Design:
        formula = self.formulas[name]
        if isinstance(formula, str):
            return Design.from_specs(parse_formula(formula, covariates)[1], frame, weights)
        fixed_predictor = self.links[name].predictor(np.asarray(formula, dtype=np.float64))
        return Design(offsets=(Number(value=float(fixed_predictor)),))

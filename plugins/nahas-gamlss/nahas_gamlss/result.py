"""The fitted model: predictions, scores, plots and persistence."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from safetensors import SafetensorError
from scipy import special

from nahas_core.plugin import Bundle, Floats, NahasError, write_atomically
from nahas_gamlss import scoring
from nahas_gamlss.blocks import require_finite
from nahas_gamlss.domains import UNIT
from nahas_gamlss.families import Family
from nahas_gamlss.fitting import Fit
from nahas_gamlss.frames import resolve_row_values, validate_frame
from nahas_gamlss.links import Link
from nahas_gamlss.objective import validate_response
from nahas_gamlss.serialization import ModelStructure, deserialize_model, serialize_model
from nahas_gamlss.summary import Summary, build_summary

Series: TypeAlias = "pd.Series[float]"
#: The gap between 1 and the largest float64 below it.
_PROBABILITY_EPSILON = 2.0**-53


class Result:
    """A fitted model, which stores no rows of the training data.

    Methods that take `frame` return values on its index.
    """

    def __init__(self, structure: ModelStructure, fit: Fit) -> None:
        self._structure, self._fit = structure, fit
        self.family, self.links = fit.family, fit.links
        self.coefficients = self._label_coefficients(fit.coefficients)
        self.standard_errors = self._label_coefficients(fit.standard_errors)
        names = [
            (name, term) for name, values in self.coefficients.items() for term in values.index
        ]
        index = pd.MultiIndex.from_tuples(names, names=["parameter", "term"])
        self.covariance = pd.DataFrame(fit.covariance, index, index, copy=True)
        self.deviance, self.observations = fit.deviance, structure.observations
        self.edf = float(sum(edf.sum() for edf in fit.edf.values()))
        self.aic = self.deviance + 2 * self.edf
        self.bic = self.deviance + float(np.log(self.observations)) * self.edf

    def __repr__(self) -> str:
        links = ", ".join(f"{name} ({link.name})" for name, link in self.links.items())
        return (
            f"{self.family.name} for {self._structure.response.label}: {links}\n"
            f"{self.observations:,} observations, {self.edf:.4g} degrees of freedom, "
            f"deviance {self.deviance:.2f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        )

    def summary(self) -> Summary:
        """Return Wald tests of the parametric terms, and the edf of the smooth terms."""
        return build_summary(repr(self), self._structure.designs, self._fit)

    def predict(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the distribution parameters for `frame`, one column per parameter."""
        return pd.DataFrame(
            dict(zip(self.links, self._compute_parameters(frame), strict=True)), frame.index
        )

    def quantiles(self, frame: pd.DataFrame, levels: ArrayLike) -> pd.DataFrame:
        """Return the quantiles for `frame`, one column for each of `levels`, in (0, 1)."""
        level_array = np.ravel(levels)
        if level_array.dtype.kind != "f" or not UNIT.contains(level_array).all():
            raise NahasError(f"levels must be {UNIT}; got {levels!r}.")
        values = scoring.compute_quantiles(
            self.family, level_array.astype(float), self._compute_parameters(frame), len(frame)
        )
        return pd.DataFrame(values, frame.index, level_array, copy=True)

    def simulate(self, frame: pd.DataFrame, draws: int = 1, seed: int = 0) -> pd.DataFrame:
        """Return `draws` columns of responses, sampled with `seed` at the fitted coefficients."""
        theta = self._compute_parameters(frame)
        if draws < 1:
            raise NahasError(f"draws must be at least 1; got {draws}.")
        levels = np.random.default_rng(seed).uniform(
            _PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON, (len(frame), draws)
        )
        values = scoring.compute_quantiles(self.family, levels, theta, len(frame))
        return pd.DataFrame(values, frame.index, copy=True)

    def cdf(self, frame: pd.DataFrame, at: str | ArrayLike | None = None) -> Series:
        """Return P(y ≤ at). `at` is a number, array or column name; the default is the response."""
        return pd.Series(
            self.family.cdf(
                self._get_evaluation_points(frame, at), *self._compute_parameters(frame)
            ),
            frame.index,
        )

    def log_density(self, frame: pd.DataFrame, at: str | ArrayLike | None = None) -> Series:
        """Return the log density at `at`, which is interpreted as in `cdf`."""
        values = self.family.log_density(
            self._get_evaluation_points(frame, at), *self._compute_parameters(frame)
        )
        return pd.Series(values, frame.index)

    def log_score(self, frame: pd.DataFrame) -> Series:
        """Return the negative log density of each response. Lower is better."""
        return -self.log_density(frame)

    def crps(self, frame: pd.DataFrame) -> Series:
        """Return the continuous ranked probability score of each response. Lower is better."""
        y = self._get_evaluation_points(frame)
        if self.family.support.discrete:
            validate_response(self.family, y)
        return pd.Series(
            scoring.compute_crps(self.family, y, self._compute_parameters(frame)), frame.index
        )

    def pit(self, frame: pd.DataFrame, seed: int = 0) -> Series:
        """Return the probability integral transform. `seed` randomizes it for discrete families."""
        values = scoring.compute_pit(
            self.family, self._get_evaluation_points(frame), self._compute_parameters(frame), seed
        )
        return pd.Series(np.clip(values, 0, 1), frame.index)

    def residuals(self, frame: pd.DataFrame, seed: int = 0) -> Series:
        """Return the normal quantiles of `pit(frame, seed)`, clipped to about ±8.2."""
        return pd.Series(
            special.ndtri(
                self.pit(frame, seed).clip(_PROBABILITY_EPSILON, 1 - _PROBABILITY_EPSILON)
            ),
            frame.index,
        )

    def plot(self, frame: pd.DataFrame, seed: int = 0) -> Any:
        """Return a Plotly figure of the residuals, the PIT histogram and the worm plot."""
        from nahas_gamlss.plots import plot_diagnostics

        columns = (
            self.pit(frame, seed),
            self.residuals(frame, seed),
            self.quantiles(frame, 0.5)[0.5],
        )
        return plot_diagnostics(*(np.asarray(column, np.float64) for column in columns))

    def plot_smooths(self) -> Any:
        """Return a Plotly figure of each s(x) on the link scale, with 95% confidence bands."""
        from nahas_gamlss.plots import plot_smooths

        return plot_smooths(self._structure.designs, self._fit)

    def save(self, path: str | Path) -> None:
        """Write the model atomically to `path`, in safetensors format."""
        try:
            write_atomically(Path(path), serialize_model(self._structure, self._fit).to_bytes())
        except OSError as error:
            raise NahasError(f"{path} cannot be written: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | Path, using: Sequence[Family | Link] = ()) -> Self:
        """Read a model from `path`. `using` supplies its unregistered family or link instances."""
        try:
            return cls(*deserialize_model(Bundle.from_bytes(Path(path).read_bytes()), using))
        except OSError as error:
            raise NahasError(f"{path} cannot be read: {error.strerror}.") from error
        except (SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise NahasError(
                f"{path} is corrupt, or is not in a model format that nahas-gamlss supports."
            ) from error

    def _label_coefficients(self, vectors: Mapping[str, Floats]) -> dict[str, Series]:
        return {
            name: pd.Series(vectors[name], design.get_column_names(), name=name, copy=True)
            for name, design in self._structure.designs.items()
        }

    def _get_evaluation_points(
        self, frame: pd.DataFrame, at: str | ArrayLike | None = None
    ) -> Floats:
        frame = validate_frame(frame)
        values = (
            self._structure.response.evaluate(frame)
            if at is None
            else resolve_row_values(at, frame)
        )
        require_finite(values, "The value")
        return values

    def _compute_parameters(self, frame: pd.DataFrame) -> list[Floats]:
        """Return each distribution parameter as a scalar or [row]."""
        frame, theta = validate_frame(frame), []
        for parameter in self.family.parameters:
            name = parameter.name
            with np.errstate(all="ignore"):
                eta = self._structure.designs[name].compute_predictor(
                    frame, self._fit.coefficients[name]
                )
                theta.append(self.links[name].parameter(eta))
            in_domain = parameter.domain.contains(theta[-1])
            if not in_domain.all():
                raise NahasError(
                    f"{name} overflows at row index {np.argmin(in_domain)}, where the covariates "
                    "are far outside the training range. Check that row's values and units."
                )
        return theta

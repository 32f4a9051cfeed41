"""Plotly figures whose size does not grow with the row count."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
from plotly.subplots import make_subplots
from scipy import special

from nahas_core.plugin import Floats, NahasError
from nahas_gamlss.fitting import Fit
from nahas_gamlss.formulas.design import Design
from nahas_gamlss.formulas.factors import Spline

_DATA_COLOR, _REFERENCE_COLOR = "#d9600f", "#2b5d8c"
_MAX_POINTS = 2000
_BIN_COUNT = 20


def plot_diagnostics(pit: Floats, residuals: Floats, medians: Floats) -> Any:
    """Plot residuals by row and by fitted median, the PIT histogram, and the worm plot."""
    row_count, grid = len(pit), _SubplotGrid(2, 2)
    sampled_indices = np.unique(np.linspace(0, row_count - 1, _MAX_POINTS).astype(np.int64))
    # Subsampling retains the 50 smallest and the 50 largest residuals.
    extreme_ranks = np.unique(np.clip(np.r_[0:50, row_count - 50 : row_count], 0, row_count - 1))
    order = np.argsort(residuals)
    row_indices = np.union1d(sampled_indices, order[extreme_ranks])
    ranks = np.union1d(sampled_indices, extreme_ranks)

    grid.start_subplot("Row", "Quantile residual")
    grid.add_points(row_indices, residuals[row_indices])
    grid.start_subplot("Fitted median", "Quantile residual")
    grid.add_points(medians[row_indices], residuals[row_indices])

    grid.start_subplot("PIT", "Density")
    density, edges = np.histogram(pit, _BIN_COUNT, (0, 1), density=True)
    grid.add_trace(
        type="bar", x=(edges[1:] + edges[:-1]) / 2, y=density, marker={"color": _DATA_COLOR}
    )
    grid.add_band(np.array([0.0, 1.0]), np.ones(2), 1.96 * np.sqrt((_BIN_COUNT - 1) / row_count))

    grid.start_subplot("Normal quantile", "Worm: residual − normal quantile")
    levels = (ranks + 0.5) / row_count
    normal_quantiles = special.ndtri(levels)
    grid.add_points(normal_quantiles, residuals[order[ranks]] - normal_quantiles)
    standard_error = np.sqrt(2 * np.pi * levels * (1 - levels) / row_count) * np.exp(
        normal_quantiles**2 / 2
    )
    grid.add_band(normal_quantiles, np.zeros(len(ranks)), 1.96 * standard_error)
    return grid.figure


def plot_smooths(designs: Mapping[str, Design], fit: Fit) -> Any:
    """Plot each spline main effect on the link scale, with its pointwise 95% confidence band."""
    smooth_terms = [
        (name, term.factors[0], columns)
        for name, design in designs.items()
        for term, columns in design.iterate_term_slices()
        if len(term.factors) == 1 and isinstance(term.factors[0], Spline)
    ]
    if not smooth_terms:
        raise NahasError("The model has no s(x) main effect to plot.")
    column_count = min(len(smooth_terms), 2)
    grid = _SubplotGrid(-(-len(smooth_terms) // column_count), column_count)
    u = np.linspace(0, 1, 200)
    for name, spline, columns in smooth_terms:
        basis, x = spline.evaluate_basis(u), spline.origin + spline.scale * u
        curve = fit.coefficients[name][columns] @ basis
        variance = np.sum(basis * (fit.covariances[name][columns, columns] @ basis), axis=0)
        grid.start_subplot(
            spline.expression.label, f"{spline.label} in {name} ({fit.links[name].name})"
        )
        grid.add_trace(type="scatter", mode="lines", x=x, y=curve, line={"color": _DATA_COLOR})
        grid.add_band(x, curve, 1.96 * np.sqrt(variance))
    return grid.figure


class _SubplotGrid:
    """A grid of subplots, filled in row-major order."""

    def __init__(self, row_count: int, column_count: int) -> None:
        self.figure = make_subplots(row_count, column_count)
        self.figure.update_layout(template="simple_white", showlegend=False, height=360 * row_count)
        self._positions = (
            {"row": r + 1, "col": c + 1} for r in range(row_count) for c in range(column_count)
        )

    def start_subplot(self, x_title: str, y_title: str) -> None:
        self._position = next(self._positions)
        # Plotly interprets HTML tags in titles.
        self.figure.update_xaxes(title_text=escape(x_title, quote=False), **self._position)
        self.figure.update_yaxes(title_text=escape(y_title, quote=False), **self._position)

    def add_trace(self, **trace: Any) -> None:
        self.figure.add_trace(trace, **self._position)

    def add_points(self, x: Any, y: Floats) -> None:
        self.add_trace(
            type="scatter", mode="markers", x=x, y=y, marker={"color": _DATA_COLOR, "size": 3}
        )

    def add_band(self, x: Floats, center: Floats, half_width: Floats | float) -> None:
        line = {"color": _REFERENCE_COLOR, "dash": "dash", "width": 1}
        for bound in (center - half_width, center + half_width):
            self.add_trace(type="scatter", mode="lines", x=x, y=bound, line=line)

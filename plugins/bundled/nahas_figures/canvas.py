"""Figures that fit one column of a paper."""

from io import BytesIO
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

_WIDTH_INCHES, _FONT_SIZE = 3.4, 7


class ColumnFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png", dpi=160)
        return buffer.getvalue()


def create_axes(x_label: str, y_label: str, height_inches: float = 2.2) -> tuple[Figure, Axes]:
    """Return a new figure and its only axes."""
    figure = ColumnFigure(figsize=(_WIDTH_INCHES, height_inches), layout="constrained")
    axes = figure.add_subplot()
    axes.set_xlabel(x_label, fontsize=_FONT_SIZE + 1, parse_math=False)
    axes.set_ylabel(y_label, fontsize=_FONT_SIZE + 1, parse_math=False)
    axes.tick_params(labelsize=_FONT_SIZE)
    axes.spines[["top", "right"]].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.get_offset_text().set_fontsize(_FONT_SIZE)
    return figure, axes


def create_time_axes(y_label: str) -> tuple[Figure, Axes]:
    """Return `create_axes` with UTC dates on the x-axis."""
    figure, axes = create_axes("", y_label)
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    return figure, axes


def add_legend(figure: Figure) -> None:
    """Add the legend above the axes, where it covers no data."""
    figure.legend(
        loc="outside upper center", ncols=3, fontsize=_FONT_SIZE, frameon=False, columnspacing=1
    )


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` to `path` at 300 dpi. A PDF embeds TrueType fonts, as publishers require."""
    with mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(path, dpi=300)

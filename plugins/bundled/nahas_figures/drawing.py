"""The figures. Series differ in lightness and line style, so they are legible in greyscale."""

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from nahas_core.application import DistributionScores, Forecasts, compute_loss_reduction
from nahas_core.plugin import Floats, Int64Array
from nahas_figures.canvas import add_legend, create_axes, create_time_axes
from nahas_figures.intervals import ScoreInterval, compute_axis_limits

_MODEL_STYLE: dict[str, Any] = {"color": "#12355b", "linewidth": 1}
_REFERENCE_STYLE: dict[str, Any] = {"color": "#d9760f", "linewidth": 1, "linestyle": "--"}
_GUIDE_STYLE: dict[str, Any] = {"color": "0.6", "linewidth": 0.6, "zorder": 0}
_FORECAST_BAR_COUNT = 100
_MAX_LEADERBOARD_ROWS = 20
_LABEL_WIDTH = 26
_BASELINE_TITLES = {"garch": "GARCH-t", "har": "HAR"}


def draw_forecasts(test: Forecasts) -> Figure:
    """Draw the last step of the latest forecasts; of a panel, those of its first symbol."""
    symbol, _, series = test.members[0]
    index = np.s_[-_FORECAST_BAR_COUNT:, -1]
    times = series.times[index].astype("datetime64[ms]")
    quantity = {"price": "Price", "returns": "Return", "other": "Level"}[series.target_kind]
    figure, axes = create_time_axes(f"{quantity} of {symbol}" if symbol else quantity)
    axes.plot(times, series.actual[index], label="Actual", **_REFERENCE_STYLE)
    axes.plot(
        times,
        series.forecast[index],
        label=f"Forecast, step {series.actual.shape[1]}",
        **_MODEL_STYLE,
    )
    if len(series.quantiles) > 1:
        levels = min(series.quantiles, key=float), max(series.quantiles, key=float)
        lower, upper = (series.quantiles[level].mean(axis=0)[index] for level in levels)
        label = f"{float(levels[1]) - float(levels[0]):.0%} interval"
        axes.fill_between(times, lower, upper, color="0.88", linewidth=0, label=label)
    add_legend(figure)
    return figure


def draw_cumulative_loss(test: Forecasts) -> Figure:
    """Draw the cumulative squared error that `test` removes from the naive forecast's."""
    figure, axes = create_time_axes("Squared error reduction,\n% of naive total")
    losses = map(test.average_by_origin, (test.squared_errors.mean(axis=1), test.loss(0.0)))
    axes.plot(
        np.unique(test.origins).astype("datetime64[ms]"),
        compute_loss_reduction(*losses),
        **_MODEL_STYLE,
    )
    axes.axhline(0, **_GUIDE_STYLE)
    return figure


def draw_leaderboard(intervals: Sequence[ScoreInterval]) -> Figure:
    """Draw the first `intervals`. A score beyond the axis is an arrowhead with its value."""
    rows = intervals[:_MAX_LEADERBOARD_ROWS]
    labels = [textwrap.fill(row.name, _LABEL_WIDTH) for row in rows]
    row_inches = 0.08 + 0.12 * max(label.count("\n") + 1 for label in labels)
    x_label = "Return R², % (95% interval)"
    if len(rows) < len(intervals):
        x_label += f"\nFirst {len(rows)} of {len(intervals):,} on validation"
    figure, axes = create_axes(x_label, "", 0.7 + row_inches * len(rows))
    low, high = compute_axis_limits(rows)
    for index, row in enumerate(rows):
        if low <= row.value <= high:
            axes.errorbar(
                row.value,
                index,
                xerr=row.half_width,
                fmt="o",
                markersize=3,
                capsize=2,
                **_MODEL_STYLE,
            )
            continue
        is_low = row.value < low
        position = low if is_low else high
        axes.plot(
            position, index, "<" if is_low else ">", markersize=4, clip_on=False, **_MODEL_STYLE
        )
        axes.annotate(
            f"{row.value:.3g}".replace("-", "−"),
            (position, index),
            (5 if is_low else -5, 0),
            textcoords="offset points",
            fontsize=6,
            ha="left" if is_low else "right",
            va="center",
            bbox={"facecolor": "white", "linewidth": 0, "pad": 1},
        )
    axes.axvline(0, **_GUIDE_STYLE)
    axes.set_yticks(range(len(rows)), labels, parse_math=False)
    axes.tick_params(axis="y", length=0, pad=5)
    axes.set(xlim=(low, high), ylim=(len(rows) - 0.5, -0.5))
    return figure


def draw_calibration(scores: DistributionScores) -> Figure:
    """Draw the observed less the nominal fraction of outcomes below each quantile."""
    figure, axes = create_axes("Quantile level, %", "Observed − nominal, points")
    curves: list[tuple[str, list[float], dict[str, Any]]] = [
        ("Model", scores.pit, _MODEL_STYLE | {"marker": "o", "markersize": 2})
    ]
    styles = cycle([_REFERENCE_STYLE, {"color": "0.35", "linewidth": 1, "linestyle": ":"}])
    curves += [
        (title, scores.baselines[name].pit, next(styles))
        for name, title in _BASELINE_TITLES.items()
        if name in scores.baselines
    ]
    for label, pit, style in curves:
        levels = np.linspace(0, 100, len(pit) + 1)
        axes.plot(levels, 100 * np.cumsum([0, *pit]) - levels, label=label, **style)
    axes.axhline(0, **_GUIDE_STYLE)
    add_legend(figure)
    return figure


def draw_equity(times: Int64Array, label: str, equity: Floats, buy_and_hold: Floats) -> Figure:
    """Draw a strategy's [bar] `equity`, named `label`, and `buy_and_hold` at `times` (ms)."""
    figure, axes = create_time_axes("Equity, initially 1")
    dates = times.astype("datetime64[ms]")
    axes.plot(dates, buy_and_hold, label="Buy-and-hold", **_REFERENCE_STYLE)
    axes.plot(dates, equity, label=label, **_MODEL_STYLE)
    axes.axhline(1, **_GUIDE_STYLE)
    add_legend(figure)
    return figure

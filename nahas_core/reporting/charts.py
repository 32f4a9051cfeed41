"""Charts as Plotly figure dictionaries, whose size is bounded for any series length."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.contracts.models import Curve
from nahas_core.evaluation.forecasts import Forecasts

MODEL_COLOR, REFERENCE_COLOR, ACCENT_COLOR = "#d9600f", "#2b5d8c", "#1b7f4b"
_MAX_LINE_POINTS = 12_000
_MAX_SCATTER_POINTS = 3_000


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    data: list[dict[str, Any]]
    layout: dict[str, Any]


def round_values(values: Floats) -> list[float]:
    """Round `values` to 8 significant digits, to limit the size of the report."""
    return [float(f"{value:.8g}") for value in values.tolist()]


def _downsample_indices(values: Floats) -> Int64Array:
    """Return the indices of each bucket's minimum and maximum in `values`, and both endpoints."""
    if len(values) <= _MAX_LINE_POINTS:
        return np.arange(len(values))
    bucket_size = -(-2 * len(values) // _MAX_LINE_POINTS)
    buckets = np.pad(values, (0, -len(values) % bucket_size), mode="edge").reshape(-1, bucket_size)
    extremes = np.array([buckets.argmin(axis=1), buckets.argmax(axis=1)])
    return np.union1d(extremes + bucket_size * np.arange(len(buckets)), [0, len(values) - 1])


def build_line_trace(name: str, x: Any, y: Any, color: str, **style: Any) -> dict[str, Any]:
    """Return a line trace of `y` against `x`; `style` overrides its Plotly attributes."""
    return {
        "name": name,
        "x": x,
        "y": y,
        "mode": "lines",
        "line": {"color": color, "width": 1.3},
    } | style


def build_time_trace(name: str, times: Int64Array, values: Floats, color: str) -> dict[str, Any]:
    """Return a downsampled line trace of `values` against `times` (ms)."""
    rows = _downsample_indices(values)
    return build_line_trace(name, times[rows].tolist(), round_values(values[rows]), color)


def build_axes(x_title: str, y_title: str, **x_style: Any) -> dict[str, Any]:
    """Return a layout with the two axis titles; `x_style` adds Plotly x-axis attributes."""
    number_format = {"exponentformat": "e", "minexponent": 6}  # rather than k and μ
    return {
        "xaxis": {"title": {"text": x_title}, **number_format, **x_style},
        "yaxis": {"title": {"text": y_title}, **number_format},
    }


def compute_loss_reduction(model_loss: Floats, naive_loss: Floats) -> Floats:
    """Return the cumulative difference of two [sample] losses, in percent of the naive total."""
    return np.asarray(100 * np.cumsum(naive_loss - model_loss) / (naive_loss.sum() or 1))


def build_cumulative_loss_chart(
    times: Int64Array, model_loss: Floats, naive_loss: Floats, scope: str = ""
) -> Chart:
    """Chart the cumulative difference of two [sample] squared errors against `times` (ms).

    `scope` is a sentence that identifies the samples; it starts the caption.
    """
    loss_reduction = compute_loss_reduction(model_loss, naive_loss)
    return Chart(
        "Cumulative loss against the naive forecast",
        f"{scope}The line rises while the model beats the naive forecast, and ends at its "
        "return R². A steady rise indicates skill; a single jump does not.",
        [build_time_trace("loss reduction", times, loss_reduction, MODEL_COLOR)],
        build_axes("UTC", "Squared error reduction, % of naive", type="date"),
    )


def build_loss_chart(test: Forecasts) -> Chart:
    losses = test.squared_errors.mean(axis=1), test.loss(0.0)
    model_loss, naive_loss = map(test.average_by_origin, losses)
    return build_cumulative_loss_chart(np.unique(test.origins), model_loss, naive_loss)


def build_forecast_charts(test: Forecasts) -> list[Chart]:
    """Return the level, return, cumulative loss and error charts of the `test` forecasts."""
    horizon = test.actual.shape[1]
    symbol, _, series = test.members[0]
    times, actual, forecast = series.times[:, -1], series.actual[:, -1], series.forecast[:, -1]
    step_prefix = f"At step {horizon}. " if horizon > 1 else ""
    factor, unit = (100, "return, %") if test.changes == "relative" else (1, "change")
    realized, predicted = factor * test.realized[:, -1], factor * test.predicted[:, -1]
    scatter_indices = np.unique(
        np.linspace(0, len(realized) - 1, _MAX_SCATTER_POINTS, dtype=np.int64)
    )
    sampling_note = (
        f" {len(scatter_indices):,} evenly spaced samples are drawn."
        if len(scatter_indices) < len(realized)
        else ""
    )
    scatter = {
        "x": round_values(realized[scatter_indices]),
        "y": round_values(predicted[scatter_indices]),
        "mode": "markers",
        "marker": {"color": MODEL_COLOR, "size": 4, "opacity": 0.35},
    }
    errors = {
        "model": (predicted - realized, MODEL_COLOR),
        "naive forecast": (-realized, REFERENCE_COLOR),
    }
    error_limit = max(np.quantile(np.abs(values), 0.995) for values, _ in errors.values()) or 1
    edges = np.linspace(-error_limit, error_limit, 82)
    bin_centers = round_values((edges[1:] + edges[:-1]) / 2)
    return [
        Chart(
            f"Forecast against actual: {symbol}" if symbol else "Forecast against actual",
            f"{step_prefix}Any forecast near the last price looks perfect here, so this chart "
            "cannot show skill. Drag to zoom in and see whether it only lags the price.",
            [
                build_time_trace("actual", times, actual, REFERENCE_COLOR),
                build_time_trace("forecast", times, forecast, MODEL_COLOR),
            ],
            build_axes("UTC", "Level", type="date"),
        ),
        Chart(
            "Predicted against realized returns",
            f"{step_prefix}Skill appears as a positive slope. Compare the ranges of the two axes "
            f"for the relative size of the predicted returns.{sampling_note}",
            [scatter],
            build_axes(f"Realized {unit}", f"Predicted {unit}"),
        ),
        build_loss_chart(test),
        Chart(
            "Errors",
            f"{step_prefix}The central 99.5% of errors. A model that copies the last price has the "
            "same errors as the naive forecast.",
            [
                build_line_trace(name, bin_centers, np.histogram(values, edges)[0].tolist(), color)
                for name, (values, color) in errors.items()
            ],
            build_axes(f"Error in {unit}", "Samples"),
        ),
    ]


def build_learning_chart(curve: Curve) -> Chart:
    """Chart the training and validation loss of `curve`."""
    is_epoch_axis = curve.axis == "epoch"
    selection_line = {
        "type": "line",
        "x0": curve.chosen,
        "x1": curve.chosen,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
    }
    layout = build_axes(
        curve.axis.capitalize(), "Loss", type="log" if curve.axis == "penalty" else "linear"
    )
    return Chart(
        "Learning curves",
        f"Loss on the normalized target. The dotted line marks the selected {curve.axis}."
        + (" Epoch 0 is the untrained network." if is_epoch_axis else ""),
        [
            build_line_trace(
                "training", curve.points, curve.train, REFERENCE_COLOR, mode="lines+markers"
            ),
            build_line_trace(
                "validation", curve.points, curve.validation, MODEL_COLOR, mode="lines+markers"
            ),
        ],
        layout | {"shapes": [selection_line | {"line": {"dash": "dot", "width": 1}}]},
    )

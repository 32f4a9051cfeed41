"""The tables and the report of a flexibility sweep."""

from html import escape

from nahas_core.application import (
    ACCENT_COLOR,
    MODEL_COLOR,
    REFERENCE_COLOR,
    Chart,
    TextTable,
    build_axes,
    build_line_trace,
    format_fixed,
    format_number,
    format_value,
    render_template,
)
from nahas_selftest.bias_variance import SweepPoint, SweepResult


def build_sweep_tables(result: SweepResult, max_row_count: int | None = None) -> list[TextTable]:
    """Return the tables of `result`, subsampled to `max_row_count` points plus the best one."""

    def format_row(point: SweepPoint) -> list[str]:
        terms = point.decomposition.model_dump().values() if point.decomposition else ()
        errors = [point.train_mse, point.test_mse, *terms]
        return [
            format_value(result.key, point.value),
            *(format_number(error, 4) for error in errors),
        ]

    stride = -(-len(result.sweep) // (max_row_count or len(result.sweep)))
    points = [
        point
        for index, point in enumerate(result.sweep)
        if index % stride == 0 or point == result.best
    ]
    decomposition_headers = (
        ["Bias²", "Variance", "Noise", "MSE of refits"] if result.best.decomposition else []
    )
    header = [
        result.key,
        "Training MSE",
        f"{result.held_out.capitalize()} MSE",
        *decomposition_headers,
    ]
    examples = [
        [example.value, format_fixed(example.train_mse), format_fixed(example.test_mse)]
        for example in result.examples
    ]
    example_tables = (
        [TextTable(["On 210 + 90 points", "Training MSE", "Test MSE"], examples)]
        if examples
        else []
    )
    return [*example_tables, TextTable(header, [*map(format_row, points)])]


def render_sweep_report(result: SweepResult) -> str:
    """Return the HTML report of `result`."""
    values = [point.value for point in result.sweep]
    scale: dict[str, str] = {"type": "category"}
    if all(type(value) in (int, float) and value > 0 for value in values):
        scale = {"type": "log"} | ({"autorange": "reversed"} if values[0] > values[-1] else {})
    else:
        values = [escape(format_value(result.key, value)) for value in values]

    def build_error_trace(name: str, errors: list[float], color: str) -> dict[str, object]:
        return build_line_trace(name, values, errors, color, mode="lines+markers")

    errors = [
        build_error_trace("training", [point.train_mse for point in result.sweep], REFERENCE_COLOR),
        build_error_trace(result.held_out, [point.test_mse for point in result.sweep], MODEL_COLOR),
    ]
    if result.floor is not None:
        errors.append(
            build_line_trace("noise floor", values, [result.floor] * len(values), ACCENT_COLOR)
        )
    layout = build_axes(escape(result.key), "Mean squared error", **scale)
    caption = "Training error falls with flexibility; held-out error rises once the model overfits."
    charts = [Chart("Error against flexibility", caption, errors, layout)]
    if decompositions := [point.decomposition for point in result.sweep if point.decomposition]:
        decomposition_traces = [
            build_error_trace("bias²", [terms.bias2 for terms in decompositions], REFERENCE_COLOR),
            build_error_trace(
                "variance", [terms.variance for terms in decompositions], ACCENT_COLOR
            ),
            build_error_trace(
                "reducible error",
                [terms.mse - terms.noise for terms in decompositions],
                MODEL_COLOR,
            ),
        ]
        caption = (
            "From refits on independent samples. Bias² and variance sum to the reducible error."
        )
        charts.append(Chart("Bias and variance", caption, decomposition_traces, layout))
    return render_template(
        "nahas_selftest",
        "summary.html",
        title=f"Flexibility: {result.key}",
        sentence=result.sentence,
        charts=charts,
        text_tables=build_sweep_tables(result),
    )

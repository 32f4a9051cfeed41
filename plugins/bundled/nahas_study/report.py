"""The report of a study or a comparison."""

from collections.abc import Sequence
from html import escape
from typing import Any

from nahas_core.application import (
    MODEL_COLOR,
    Chart,
    Forecasts,
    build_axes,
    build_distribution_charts,
    build_loss_chart,
    format_value,
    render_template,
)
from nahas_study import tables
from nahas_study.leaderboard import Comparison
from nahas_study.results import ComparisonResult, StudyResult

# More parameters vary only between unrelated runs, where their charts are uninformative.
_MAX_PARAMETER_CHARTS = 6


def _build_parameter_chart(comparison: Comparison, parameter: str) -> Chart:
    values = [effect.value for effect in comparison.effects if effect.axis == parameter]
    is_range = len(values) > 8 and all(type(value) in (int, float) for value in values)
    rows = [row for row in comparison.leaderboard if parameter in row.values]

    def to_coordinate(value: object) -> object:
        # Plotly interprets labels as HTML.
        return value if is_range else escape(format_value(parameter, value))

    trace = {
        "x": [to_coordinate(row.values[parameter]) for row in rows],
        "y": [100 * (row.return_r2 or 0) for row in rows],
        "error_y": {"array": [100 * (row.seed_spread or 0) for row in rows], "thickness": 1},
        "text": [escape(row.name) for row in rows],
        "mode": "markers",
        "marker": {"color": MODEL_COLOR, "size": 8, "opacity": 0.7},
    }
    scale = {"type": "category", "categoryarray": [*map(to_coordinate, values)]}
    if is_range:
        scale = {"type": "log" if 0 < 50 * min(values) < max(values) else "linear"}
    layout = build_axes(escape(parameter), "Return R², %", **scale)
    caption = "Test result of each configuration, with its standard deviation over seeds."
    return Chart(parameter, caption, [trace], layout)


def render_comparison_report(
    name: str, result: ComparisonResult, selected_forecasts: Sequence[Forecasts | None]
) -> str:
    """Return the HTML report of `result`; `selected_forecasts` has one item per comparison."""
    values = build_report_values(name, result, selected_forecasts)
    return render_template("nahas_study", "comparison.html", **values)


def build_report_values(
    name: str, result: ComparisonResult, selected_forecasts: Sequence[Forecasts | None]
) -> dict[str, Any]:
    """Return the variables of the template comparison.html."""
    sections = []
    for comparison, pipeline in zip(result.comparisons, selected_forecasts, strict=True):
        parameters = list(dict.fromkeys(effect.axis for effect in comparison.effects))
        charts = [
            _build_parameter_chart(comparison, parameter)
            for parameter in parameters[:_MAX_PARAMETER_CHARTS]
        ]
        if pipeline:
            charts.append(build_loss_chart(pipeline))
        scores = comparison.evaluation and comparison.evaluation.distribution
        distribution_charts = (
            build_distribution_charts(scores, pipeline) if scores and pipeline else []
        )
        sections.append((comparison, charts, distribution_charts))
    study = result if isinstance(result, StudyResult) else None
    return {
        "study_tables": tables,
        "name": name,
        "result": result,
        "study": study,
        "sections": sections,
    }

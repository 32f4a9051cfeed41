"""The tables and charts of a forecast distribution."""

from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np

from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.contracts.mapped_arrays import release_mapped_pages
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.probabilistic.verdict import BENCHMARK_TITLES
from nahas_core.evaluation.results import (
    BaselineDistributionSummary,
    DistributionScores,
    DistributionSummary,
)
from nahas_core.reporting.charts import (
    ACCENT_COLOR,
    MODEL_COLOR,
    REFERENCE_COLOR,
    Chart,
    build_axes,
    build_line_trace,
    build_time_trace,
    round_values,
)
from nahas_core.reporting.formatting import (
    UNDEFINED,
    TextTable,
    format_fixed,
    format_number,
    format_p_value,
    format_percent,
)

_BASELINE_TITLES = {
    "ewma": "EWMA",
    "garch": "GARCH-t",
    "garch_centered": "GARCH-t around the model",
    "har": "Seasonal HAR",
    "har_centered": "Seasonal HAR around the model",
}
_FAN_BAR_COUNT = 500
_FAN_COLORS = ("#f9e4d6", "#f3cdb4", "#efbb98", "#e69c68")  # widest interval first


def _get_summaries_by_title(
    scores: DistributionScores, model: str
) -> dict[str, DistributionSummary]:
    return {model: scores} | {
        _BASELINE_TITLES[name]: summary for name, summary in scores.baselines.items()
    }


def build_score_summary_table(scores: DistributionScores, model: str) -> TextTable:
    rows = []
    for name, summary in _get_summaries_by_title(scores, model).items():
        comparison_cells = [UNDEFINED] * 4
        if isinstance(summary, BaselineDistributionSummary):
            comparison_cells = [
                format_percent(summary.crps_gain),
                format_fixed(summary.diebold_mariano.statistic),
                format_p_value(summary.diebold_mariano.p_value),
                format_fixed(summary.diebold_mariano_log_score.statistic),
            ]
        rows.append(
            [
                name,
                format_number(summary.crps),
                *comparison_cells[:3],
                format_fixed(summary.log_score, 4),
                comparison_cells[3],
                format_fixed(summary.qlike, 4),
            ]
        )
    crps_headers = ["CRPS", "CRPS reduction", "DM (CRPS)", "p"]
    return TextTable(["Distribution", *crps_headers, "Log score", "DM (log score)", "QLIKE"], rows)


def build_coverage_table(scores: DistributionScores, model: str) -> TextTable:
    rows = [
        [name, *(format_percent(fraction, 1) for fraction in summary.coverage.values())]
        for name, summary in _get_summaries_by_title(scores, model).items()
    ]
    return TextTable(
        ["Prediction interval coverage", *(f"{float(level):.0%}" for level in scores.coverage)],
        rows,
    )


def build_tail_table(scores: DistributionScores, model: str) -> TextTable:
    rows = [
        [
            f"{float(level):.0%}, {name}",
            format_percent((test := summary.var[level]).rate),
            format_p_value(test.kupiec.p_value),
            format_p_value(test.christoffersen.p_value),
            format_number(test.expected_shortfall, 3),
            format_number(test.realized_shortfall, 3),
            format_p_value(test.du_escanciano.p_value),
        ]
        for level in scores.var
        for name, summary in _get_summaries_by_title(scores, model).items()
    ]
    tests = ["Kupiec p", "Christoffersen p", "Expected shortfall", "Realized", "Du-Escanciano p"]
    return TextTable(["Value at risk", "Exceedance rate", *tests], rows)


def build_distribution_tables(scores: DistributionScores, model: str) -> list[TextTable]:
    """Return the score, coverage and value-at-risk tables; `model` titles the model's rows."""
    return [
        build_table(scores, model)
        for build_table in (build_score_summary_table, build_coverage_table, build_tail_table)
    ]


def build_distribution_step_table(scores: DistributionScores) -> TextTable:
    rows = [
        [
            str(step.step),
            format_number(step.crps),
            format_number(step.har_crps),
            format_number(step.garch_crps),
            format_percent(step.coverage["0.9"], 1),
        ]
        for step in scores.steps
    ]
    return TextTable(["Step", "CRPS", "HAR CRPS", "GARCH-t CRPS", "90% interval coverage"], rows)


def build_fan_chart(
    times: Int64Array, quantiles: Mapping[str, Floats], actual: Floats, y_title: str
) -> Chart:
    """Chart the most recent `quantiles`, in ascending order of level, with the `actual` values."""
    recent_rows = slice(-_FAN_BAR_COUNT, None)
    x, levels = times[recent_rows].tolist(), list(quantiles)
    levels = levels[:4] + levels[4:][-4:]
    data: list[dict[str, Any]] = []
    for low, high, color in zip(
        levels[: len(levels) // 2], reversed(levels), _FAN_COLORS, strict=False
    ):
        edge = {"x": x, "mode": "lines", "line": {"width": 0}, "legendgroup": low}
        name = f"{100 * float(low):g}–{100 * float(high):g}%"
        data.append(
            edge
            | {"y": round_values(quantiles[low][recent_rows]), "showlegend": False, "name": name}
        )
        band = {"fill": "tonexty", "fillcolor": color, "name": name}
        data.append(edge | band | {"y": round_values(quantiles[high][recent_rows])})
    marker_style = {"mode": "markers", "marker": {"size": 3, "color": REFERENCE_COLOR}}
    data.append(
        build_line_trace(
            "actual", x, round_values(actual[recent_rows]), REFERENCE_COLOR, **marker_style
        )
    )
    return Chart(
        "Fan chart",
        f"The forecast quantiles and actual values over the last {len(x):,} bars. The intervals "
        "should widen before large returns, and not only after them.",
        data,
        build_axes("UTC", y_title, type="date"),
    )


def build_distribution_charts(scores: DistributionScores, test: Forecasts) -> list[Chart]:
    """Return the fan, cumulative CRPS and calibration charts of the `test` forecasts."""
    release_mapped_pages()
    symbol, _, series = test.members[0]
    recent_rows = slice(-_FAN_BAR_COUNT, None)
    horizon, last = test.actual.shape[1], series.last[recent_rows]
    is_relative = test.changes == "relative"

    def convert_to_returns(levels: Floats) -> Floats:
        return 100 * (levels / last - 1) if is_relative else levels - last

    quantiles = {
        level: convert_to_returns(values[:, recent_rows, -1].mean(axis=0))
        for level, values in series.quantiles.items()
    }
    y_title = "Return, %" if is_relative else "Change"
    if horizon > 1:
        y_title += f", at step {horizon}"
    model_crps, reduction_traces = (
        test.average_by_origin(test.distribution_scores["model"].crps.mean(axis=(0, 2))),
        [],
    )
    benchmarks = [name for name in BENCHMARK_TITLES if name in test.distribution_scores]
    for name, color in zip(benchmarks, (MODEL_COLOR, ACCENT_COLOR, REFERENCE_COLOR), strict=False):
        baseline_crps = test.average_by_origin(
            test.distribution_scores[name].crps.mean(axis=(0, 2))
        )
        reduction = 100 * np.cumsum(baseline_crps - model_crps) / baseline_crps.sum()
        reduction_traces.append(
            build_time_trace(
                f"against {_BASELINE_TITLES[name]}", np.unique(test.origins), reduction, color
            )
        )
    bin_count = len(scores.pit)
    bin_centers = ((np.arange(bin_count) + 0.5) / bin_count).tolist()
    densities = [
        [bin_count * fraction for fraction in summary.pit]
        for summary in (scores, scores.baselines["garch"])
    ]
    return [
        build_fan_chart(
            series.times[recent_rows, -1],
            quantiles,
            convert_to_returns(series.actual[recent_rows, -1]),
            f"{escape(symbol)} {y_title}".strip(),
        ),
        Chart(
            "Cumulative CRPS against the volatility models",
            "A line rises while the model's distribution has the lower CRPS.",
            reduction_traces,
            build_axes("UTC", "CRPS reduction, % of the baseline's", type="date"),
        ),
        Chart(
            "Calibration",
            "Histogram of the probability integral transform (PIT). Flat at 1 is calibrated; "
            "a U means intervals that are too narrow, and a hump too wide.",
            [
                {"type": "bar", "name": "model", "x": bin_centers, "y": densities[0]}
                | {"marker": {"color": MODEL_COLOR}},
                build_line_trace("GARCH-t", bin_centers, densities[1], REFERENCE_COLOR),
                build_line_trace("calibrated", [0, 1], [1, 1], ACCENT_COLOR),
            ],
            build_axes("PIT", "Density"),
        ),
    ]

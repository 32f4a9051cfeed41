"""The comparison of selected runs."""

import json
from collections.abc import Sequence
from dataclasses import replace
from html import escape
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from nahas_core.application import (
    ACCENT_COLOR,
    MODEL_COLOR,
    UNDEFINED,
    Chart,
    NahasError,
    ResultStore,
    ScoredResult,
    TextTable,
    build_forecast_charts,
    build_loss_chart,
    flatten_config,
)
from nahas_dashboard.rendering import Format, Store, build_summary_frame, render_csv, render_page
from nahas_runs.api import find_runs
from nahas_study.api import build_report_values, compute_comparison

router = APIRouter()
_COLORS = (
    MODEL_COLOR,
    ACCENT_COLOR,
    "#9558d6",
    "#0e9aa7",
    "#d1428a",
    "#a88a00",
    "#7d8794",
    "#c93c3c",
)


def _find_differing_settings(results: Sequence[ScoredResult]) -> dict[str, list[str]]:
    """Return each run's value of the config keys in which `results` differ."""
    configs = [flatten_config(dict(result).get("config", {})) for result in results]

    def format_setting(config: dict[str, Any], key: str) -> str:
        value = config.get(key, UNDEFINED)
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    keys = dict.fromkeys(key for config in configs for key in config)
    settings = {key: [format_setting(config, key) for config in configs] for key in keys}
    return {key: values for key, values in settings.items() if len(set(values)) > 1}


def _build_overlay_charts(store: ResultStore, results: Sequence[ScoredResult]) -> list[Chart]:
    """Overlay the cumulative loss and the forecast charts of the runs' reports."""
    loss_traces, forecast_traces = [], []
    actual_traces: list[dict[str, Any]] = []
    for result, color in zip(results, _COLORS, strict=False):
        test = store.load_forecasts(result.run, "test")
        # Plotly interprets names as HTML.
        style = {"name": escape(result.run), "line": {"color": color, "width": 1.3}}
        loss_chart, level_chart = build_loss_chart(test), build_forecast_charts(test)[0]
        actual_trace, forecast_trace = level_chart.data
        loss_traces.append(loss_chart.data[0] | style)
        forecast_traces.append(forecast_trace | style)
        is_first = not actual_traces  # Runs on one series overlap, and share a legend entry.
        actual_traces.append(actual_trace | {"legendgroup": "actual", "showlegend": is_first})
    return [
        replace(loss_chart, title="Cumulative loss of each run", data=loss_traces),
        replace(level_chart, title="Forecasts", data=[*actual_traces, *forecast_traces]),
    ]


@router.get("/compare")
def compare_runs(
    request: Request,
    store: Store,
    run: Annotated[list[str] | None, Query()] = None,
    output: Format = "html",
) -> Response:
    names = list(dict.fromkeys(run or ()))
    if not 2 <= len(names) <= len(_COLORS):
        raise NahasError(f"Select 2 to {len(_COLORS)} runs to compare; got {len(names)}.")
    results = [store.load_result(name) for name in names]
    summaries = [row for result in results for row in find_runs(store, [f"run={result.run}"])]
    settings = _find_differing_settings(results)
    if output == "csv":
        return render_csv(build_summary_frame(summaries).assign(**settings), "comparison")
    rows = [[key, *values] for key, values in settings.items()]
    header = ["Key", *(result.run for result in results)]
    return render_page(
        request,
        "run_comparison.html",
        "runs",
        f"Comparison of {len(results)} runs",
        runs=summaries,
        settings_table=TextTable(header, rows, len(header)),
        overlay_charts=_build_overlay_charts(store, results),
        **build_report_values(*compute_comparison(store, [result.run for result in results])),
    )

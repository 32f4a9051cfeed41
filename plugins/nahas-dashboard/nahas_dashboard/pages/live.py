"""The list of live streams, and the page of one stream."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response

from nahas_core.application import (
    MODEL_COLOR,
    REFERENCE_COLOR,
    Chart,
    NotFoundError,
    build_fan_chart,
    build_forecast_table,
    build_time_trace,
)
from nahas_dashboard.rendering import Format, Store, build_summary_frame, render_csv, render_page
from nahas_live import api as live_api

router = APIRouter()
_FAN_ORIGIN_COUNT = 72
_MAX_SCORED_FORECASTS = 5000


@router.get("/live")
def list_streams(request: Request, store: Store, output: Format = "html") -> Response:
    statuses = live_api.load_statuses(store)
    if output == "csv":
        excluded_fields: dict[str, Any] = {"latest": True, "alarm": True}
        rows = (status.model_dump(exclude=excluded_fields) for status in statuses)
        return render_csv(build_summary_frame(rows), "live")
    return render_page(
        request,
        "stream_list.html",
        "live",
        "Live",
        statuses=statuses,
        live=live_api,
        has_csv=bool(statuses),
        is_refreshed=True,
    )


def _build_forecast_fan(records: Sequence[live_api.ForecastRecord]) -> Chart:
    """Chart the one-step `records`, followed by every step from the latest origin."""
    first_steps = [record for record in records if record.step == 1]
    latest_origin = records[-1].origin
    forecasts = [record for record in records if record.step == 1 or record.origin == latest_origin]
    times = np.array([record.time for record in forecasts])
    points = np.array([record.forecast for record in forecasts])
    quantiles = {
        level: np.array([record.quantiles[level] for record in forecasts])
        for level in forecasts[-1].quantiles
        if all(level in record.quantiles for record in forecasts)
    }
    fan = build_fan_chart(times, quantiles, points, "Level")
    origins = np.array([record.origin for record in first_steps])
    prices = np.array([record.last for record in first_steps])
    markers = {"mode": "lines+markers", "marker": {"size": 4}}
    traces = [
        *({**band, "mode": "lines"} for band in fan.data[:-1]),
        build_time_trace("forecast", times, points, MODEL_COLOR) | markers,
        build_time_trace("actual", origins, prices, REFERENCE_COLOR) | markers,
    ]
    origin_line = {"type": "line", "x0": latest_origin, "x1": latest_origin, "y0": 0, "y1": 1}
    origin_line |= {"yref": "paper", "line": {"dash": "dot", "width": 1, "color": REFERENCE_COLOR}}
    caption = "One-step forecasts up to the dotted line, and the latest forecast after it."
    return Chart("Forecast", caption, traces, fan.layout | {"shapes": [origin_line]})


@router.get("/live/{label}")
def show_stream(request: Request, store: Store, label: str, output: Format = "html") -> Response:
    stream = live_api.find_stream(store, label)
    if output == "csv":
        rows = [(stream, record) for record in stream.list_records()]
        return render_csv(live_api.build_records_frame(rows), label)
    statuses = live_api.load_statuses(store, stream.name)
    if not (status := next((status for status in statuses if status.stream == label), None)):
        raise NotFoundError(f"{label} has no forecast of a stored run. Run `nahas live` on it.")
    horizon = len(status.latest)
    records = stream.list_records(limit=_FAN_ORIGIN_COUNT * horizon)
    charts = [_build_forecast_fan(records)]
    if scored_records := stream.list_scored_forecasts(status.run, _MAX_SCORED_FORECASTS):
        charts += live_api.build_live_charts(store.load_trained_run(status.run), scored_records)
    return render_page(
        request,
        "stream_detail.html",
        "live",
        " · ".join(filter(None, [status.name, status.symbol])),
        status=status,
        live=live_api,
        charts=charts,
        text_tables=[build_forecast_table(status.latest), live_api.build_coverage_table(status)],
        is_refreshed=True,
    )

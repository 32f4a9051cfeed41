"""The Prometheus endpoint."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from nahas_dashboard.rendering import Store
from nahas_live.api import load_statuses
from nahas_study.api import find_studies

router = APIRouter()
_MAX_STUDIES = 20
_STREAM_LABELS = "stream", "name", "symbol"
_STREAM_GAUGES = {
    "age_seconds": "The time since the last bar closed.",
    "stale": "1 if the next bar is overdue.",
    "scored_forecasts": "The number of forecasts in the score.",
    "return_r2": "The return R² of the scored forecasts.",
}
_ALARM_GAUGES = {"alarm": "1 if the alarm is raised.", "alarm_evidence": "The alarm's e-value."}


@router.get("/metrics")
def get_metrics(store: Store) -> Response:
    registry = CollectorRegistry()
    Gauge("nahas_runs", "The number of stored runs.", registry=registry).set(store.count_runs())
    jobs = Gauge("nahas_study_jobs", "The jobs of a study.", ("study", "state"), registry=registry)
    for study in find_studies(store, _MAX_STUDIES):
        for state, job_count in study.jobs.items():
            jobs.labels(study.study, state).set(job_count)
    stream_gauges = [
        Gauge(f"nahas_live_{name}", text, _STREAM_LABELS, registry=registry)
        for name, text in _STREAM_GAUGES.items()
    ]
    raised_gauge, evidence_gauge = (
        Gauge(f"nahas_live_{name}", text, (*_STREAM_LABELS, "alarm"), registry=registry)
        for name, text in _ALARM_GAUGES.items()
    )
    for status in load_statuses(store):
        if status.retired:
            continue
        labels = status.stream, status.name, status.symbol or ""
        values = status.age_seconds, status.stale, status.score.n, status.score.return_r2
        for gauge, value in zip(stream_gauges, values, strict=True):
            if value is not None:
                gauge.labels(*labels).set(value)
        for name, alarm in status.alarms.items():
            raised_gauge.labels(*labels, name).set(alarm.raised)
            evidence_gauge.labels(*labels, name).set(alarm.evidence)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

"""The JSON API. Each response has the fields of the corresponding command's `--json`."""

from typing import Annotated

from fastapi import APIRouter, Query

from nahas_core.application import SeriesSummary, list_series
from nahas_dashboard.rendering import Store
from nahas_live.api import StreamStatus, load_statuses
from nahas_runs.api import RunSummary, find_runs
from nahas_study.api import StudySummary, StudyView, find_studies

router = APIRouter(prefix="/api")
Limit = Annotated[int, Query(ge=1, le=10_000)]
Offset = Annotated[int, Query(ge=0, le=10**9)]


@router.get("/runs")
def list_runs(
    store: Store,
    where: Annotated[list[str] | None, Query()] = None,
    sort: str = "-created",
    search: str = "",
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[RunSummary]:
    return find_runs(store, where or (), sort, limit, offset, search)


@router.get("/runs/{name}")
def get_run(store: Store, name: str) -> dict[str, object]:
    return store.load_result(name).model_dump(mode="json", exclude={"report"})


@router.get("/studies")
def list_studies(store: Store, limit: Limit = 100, offset: Offset = 0) -> list[StudySummary]:
    return find_studies(store, limit, offset)


@router.get("/studies/{name}")
def get_study(store: Store, name: str) -> dict[str, object]:
    return StudyView().load_result(store, name).model_dump(mode="json", exclude={"report"})


@router.get("/live")
def list_streams(store: Store) -> list[StreamStatus]:
    return load_statuses(store)


@router.get("/data")
def list_stored_series(store: Store) -> list[SeriesSummary]:
    return list_series(store.database)

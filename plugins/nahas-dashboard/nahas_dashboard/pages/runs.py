"""The list of runs, and the page of one run."""

from typing import Annotated, Any, cast

from fastapi import APIRouter, Query, Request, Response

from nahas_core.application import NahasError, RunView, get_view
from nahas_dashboard.rendering import (
    PAGE_SIZE,
    Format,
    PageNumber,
    Store,
    build_summary_frame,
    render_csv,
    render_page,
)
from nahas_runs.api import find_runs

router = APIRouter()


@router.get("/")
@router.get("/runs")
def list_runs(
    request: Request,
    store: Store,
    search: str = "",
    label: str = "",
    where: Annotated[list[str] | None, Query()] = None,
    sort: str = "-created",
    page: PageNumber = 1,
    output: Format = "html",
) -> Response:
    where, search = [condition for condition in where or () if condition.strip()], search.strip()
    conditions = [*where, f"label={label}"] if label else where
    if output == "csv":
        summaries = find_runs(store, conditions, sort, search=search)
        return render_csv(build_summary_frame(summaries), "runs")
    error_message = ""
    try:
        offset = PAGE_SIZE * (page - 1)
        summaries = find_runs(store, conditions, sort, PAGE_SIZE + 1, offset, search)
    except NahasError as error:
        if type(error) is not NahasError:
            raise
        summaries, error_message = [], str(error)  # Shown beside the form, which keeps its input.
    return render_page(
        request,
        "run_list.html",
        "runs",
        "Runs",
        runs=summaries[:PAGE_SIZE],
        has_next_page=len(summaries) > PAGE_SIZE,
        has_csv=bool(summaries),
        error_message=error_message,
        search=search,
        label=label,
        where=where,
        sort=sort,
        page=page,
    )


@router.get("/runs/{name}")
def show_run(request: Request, store: Store, name: str, output: Format = "html") -> Response:
    result = store.load_result(name)
    view = cast("RunView[Any]", get_view(result.kind))
    if output == "csv":
        return render_csv(view.build_frame(store, result), result.run)
    values = view.build_report_values(result, store.load_forecasts(result.run, "test"))
    return render_page(request, "run_detail.html", "runs", result.run, **values)

"""The list of studies, and the page of one study."""

from fastapi import APIRouter, Request, Response

from nahas_core.application import ResultStore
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
from nahas_study.api import StudyResult, StudyView, build_report_values, find_studies

router = APIRouter()


@router.get("/studies")
def list_studies(
    request: Request, store: Store, page: PageNumber = 1, output: Format = "html"
) -> Response:
    if output == "csv":
        return render_csv(build_summary_frame(find_studies(store)), "studies")
    studies = find_studies(store, PAGE_SIZE + 1, PAGE_SIZE * (page - 1))
    return render_page(
        request,
        "study_list.html",
        "studies",
        "Studies",
        studies=studies[:PAGE_SIZE],
        page=page,
        has_next_page=len(studies) > PAGE_SIZE,
        has_csv=bool(studies),
        is_refreshed=True,
    )


def _list_jobs(store: ResultStore, study: StudyResult) -> dict[str, str]:
    """Return the configuration name of each finished job, or "" if it is not yet ranked."""
    jobs = {
        run_id: " ".join(filter(None, [row.comparison, row.name]))
        for row in study.leaderboard
        for run_id in row.runs
    }
    trained_runs = find_runs(store, [f"study={study.study}"], "created")
    return jobs | {run.run: "" for run in trained_runs if run.run not in jobs}


@router.get("/studies/{name}")
def show_study(
    request: Request, store: Store, name: str, page: PageNumber = 1, output: Format = "html"
) -> Response:
    study = StudyView().load_result(store, name)
    if output == "csv":
        return render_csv(StudyView().build_frame(store, study), study.study)
    jobs, counts = list(_list_jobs(store, study).items()), study.jobs
    return render_page(
        request,
        "study_detail.html",
        "studies",
        study.study,
        jobs=jobs[PAGE_SIZE * (page - 1) : PAGE_SIZE * page],
        # The stored counts lag behind the jobs, since a study updates them only periodically.
        finished_count=max(counts.done + counts.reused, len(jobs)),
        job_count=sum(dict(counts).values()),
        page=page,
        has_next_page=len(jobs) > PAGE_SIZE * page,
        has_csv=bool(study.leaderboard) and not counts.pending,
        is_refreshed=bool(counts.pending),
        **build_report_values(study.study, study, [None] * len(study.comparisons)),
    )

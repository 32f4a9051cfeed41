"""Storage of the latest result of each study. Its jobs are stored as ordinary runs."""

import json
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from nahas_core.application import (
    FORMAT_VERSION,
    RunStore,
    find_result,
    format_wall_time,
    get_current_time,
    schema,
)

_TABLE = schema.studies


@dataclass(frozen=True)
class StudySummary:
    study: str
    updated: str
    axes: list[str]
    jobs: dict[str, int]
    labels: list[str | None]
    """The verdict label of each comparison's selected pipeline."""


def save_study(store: RunStore, study_id: str, result: dict[str, Any]) -> None:
    """Insert or replace the JSON-serializable `result` of `study_id`."""
    row = {
        "updated": get_current_time(),
        "format": FORMAT_VERSION,
        "result": json.dumps(result, allow_nan=False),
    }

    def upsert_row(connection: sa.Connection) -> None:
        if not connection.execute(_TABLE.update().where(_TABLE.c.id == study_id), row).rowcount:
            connection.execute(_TABLE.insert(), {"id": study_id, **row})

    store.database.write(upsert_row)


def load_study_document(store: RunStore, name: str) -> dict[str, Any]:
    """Return the stored result of the study that `name` identifies."""
    return find_result(
        store.database, _TABLE.c.updated, name, noun="study", list_command="nahas studies"
    )


def list_study_runs(document: dict[str, Any]) -> list[str]:
    """Return the ids of the runs in the leaderboards of the stored study `document`."""
    rows = (row for comparison in document["comparisons"] for row in comparison["leaderboard"])
    return [run_id for row in rows for run_id in row["runs"]]


def studies(limit: int | None = None) -> list[StudySummary]:
    """Return up to `limit` stored studies, newest first."""
    return find_studies(RunStore(), limit)


def find_studies(store: RunStore, limit: int | None = None, offset: int = 0) -> list[StudySummary]:
    """Return up to `limit` studies of `store` after the newest `offset`."""
    query = sa.select(_TABLE.c.updated, _TABLE.c.result).order_by(_TABLE.c.updated.desc())
    rows = store.database.read(query.limit(limit).offset(offset))
    return [_summarize_study(json.loads(row.result), row.updated) for row in rows]


def _summarize_study(document: dict[str, Any], update_time: int) -> StudySummary:
    design = document["config"]["study"]
    is_complete = not document["jobs"]["pending"]
    evaluations = [
        comparison["evaluation"] if is_complete else None for comparison in document["comparisons"]
    ]
    return StudySummary(
        study=document["study"],
        updated=format_wall_time(update_time),
        axes=[*design["grid"], *design["search"]],
        jobs=document["jobs"],
        labels=[evaluation and evaluation["verdict"]["label"] for evaluation in evaluations],
    )

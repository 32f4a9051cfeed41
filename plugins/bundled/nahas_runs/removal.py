"""`rm`: deletes runs and studies.

One transaction deletes the rows and records what was tested. The directories go afterwards, so a
kill leaves every listed run whole, and the next `rm` deletes what remains.
"""

import json
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import batched
from typing import Any, cast

import numpy as np
import sqlalchemy as sa
from safetensors import SafetensorError

from nahas_core.application import (
    NahasError,
    Record,
    ResultReference,
    ResultStore,
    RunStore,
    ScoredSpan,
    delete_run_rows,
    get_result_id,
    schema,
)
from nahas_core.plugin import Bundle, write_atomically
from nahas_live.api import load_statuses
from nahas_runs.alias_events import list_rollback_runs, load_alias_histories
from nahas_study.api import STUDY_ID_PREFIX, list_study_runs, load_study_document

_QUERY_BATCH_SIZE = 500


class RemovalResult(Record):
    runs: list[str]
    studies: list[str]
    kept: dict[str, str]
    """The cause, by id, for each job of a removed study that is still needed."""


def rm(targets: ResultReference | Sequence[ResultReference]) -> RemovalResult:
    """Delete runs, and studies with their jobs. Deleted runs still count in `earlier_runs`.

    Nothing is deleted if a name, a child, a study or a live stream needs a run in `targets`.
    """
    store = ResultStore()
    _delete_directories(store)
    named_ids, study_ids = set(), set()
    is_single = isinstance(targets, str | Record) or not isinstance(targets, Iterable)
    for target in map(get_result_id, cast(Any, [targets] if is_single else targets)):
        if target.startswith(STUDY_ID_PREFIX):
            study_ids.add(load_study_document(store, target)["study"])
        else:
            named_ids.add(store.load_document(target)["run"])
    study_runs = _load_study_runs(store)
    candidate_ids = named_ids.union(*(study_runs[study_id] for study_id in study_ids))
    remaining_studies = {key: ids for key, ids in study_runs.items() if key not in study_ids}
    causes = _find_needed_runs(store, candidate_ids, remaining_studies)
    if needed_ids := sorted(named_ids & causes.keys()):
        raise NahasError(f"{needed_ids[0]} {causes[needed_ids[0]]} Nothing was deleted.")
    spans = _load_spans(store, sorted(candidate_ids - causes.keys()))
    for run_id, span in spans.items():
        _write_tombstone(store, run_id, span)

    def delete_rows(connection: sa.Connection) -> None:
        connection.execute(schema.studies.delete().where(schema.studies.c.id.in_(study_ids)))
        for batch in batched(spans, _QUERY_BATCH_SIZE):
            delete_run_rows(connection, list(batch))
        _insert_tombstones(connection, spans)

    store.database.write(delete_rows)
    _delete_directories(store)
    for study_id in study_ids:
        store.get_report_path(study_id).unlink(missing_ok=True)
    return RemovalResult(runs=list(spans), studies=sorted(study_ids), kept=causes)


def _load_field(store: RunStore, name: str) -> dict[str, str]:
    """Return the text of the field `name`, by run id."""
    fields = schema.run_fields.c
    return dict(store.database.read(sa.select(fields.run, fields.text).where(fields.name == name)))


def _load_study_runs(store: RunStore) -> dict[str, set[str]]:
    """Return the ids of the runs that each stored study trained or reused."""
    rows = store.database.read(sa.select(*schema.studies.c["id", "result"]))
    study_runs = {row.id: set(list_study_runs(json.loads(row.result))) for row in rows}
    for run_id, study_id in _load_field(store, "study").items():
        study_runs.get(study_id, set()).add(run_id)
    return study_runs


def _find_needed_runs(
    store: ResultStore, run_ids: set[str], study_runs: dict[str, set[str]]
) -> dict[str, str]:
    """Return why each of `run_ids` that cannot be deleted is needed, and the remedy."""
    causes: dict[str, str] = {}
    for study_id, job_ids in study_runs.items():
        causes |= dict.fromkeys(job_ids, f"is a job of {study_id}. Remove that study instead.")
    for status in load_statuses(store):
        if not status.retired:
            causes[status.run] = (
                f"is used by a live stream. Run `nahas status --retire {status.stream}` first."
            )
    for name, events in load_alias_histories(store.database).items():
        cause = f"is needed by the name {name}, as its run or for a rollback."
        causes |= dict.fromkeys(list_rollback_runs(events), cause)
    parents = _load_field(store, "parent")
    child_ids = [run_id for run_id in parents if run_id not in run_ids or run_id in causes]
    while child_ids:  # A run that stays keeps all its ancestors.
        child_id = child_ids.pop()
        if (parent_id := parents.get(child_id)) and parent_id not in causes:
            causes[parent_id] = f"is the parent of {child_id}. Remove that run too."
            child_ids.append(parent_id)
    return {run_id: causes[run_id] for run_id in sorted(run_ids & causes.keys())}


def _load_spans(store: RunStore, run_ids: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Return the `ScoredSpan` fields of those of `run_ids` that are stored."""
    columns = schema.runs.c
    spans: dict[str, dict[str, Any]] = {}
    for batch in batched(run_ids, _QUERY_BATCH_SIZE):
        query = sa.select(columns.id, *columns[ScoredSpan._fields]).where(columns.id.in_(batch))
        spans |= {row.id: ScoredSpan(*row[1:])._asdict() for row in store.database.read(query)}
    return spans


def _write_tombstone(store: ResultStore, run_id: str, span: dict[str, Any]) -> None:
    """Keep the distinct test bars of a run, unless its directory is on another machine."""
    if not store.get_run_directory(run_id).exists():
        return
    bars = np.empty(0, complex)
    with suppress(NahasError):  # A damaged run can be deleted too.
        test = store.load_forecasts(run_id, "test")
        bars = np.unique(test.times + 1j * test.actual)
    arrays = {"times": bars.real.astype(np.int64), "actual": bars.imag.copy()}
    write_atomically(store.get_tombstone_path(run_id), Bundle(arrays, span).to_bytes())


def _insert_tombstones(connection: sa.Connection, spans: dict[str, dict[str, Any]]) -> None:
    existing_ids = set(connection.scalars(sa.select(schema.deleted_runs.c.id)))
    if rows := [{"id": key, **span} for key, span in spans.items() if key not in existing_ids]:
        connection.execute(schema.deleted_runs.insert(), rows)


def restore_tombstones(store: RunStore) -> None:
    """Add the missing rows of deleted runs to the database, from their tombstone files."""
    spans = {}
    for path in store.home.glob("deleted/*.safetensors"):
        with suppress(SafetensorError, TypeError):
            if not store.is_finished(path.stem):
                spans[path.stem] = ScoredSpan(**Bundle.from_bytes(path.read_bytes()).info)._asdict()
    if spans:
        store.database.write(lambda connection: _insert_tombstones(connection, spans))


def _delete_directories(store: RunStore) -> None:
    """Delete the directories of the runs whose rows are deleted."""
    store.recover_runs()  # A deleted job that was trained again has no tombstone row after this.
    deleted_ids = {row.id for row in store.database.read(sa.select(schema.deleted_runs.c.id))}
    trash_directory = store.home / "deleted" / "trash"
    shutil.rmtree(trash_directory, ignore_errors=True)
    for directory in store.home.glob("runs/*"):
        # Without a tombstone file, another user of a shared database deleted the row.
        if directory.name in deleted_ids and store.get_tombstone_path(directory.name).exists():
            trash_directory.mkdir(parents=True, exist_ok=True)
            directory.rename(trash_directory / directory.name)  # runs/ never has a partial run.
    shutil.rmtree(trash_directory, ignore_errors=True)

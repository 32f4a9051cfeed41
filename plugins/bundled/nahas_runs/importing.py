"""`import` and `runs --reindex`."""

from os import PathLike
from pathlib import Path

from nahas_core.application import (
    RECORD_FILENAME,
    DamagedRunError,
    NahasError,
    NotFoundError,
    Record,
    RunStore,
    read_run_directory,
)
from nahas_runs.removal import restore_tombstones


class IndexResult(Record):
    added: list[str]
    unchanged: int
    """The number of runs that the store already listed."""
    skipped: dict[str, str]
    """The cause, by the name of each directory that is not a usable run."""


def reindex() -> IndexResult:
    """Add a database row for every intact run directory of the store that has none."""
    store, run_ids, skipped = RunStore(), [], {}
    for directory in sorted(store.home.glob("runs/*/")):
        try:
            record, _ = read_run_directory(directory)
            if record["id"] != directory.name:
                raise DamagedRunError(f"{directory} holds {record['id']}. Rename it to that.")
            run_ids.append(directory.name)
        except NahasError as error:
            skipped[directory.name] = str(error)
    added_ids = store.index_runs(run_ids)
    restore_tombstones(store)
    return IndexResult(added=added_ids, unchanged=len(run_ids) - len(added_ids), skipped=skipped)


def import_runs(directory: str | PathLike[str]) -> IndexResult:
    """Copy a run directory, a directory of runs, or every run of a home directory into the store.

    Only the verified result and arrays are copied; `show` renders the report again.
    """
    root, store = Path(directory).expanduser(), RunStore()
    patterns = RECORD_FILENAME, f"*/{RECORD_FILENAME}", f"runs/*/{RECORD_FILENAME}"
    directories = [path.parent for pattern in patterns for path in sorted(root.glob(pattern))]
    if not directories:
        raise NotFoundError(f"{root} holds no run. Pass a directory that has {RECORD_FILENAME}.")
    store.check_ready()
    added_ids, skipped = [], {}
    for run_directory in directories:
        try:
            record, files = read_run_directory(run_directory)
        except NahasError as error:
            if len(directories) == 1:
                raise type(error)(f"{error} Nothing was imported.") from None
            skipped[run_directory.name] = str(error)
            continue
        if store.is_finished(record["id"]):
            added_ids += store.index_runs([record["id"]])
        else:
            store.add_record(record, files)
            added_ids.append(record["id"])
    unchanged_count = len(directories) - len(added_ids) - len(skipped)
    return IndexResult(added=added_ids, unchanged=unchanged_count, skipped=skipped)

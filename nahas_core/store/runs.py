"""Stored runs: one directory and one database row each, written atomically."""

import contextlib
import hashlib
import json
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import sqlalchemy as sa

from nahas_core.config.atomic_write import write_atomically
from nahas_core.config.paths import get_home_directory
from nahas_core.contracts.clock import get_current_time
from nahas_core.contracts.commands import ResultReference, get_result_id
from nahas_core.contracts.errors import NahasError, NotFoundError
from nahas_core.store.database import Database, DatabaseError
from nahas_core.store.formats import FORMAT_VERSION, find_result
from nahas_core.store.run_fields import delete_run_rows, index_run
from nahas_core.store.schema import deleted_runs, names, runs

if TYPE_CHECKING:  # `runs` must not import NumPy.
    from nahas_core.contracts.bundle import Bundle

_logger = logging.getLogger("nahas")
RECORD_FILENAME = "run.json"
_MIN_FREE_BYTES = 16 << 20
_STAGING_TIMEOUT_SECONDS = 3600
_QUERY_BATCH_SIZE = 500

FileContent: TypeAlias = "bytes | Bundle"


def _iterate_chunks(content: FileContent) -> Iterable[bytes | memoryview]:
    return [content] if isinstance(content, bytes) else content.iterate_chunks()


def _compute_sha256(content: FileContent) -> str:
    digest = hashlib.sha256()
    for chunk in _iterate_chunks(content):
        digest.update(chunk)
    return digest.hexdigest()


class ScoredSpan(NamedTuple):
    """The first and last test bar of a run. The field names are database columns."""

    first_time: int
    first_actual: float
    last_time: int
    last_actual: float


class RunStore:
    """The runs of one home directory and database, as JSON documents and files.

    Args:
        home: The home directory. Defaults to NAHAS_HOME.
        url: The database. Defaults to NAHAS_DATABASE_URL, then to SQLite in `home`.
        read_only: Never modify the database or the home directory.
    """

    def __init__(
        self, home: Path | None = None, url: sa.URL | None = None, *, read_only: bool = False
    ) -> None:
        self.home = home or get_home_directory()
        self.database = Database(self.home, url, read_only=read_only)
        self._has_logged_outage = False
        self._staging_directory = self.home / "saving"
        # A marker file here names a run directory whose row this database may still lack.
        owner = "own" if self.database.file == self.home / "nahas.db" else self.database.name
        owner_digest = hashlib.sha256(owner.encode()).hexdigest()[:12]
        self._marker_directory = self.home / "pending" / owner_digest

    def get_run_directory(self, run_id: str) -> Path:
        return self.home / "runs" / run_id

    def get_tombstone_path(self, run_id: str) -> Path:
        """Return the file that has the test `times` and `actual` values of a deleted run."""
        return self.home / "deleted" / f"{run_id}.safetensors"

    def get_report_path(self, name: str) -> Path:
        """Return the path of the HTML report `name`, which belongs to no single run."""
        return self.home / "reports" / f"{name}.html"

    def write_report(self, name: str, html: str) -> str:
        """Write `html` as the report `name`, and return its path."""
        path = self.get_report_path(name)
        write_atomically(path, html.encode())
        return str(path)

    def resolve_alias(self, name: ResultReference) -> str | None:
        """Return the id of the run that the alias `name` refers to, or None if it is undefined."""
        query = sa.select(names.c.run).where(names.c.name == get_result_id(name))
        rows = self.database.read(query.order_by(names.c.serial.desc()).limit(1))
        return next((row.run for row in rows), None)

    def check_ready(self) -> None:
        """Raise, without modifying anything, if a run could not be saved."""
        ancestor = next(path for path in (self.home, *self.home.parents) if path.exists())
        if not ancestor.is_dir() or not os.access(ancestor, os.W_OK):
            raise NahasError(f"{ancestor} is not a writable directory. Point NAHAS_HOME at one.")
        if (free_bytes := shutil.disk_usage(ancestor).free) < _MIN_FREE_BYTES:
            raise NahasError(
                f"The disk of {self.home} is full ({free_bytes >> 20} MB free). "
                "Free some space, or point NAHAS_HOME at another disk."
            )
        self.database.read(sa.select(runs.c.id).limit(1))

    def add_run(
        self,
        run_id: str,
        span: ScoredSpan,
        summary: dict[str, Any],
        result: dict[str, Any],
        files: Mapping[str, FileContent],
    ) -> None:
        """Write a run's directory, then its row. During a database outage the row is deferred."""
        record = {
            "id": run_id,
            "created": get_current_time(),
            "format": FORMAT_VERSION,
            **span._asdict(),
            "summary": summary,
            "result": result,
            "sha256": {
                filename: _compute_sha256(content)
                for filename, content in files.items()
                if filename.endswith(".safetensors")
            },
        }
        self.add_record(record, files)

    def add_record(self, record: Mapping[str, Any], files: Mapping[str, FileContent]) -> None:
        """Store a run from `record`, the content of its run.json, and its other `files`."""
        if self.database.read_only:
            raise NahasError(f"The store {self.home} is open read-only, so it cannot save a run.")
        run_id = record["id"]
        record_bytes = json.dumps(record, allow_nan=False).encode()
        try:
            self._write_directory(run_id, {**files, RECORD_FILENAME: record_bytes})
        except OSError as error:
            raise NahasError(
                f"The run could not be saved in {self.home}: {error.strerror}. "
                "Free some space, or point NAHAS_HOME at another disk."
            ) from None
        with self.tolerate_outage():
            self._insert_row(run_id)

    @contextlib.contextmanager
    def tolerate_outage(self) -> Iterator[None]:
        """Suppress `DatabaseError` around a write that can be deferred, and log the first one."""
        try:
            yield
        except DatabaseError as error:
            if not self._has_logged_outage:
                _logger.warning(
                    "%s Finished runs are safe in %s, and are indexed when it is available again.",
                    error,
                    self.home,
                )
            self._has_logged_outage = True

    def _write_directory(self, run_id: str, files: Mapping[str, FileContent]) -> None:
        run_directory = self.get_run_directory(run_id)
        for directory in (run_directory.parent, self._staging_directory, self._marker_directory):
            directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._staging_directory) as temporary_directory:
            staged_directory = Path(temporary_directory, run_id)
            staged_directory.mkdir()
            for filename, content in files.items():
                with (staged_directory / filename).open("wb") as file:
                    file.writelines(_iterate_chunks(content))
                    file.flush()
                    os.fsync(file.fileno())
            (self._marker_directory / run_id).touch()
            try:
                staged_directory.rename(run_directory)
            except OSError:
                if not self.is_finished(run_id):  # Otherwise another process saved the same job.
                    raise

    def _insert_row(self, run_id: str) -> None:
        record = json.loads(self.read_file(run_id, RECORD_FILENAME))
        row = {column.name: record[column.name] for column in runs.c}
        row |= {key: json.dumps(row[key]) for key in ("summary", "result")}

        def insert_if_absent(connection: sa.Connection) -> None:
            if not connection.scalar(sa.select(runs.c.id).where(runs.c.id == run_id)):
                connection.execute(runs.insert(), row)
                connection.execute(deleted_runs.delete().where(deleted_runs.c.id == run_id))
                index_run(connection, row)

        self.database.write(insert_if_absent)
        (self._marker_directory / run_id).unlink(missing_ok=True)

    def recover_runs(self) -> None:
        """Insert the deferred rows, and delete the staging directories of killed processes."""
        if self.database.read_only:
            return
        for directory in self._staging_directory.glob("*"):
            with contextlib.suppress(OSError):
                if directory.stat().st_mtime < time.time() - _STAGING_TIMEOUT_SECONDS:
                    shutil.rmtree(directory)
        for marker in self._marker_directory.glob("*"):
            if self.get_run_directory(marker.name).exists():
                self._insert_row(marker.name)

    def count_runs(self) -> int:
        self.recover_runs()
        return sum(row[0] for row in self.database.read(sa.select(sa.func.count(runs.c.id))))

    def load_document(self, name: ResultReference) -> dict[str, Any]:
        """Return the result of the run that `name` identifies: an id, prefix, alias or `latest`."""
        self.recover_runs()
        return find_result(
            self.database,
            runs.c.created,
            self.resolve_alias(name) or name,
            noun="run",
            list_command="nahas runs",
        )

    def is_finished(self, run_id: str) -> bool:
        return (self.get_run_directory(run_id) / RECORD_FILENAME).exists()

    def quarantine_run(self, run_id: str) -> Path:
        """Move a run's directory to `damaged/` and delete its row. Return its new path."""
        (self.home / "damaged").mkdir(exist_ok=True)
        path = Path(tempfile.mkdtemp(prefix=f"{run_id}-", dir=self.home / "damaged"), run_id)
        # The row goes first: a directory without a row is repaired by `index_runs`.
        self.database.write(lambda connection: delete_run_rows(connection, [run_id]))
        return self.get_run_directory(run_id).rename(path)

    def index_runs(self, run_ids: Sequence[str]) -> list[str]:
        """Insert the missing rows of finished runs, and return the ids of those runs."""
        indexed_ids = []
        for start_index in range(0, len(run_ids), _QUERY_BATCH_SIZE):
            batch = run_ids[start_index : start_index + _QUERY_BATCH_SIZE]
            rows = self.database.read(sa.select(runs.c.id).where(runs.c.id.in_(batch)))
            for run_id in sorted(set(batch) - {row.id for row in rows}):
                self._insert_row(run_id)
                indexed_ids.append(run_id)
        return indexed_ids

    def find_overlapping_runs(
        self, start_time: int, end_time: int
    ) -> list[tuple[ScoredSpan, int, str]]:
        """Return each test span that overlaps the range (ms), its run count and one run id."""
        rows = []
        for columns in (runs.c, deleted_runs.c):
            span = [columns[name] for name in ScoredSpan._fields]
            overlaps = (columns.last_time >= start_time) & (columns.first_time <= end_time)
            query = sa.select(*span, sa.func.count(), sa.func.min(columns.id)).where(overlaps)
            rows += self.database.read(query.group_by(span[2], span[0], span[1], span[3]))
        return [(ScoredSpan(*row[:4]), row[4], row[5]) for row in rows]

    def read_file(self, run_id: str, filename: str) -> bytes:
        path = self.get_run_directory(run_id) / filename
        try:
            return path.read_bytes()
        except FileNotFoundError:
            raise NotFoundError(
                f"Run {run_id} is in the database, but {path} is missing. Point NAHAS_HOME at "
                "the directory that it was trained with, or copy the run here."
            ) from None

"""The supervisor of one Nahas worker process, which runs inside a Dask worker."""

import threading
import weakref
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import TypeAlias

from nahas_core import __version__
from nahas_core.plugin import (
    Bundle,
    ChildProcess,
    NahasError,
    WorkerExitCause,
    WorkerLostError,
    WorkerSpec,
)

ProgressUpdate: TypeAlias = tuple[str, int, int]

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class CallStatus:
    """The status of a call: pending until `reply` or `error` is set."""

    reply: bytes | None = None
    error: tuple[str, WorkerExitCause] | None = None
    progress: ProgressUpdate | None = None


@dataclass
class _Call:
    number: int
    future: Future[CallStatus] = field(default_factory=Future)
    progress: ProgressUpdate | None = None

    def run(self, child: ChildProcess, request: bytes, timeout: float | None) -> None:
        def record_progress(stage: str, completed: int, total: int) -> None:
            self.progress = stage, completed, total

        try:
            status = CallStatus(
                child.call(Bundle.from_bytes(request), timeout, record_progress).to_bytes()
            )
        except WorkerLostError as error:
            status = CallStatus(error=(str(error), error.cause))
        self.future.set_result(status)


class WorkerHost:
    """Stored as a task result. Dask releases it on client disconnect, which closes the child."""

    def __init__(self, spec: WorkerSpec, version: str) -> None:
        if version != __version__:
            raise NahasError(f"it has nahas-core {__version__}; expected {version}")
        self._child = ChildProcess(spec)
        self._call = _Call(0)
        weakref.finalize(self, self._child.close)

    def poll(self, number: int, request: bytes | None, timeout: float | None) -> CallStatus:
        """Start call `number` at most once (Dask may rerun a task), then wait for its status."""
        if request is not None and number != self._call.number:
            self._call = _Call(number)
            # The thread references only the child, so a long job does not keep this host alive.
            arguments = self._child, request, timeout
            threading.Thread(target=self._call.run, args=arguments, daemon=True).start()
        finished, _ = wait([self._call.future], _POLL_SECONDS)
        return self._call.future.result() if finished else CallStatus(progress=self._call.progress)

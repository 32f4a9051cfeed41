"""The coordinator side. Dask only transports bytes to and from Nahas's worker processes."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import distributed

from nahas_core import __version__
from nahas_core.plugin import Bundle, NahasError, Progress, WorkerLostError, WorkerSpec
from nahas_dask import DaskOptions
from nahas_dask.host import CallStatus, WorkerHost

_CONNECT_TIMEOUT_SECONDS = 15
# A task pinned to a disconnected worker would never finish.
_POLL_TIMEOUT_SECONDS = 120


class DaskEngine:
    def __init__(self, options: DaskOptions) -> None:
        self._address = options.address
        self._worker_counts: Counter[str] = Counter()
        self._lock = threading.Lock()
        try:
            self.client: Any = distributed.Client(
                options.address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise NahasError(
                f"Cannot connect to a Dask scheduler at {options.address} ({error}). "
                "Check study.address."
            ) from None
        try:
            self.client.wait_for_workers(1, timeout=_CONNECT_TIMEOUT_SECONDS)
        except TimeoutError:
            self.close()
            raise self._build_no_workers_error() from None

    def _build_no_workers_error(self) -> NahasError:
        return NahasError(f"The Dask cluster has no workers. Run `dask worker {self._address}`.")

    def get_thread_counts(self) -> dict[str, int]:
        """Return the thread count of each Dask worker, which is its number of job slots."""
        try:
            return dict(self.client.nthreads())
        except (OSError, RuntimeError):
            raise WorkerLostError(
                f"The Dask scheduler at {self._address} is unreachable."
            ) from None

    def get_slot_count(self) -> int:
        return sum(self.get_thread_counts().values())

    def list_gpus(self) -> None:
        """Return None: each Dask worker is assigned its GPU when it is started."""

    def start(self, spec: WorkerSpec) -> "DaskWorker":
        if not (thread_counts := self.get_thread_counts()):
            raise self._build_no_workers_error()
        with self._lock:
            address = min(
                thread_counts,
                key=lambda candidate: (
                    (self._worker_counts[candidate] + 1) / thread_counts[candidate]
                ),
            )
            self._worker_counts[address] += 1
        return DaskWorker(self, address, spec)

    def release(self, address: str) -> None:
        with self._lock:
            self._worker_counts[address] -= 1

    def close(self) -> None:
        self.client.close()


class DaskWorker:
    def __init__(self, engine: DaskEngine, address: str, spec: WorkerSpec) -> None:
        self._engine, self._address = engine, address
        self._call_count = 0
        self._hosts = [self._submit(WorkerHost, spec, __version__)]  # empty once closed

    def _submit(self, function: Callable[..., object], *arguments: object) -> Any:
        return self._engine.client.submit(function, *arguments, workers=[self._address], pure=False)

    def call(self, request: Bundle, timeout: float | None, progress: Progress) -> Bundle:
        self._call_count += 1
        status = self._poll(request.to_bytes(), timeout)
        while status.reply is None:
            if status.error is not None:
                raise WorkerLostError(*status.error)
            if status.progress:
                progress(*status.progress)
            status = self._poll(None, None)
        return Bundle.from_bytes(status.reply)

    def _poll(self, request: bytes | None, timeout: float | None) -> CallStatus:
        deadline = time.monotonic() + _POLL_TIMEOUT_SECONDS
        try:
            (host,) = self._hosts
            task = self._submit(WorkerHost.poll, host, self._call_count, request, timeout)
            while self._hosts and time.monotonic() < deadline:
                try:
                    status: CallStatus = task.result(timeout=2)
                    return status
                except TimeoutError:
                    if self._address not in self._engine.get_thread_counts():
                        break
        except (Exception, CancelledError) as error:
            raise WorkerLostError(
                f"The Dask worker {self._address} failed: {error!s:.300}. "
                "It needs the same nahas-core and nahas-dask as this machine."
            ) from None
        raise WorkerLostError(
            f"The Dask worker {self._address} disconnected or timed out.", "killed"
        )

    def close(self) -> None:
        try:
            host = self._hosts.pop()
        except IndexError:
            return
        self._engine.release(self._address)
        host.cancel()

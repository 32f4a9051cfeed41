"""The protocol of engines, which start workers and send them requests."""

from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.models import Progress

#: `killed`: by an external signal. `killed_idle`: the same, before a job had started.
WorkerExitCause: TypeAlias = Literal["crashed", "deadline", "killed", "killed_idle"]
MEMORY_HINT = "Lower train.batch_size or window.size, or use a smaller model."


class WorkerLostError(NahasError):
    """The worker process exited, or was terminated after a timeout."""

    def __init__(self, message: str, cause: WorkerExitCause = "crashed") -> None:
        super().__init__(message)
        self.cause = cause


@dataclass(frozen=True)
class WorkerSpec:
    """The interpreter and resources of a worker."""

    python: str | None = None
    """The interpreter; by default the one that the engine itself runs under."""
    threads: int = 1
    gpu: str | None = None
    """The value of CUDA_VISIBLE_DEVICES; None inherits it."""


class Worker(Protocol):
    def call(self, request: Bundle, timeout: float | None, progress: Progress) -> Bundle:
        """Return the reply to `request`, or raise `WorkerLostError` after `timeout` seconds."""

    def close(self) -> None:
        """Terminate the worker immediately. Thread-safe and idempotent."""


@dataclass(frozen=True)
class GpuDevice:
    id: str
    """The identifier for CUDA_VISIBLE_DEVICES."""
    name: str
    free_bytes: int


class Engine(Protocol):
    def get_slot_count(self) -> int:
        """Return the number of single-threaded workers that can run concurrently."""

    def list_gpus(self) -> list[GpuDevice] | None:
        """Return the GPUs to allocate to workers; None if the engine allocates them itself."""

    def start(self, spec: WorkerSpec) -> Worker: ...

    def close(self) -> None: ...

"""The inline engine: jobs run in the calling process, with no timeout and no isolation."""

from collections.abc import Sequence

from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.engines import WorkerSpec
from nahas_core.contracts.models import Progress
from nahas_core.contracts.options import Options
from nahas_core.contracts.registry import Registry
from nahas_core.workers.server import RequestHandler


class InlineEngine:
    def __init__(self, options: Options, plugins: Sequence[object] = ()) -> None:
        self._registry = Registry(plugins)

    def get_slot_count(self) -> int:
        return 1

    def list_gpus(self) -> None:
        return None

    def close(self) -> None:
        pass

    def start(self, spec: WorkerSpec) -> "InlineWorker":
        return InlineWorker(RequestHandler(self._registry, spec.threads))


class InlineWorker:
    def __init__(self, handler: RequestHandler) -> None:
        self._handler = handler

    def call(self, request: Bundle, timeout: float | None, progress: Progress) -> Bundle:
        return self._handler.handle_request(request, progress)

    def close(self) -> None:
        pass

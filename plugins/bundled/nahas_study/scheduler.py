"""Execution of tasks on reusable workers, with retries after worker failures."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

from nahas_core.application import OutOfMemoryError, StudySettings, WorkerClient, Workspace
from nahas_core.plugin import Engine, NahasError, PortablePlugin, WorkerLostError, WorkerSpec
from nahas_study.resources import ResourceAllocator, ResourceRequest, WorkerSlot

Key = TypeVar("Key")
Result = TypeVar("Result")

# Attempts per task. A worker can be killed for reasons unrelated to its task.
_MAX_ATTEMPTS = 4
# The fraction of an attempt that is charged if the worker is killed before the task starts.
_IDLE_KILL_COST = 1 / 16


@dataclass(frozen=True)
class ScheduledTask(Generic[Key, Result]):
    """A function to call with a worker's client. `key` identifies its result."""

    key: Key
    function: Callable[[WorkerClient], Result]
    request: ResourceRequest
    attempt: float = 1


class Scheduler:
    """Runs tasks on workers of `engine`; `start_timeout` is in seconds."""

    def __init__(
        self,
        engine: Engine,
        allocator: ResourceAllocator,
        start_timeout: float,
        models: Sequence[PortablePlugin] = (),
    ) -> None:
        self.allocator, self._models = allocator, models
        self.engine, self._start_timeout = engine, start_timeout
        self._clients: dict[WorkerSlot, WorkerClient] = {}
        self._threads = ThreadPoolExecutor(allocator.workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop all workers and cancel the pending tasks."""
        for slot in list(self._clients):
            self._close_worker(slot)
        self._threads.shutdown(cancel_futures=True)

    def run_tasks(
        self, tasks: Iterable[ScheduledTask[Key, Result]]
    ) -> Iterator[tuple[Key, Result | NahasError]]:
        """Yield (key, result or error) in completion order, consuming `tasks` lazily."""
        task_iterator = iter(tasks)
        next_task: ScheduledTask[Key, Result] | None = None
        # Queue retries last, so that a recurring external failure does not hit the same task.
        retries: deque[ScheduledTask[Key, Result]] = deque()
        running: dict[Future[Result], tuple[ScheduledTask[Key, Result], WorkerSlot]] = {}
        finished: list[tuple[Key, Result | NahasError]] = []
        while True:
            while (
                next_task := next_task
                or next(task_iterator, None)
                or (retries.popleft() if retries else None)
            ):
                if not (allocation := self.allocator.allocate_slot(next_task.request)):
                    break
                running[self._submit_task(next_task, *allocation)] = next_task, allocation[0]
                next_task = None
            # Yield after dispatching, so that workers run while the caller stores the results.
            yield from finished
            finished.clear()
            if not running:
                return
            for future in wait(running, 1, FIRST_COMPLETED).done:
                task, slot = running.pop(future)
                slot.active_request = None
                try:
                    finished.append((task.key, future.result()))
                except NahasError as error:
                    if retry := self._handle_failure(task, slot, error):
                        retries.append(retry)
                    else:
                        finished.append((task.key, error))

    def run_task(self, python: str | None, function: Callable[[WorkerClient], Result]) -> Result:
        """Return the result of `function` on a worker that uses the interpreter `python`."""
        ((_, result),) = self.run_tasks([ScheduledTask(None, function, ResourceRequest(python))])
        if isinstance(result, NahasError):
            raise result
        return result

    def close_idle_workers(self) -> None:
        """Stop the workers that have no task, and release their slots."""
        for slot in [slot for slot in self.allocator.slots if not slot.active_request]:
            self._close_worker(slot)
            self.allocator.slots.remove(slot)

    def _submit_task(
        self, task: ScheduledTask[Key, Result], slot: WorkerSlot, evicted_slots: list[WorkerSlot]
    ) -> Future[Result]:
        for evicted_slot in evicted_slots:
            self._close_worker(evicted_slot)
        if slot not in self._clients:
            worker_spec = WorkerSpec(slot.python, gpu=slot.gpu.id if slot.gpu else None)
            try:
                self._clients[slot] = WorkerClient(
                    self.engine, worker_spec, self._start_timeout, self._models
                )
            except NahasError as error:
                failed_future: Future[Result] = Future()
                failed_future.set_exception(error)
                return failed_future
        return self._threads.submit(task.function, self._clients[slot])

    def _handle_failure(
        self, task: ScheduledTask[Key, Result], slot: WorkerSlot, error: NahasError
    ) -> ScheduledTask[Key, Result] | None:
        """Return the task to retry after `error`, or None if the failure is final."""
        if not isinstance(error, WorkerLostError | OutOfMemoryError):
            return None
        self._close_worker(slot)
        self.allocator.slots.remove(slot)
        cause = error.cause if isinstance(error, WorkerLostError) else "memory"
        if cause == "killed_idle" and task.attempt < _MAX_ATTEMPTS + 1:
            return replace(task, attempt=task.attempt + _IDLE_KILL_COST)
        if task.request.exclusive or cause in ("deadline", "killed_idle"):
            return None
        # The last attempt is exclusive, because the kernel's OOM killer may be the cause.
        exclusive = cause == "memory" or task.attempt + 1 >= _MAX_ATTEMPTS
        return replace(
            task, request=replace(task.request, exclusive=exclusive), attempt=task.attempt + 1
        )

    def _close_worker(self, slot: WorkerSlot) -> None:
        if client := self._clients.pop(slot, None):
            client.close()


@contextmanager
def open_scheduler(workspace: Workspace, study: StudySettings) -> Iterator[Scheduler]:
    """Yield a scheduler with the engine, worker count and start timeout of `study`."""
    with closing(workspace.create_engine(study)) as engine:
        worker_count = 1 if workspace.is_inline(study) else study.workers or engine.get_slot_count()
        with Scheduler(
            engine, ResourceAllocator(worker_count), study.start_timeout, workspace.models
        ) as scheduler:
            yield scheduler

"""The local engine: each worker is a supervised child process."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from queue import Empty, SimpleQueue

from nahas_core import __version__
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.engines import MEMORY_HINT, GpuDevice, WorkerLostError, WorkerSpec
from nahas_core.contracts.models import Progress
from nahas_core.contracts.options import Options
from nahas_core.workers.hardware import count_cores, list_visible_gpus
from nahas_core.workers.protocol import HANDSHAKE_PREFIX, receive_bundle, send_bundle

_MAX_LOG_BYTES = 1 << 20
_ENVIRONMENT_HINT = "Rebuild it with `nahas env create`, or register another with `nahas env add`."

# By default glibc releases a network's workspace and page-faults it in again at every step.
# These override inherited values, because Dask's nanny exports a trim threshold of 64 KiB.
_ALLOCATOR_VARIABLES = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),  # glibc 2.34 and older ignore larger values
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


class LocalEngine:
    def __init__(self, options: Options) -> None:
        pass

    def get_slot_count(self) -> int:
        return count_cores()

    def list_gpus(self) -> list[GpuDevice]:
        return list_visible_gpus()

    def start(self, spec: WorkerSpec) -> "ChildProcess":
        return ChildProcess(spec)

    def close(self) -> None:
        pass


def _build_environment(spec: WorkerSpec) -> dict[str, str]:
    variables = os.environ | _ALLOCATOR_VARIABLES
    variables.pop("NAHAS_DATABASE_URL", None)
    # Multithreaded reductions round differently, so results would depend on the core count.
    variables |= {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
    if spec.gpu is not None:
        variables["CUDA_VISIBLE_DEVICES"] = spec.gpu
    return variables


class ChildProcess:
    """A `Worker` in a child process, which exchanges bundles over its stdin and stdout."""

    def __init__(self, spec: WorkerSpec) -> None:
        self._python = spec.python or sys.executable
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 (lives as long as the worker)
        self._log_offset = 0
        self._version: str | None = None
        self._replies: SimpleQueue[Bundle | None] = SimpleQueue()
        self._requests: SimpleQueue[Bundle | None] = SimpleQueue()
        self._close_lock = threading.RLock()
        module = "nahas_core.workers.process"
        try:
            # -P keeps the working directory off sys.path; a new session isolates it from SIGINT.
            self._process = subprocess.Popen(
                [self._python, "-P", "-u", "-m", module, str(spec.threads)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env=_build_environment(spec),
                start_new_session=True,
            )
        except OSError as error:
            self._log.close()
            raise WorkerLostError(
                f"The interpreter {self._python} cannot be run ({error.strerror}). "
                f"{_ENVIRONMENT_HINT}"
            ) from None
        # Pipe I/O has no timeout, so it runs in threads.
        for target in (self._read_replies, self._write_requests):
            threading.Thread(target=target, daemon=True).start()

    def _read_replies(self) -> None:
        assert self._process.stdout is not None
        try:
            with self._process.stdout as pipe:
                if handshake := next(
                    (line for line in pipe if line.startswith(HANDSHAKE_PREFIX)), None
                ):
                    self._version = handshake.removeprefix(HANDSHAKE_PREFIX).decode().strip()
                while self._version == __version__ and (reply := receive_bundle(pipe)):
                    self._replies.put(reply)
        finally:
            self._replies.put(None)

    def _write_requests(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while request := self._requests.get():
                send_bundle(pipe, request)

    def call(self, request: Bundle, timeout: float | None, progress: Progress) -> Bundle:
        self._requests.put(request)
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            remaining = None if deadline is None else deadline - time.monotonic()
            try:
                if remaining is not None and remaining <= 0:
                    raise Empty
                reply = self._replies.get(timeout=remaining)
            except Empty:
                self.close()
                raise WorkerLostError(f"timed out after {timeout:g} s", "deadline") from None
            if reply is None:
                self._replies.put(None)
                raise self._build_exit_error()
            if "progress" not in reply.info:
                return Bundle(reply.arrays, {**reply.info, "log": self._read_new_log()})
            progress(*reply.info["progress"])

    def _read_new_log(self) -> str:
        with self._close_lock:
            if self._log.closed:
                return ""
            end = self._log.seek(0, os.SEEK_END)
            self._log.seek(max(self._log_offset, end - _MAX_LOG_BYTES))
            text = self._log.read()
            self._log_offset = self._log.tell()
            return text.decode(errors="replace")

    def _build_exit_error(self) -> WorkerLostError:
        if self._version in (None, __version__):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(2)
        last_line = self._read_new_log().strip().rpartition("\n")[2][:300]
        was_killed = self._process.returncode == -9
        self.close()
        if was_killed:
            return WorkerLostError(
                f"Worker process was killed, possibly out of memory. {MEMORY_HINT}", "killed"
            )
        if self._version is None:
            return WorkerLostError(
                f"{self._python} could not start a Nahas worker ({last_line or 'no message'}). "
                f"It needs Python 3.14 or later and nahas-core {__version__}. {_ENVIRONMENT_HINT}"
            )
        if self._version != __version__:
            return WorkerLostError(
                f"{self._python} has nahas-core {self._version}; expected {__version__}. "
                "Run `nahas env sync`, or install the same version there."
            )
        log_hint = f" Last log line: {last_line}" if last_line else ""
        status = self._process.returncode
        return WorkerLostError(
            f"Worker process exited with status {status}. "
            f"`nahas doctor` checks its environment.{log_hint}"
        )

    def close(self) -> None:
        with self._close_lock:
            if self._process.poll() is None:
                if sys.platform == "win32":
                    self._process.kill()
                else:  # the process group, since the interpreter may be a wrapper script
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()
            self._requests.put(None)
            self._log.close()

"""The worker process: `python -m nahas_core.workers.process THREADS`."""

import os
import sys
import threading
import time
import traceback
from functools import cache
from queue import SimpleQueue
from typing import IO

from nahas_core import __version__
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.engines import MEMORY_HINT
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.registry import Registry
from nahas_core.contracts.tracebacks import locate_exception
from nahas_core.workers.protocol import HANDSHAKE_PREFIX, receive_bundle, send_bundle
from nahas_core.workers.server import RequestHandler


def main() -> None:
    # Move the pipes to private descriptors, so that a framework's output goes to the log.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    replies.write(b"\n" + HANDSHAKE_PREFIX + __version__.encode() + b"\n")
    replies.flush()
    request_queue: SimpleQueue[Bundle] = SimpleQueue()
    threading.Thread(target=_read_requests, args=(requests, request_queue), daemon=True).start()
    last_report_time = 0.0

    def report_progress(stage: str, completed: int, total: int) -> None:
        nonlocal last_report_time
        if time.monotonic() - last_report_time > 0.1:
            last_report_time = time.monotonic()
            send_bundle(replies, Bundle(info={"progress": [stage, int(completed), int(total)]}))

    # Built on the first request, so that a plugin conflict is reported as that request's error.
    get_handler = cache(lambda: RequestHandler(Registry(), thread_count=int(sys.argv[1])))
    while True:
        request = request_queue.get()
        try:
            send_bundle(replies, get_handler().handle_request(request, report_progress))
        except Exception as error:
            send_bundle(replies, _build_error_reply(error))


def _read_requests(requests: IO[bytes], request_queue: "SimpleQueue[Bundle]") -> None:
    while request := receive_bundle(requests):
        request_queue.put(request)
    os._exit(0)  # EOF: the parent process has exited or closed the pipe


def _build_error_reply(error: Exception) -> Bundle:
    if isinstance(error, NahasError):
        return Bundle(info={"error": str(error), "kind": "refused"})
    traceback.print_exception(error)
    name, text = type(error).__name__, str(error).strip().partition("\n")[0][:300]
    # NumPy, PyTorch and TensorFlow report allocation failures differently.
    markers = "MemoryError", "ResourceExhausted", "can't allocate memory", "out of memory"
    if any(marker in f"{name} {text}" for marker in markers):
        return Bundle(info={"error": f"Out of memory. {MEMORY_HINT}", "kind": "memory"})
    location = locate_exception(error)
    return Bundle(info={"error": f"{name} in {location}: {text}", "kind": "crashed"})


if __name__ == "__main__":
    main()

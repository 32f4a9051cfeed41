"""A progress bar for Jupyter that needs no widget extension."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

from IPython.display import DisplayHandle

from nahas_core.plugin import Progress

_REFRESH_SECONDS = 0.25


@contextmanager
def show_notebook_progress(estimate_remaining: Callable[[int, int], str]) -> Iterator[Progress]:
    """Yield a callback that updates a bar in the cell's output, and remove the bar on exit."""
    handle, next_refresh = DisplayHandle(), 0.0
    handle.display({"text/html": "<progress></progress> Preparing"}, raw=True)

    def update_bar(description: str, completed_count: int, total_count: int) -> None:
        nonlocal next_refresh
        text = escape(f"{description} {estimate_remaining(completed_count, total_count)}")
        if time.monotonic() >= next_refresh:
            next_refresh = time.monotonic() + _REFRESH_SECONDS
            bar = f'<progress value="{completed_count}" max="{total_count}"></progress>'
            handle.update({"text/html": f"{bar} {text}"}, raw=True)

    try:
        yield update_bar
    finally:
        handle.update({"text/html": ""}, raw=True)

"""Progress on stderr, with the estimated remaining time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress as rich_progress
from rich.console import Console

from nahas_core.contracts.commands import call_command
from nahas_core.contracts.models import Progress, ignore_progress

_LOG_INTERVAL_SECONDS = 10


class _RemainingTimeEstimator:
    """Extrapolates the mean rate so far, and resets when the completed count decreases."""

    def __init__(self) -> None:
        self._start_time, self._start_count, self._completed_count = 0.0, 0, -1

    def __call__(self, completed_count: int, total_count: int) -> str:
        if self._completed_count < 0 or completed_count < self._completed_count:
            self._start_time, self._start_count = time.monotonic(), completed_count
        self._completed_count = completed_count
        if completed_count == self._start_count:
            return ""
        seconds = (
            (time.monotonic() - self._start_time)
            / (completed_count - self._start_count)
            * (total_count - completed_count)
        )
        return f"{timedelta(seconds=round(seconds))} left"


@contextmanager
def show_progress(enabled: bool) -> Iterator[Progress]:
    """Yield a progress callback, which does nothing unless `enabled`.

    It draws a bar on a terminal or in a notebook, and otherwise logs a line every 10 seconds.
    """
    if not enabled:
        yield ignore_progress
        return
    console, estimate_remaining = Console(stderr=True), _RemainingTimeEstimator()
    if console.is_jupyter:  # Rich's own bar would require ipywidgets.
        with call_command("show_notebook_progress", estimate_remaining) as report_progress:
            yield report_progress
        return
    if not console.is_terminal:
        last_log_time = time.monotonic() - _LOG_INTERVAL_SECONDS

        def log_progress(description: str, completed_count: int, total_count: int) -> None:
            nonlocal last_log_time
            if (
                estimate := estimate_remaining(completed_count, total_count)
            ) and time.monotonic() - last_log_time > _LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                console.out(
                    f"{description}: {completed_count / total_count:.0%}, {estimate}",
                    highlight=False,
                )

        yield log_progress
        return
    columns = (
        rich_progress.TextColumn("{task.description}", markup=False),
        rich_progress.BarColumn(),
        rich_progress.TaskProgressColumn(),
        rich_progress.TextColumn("{task.fields[remaining]}"),
    )
    with rich_progress.Progress(
        *columns, console=console, transient=True, refresh_per_second=4
    ) as display:
        task = display.add_task("Preparing", total=None, remaining="")
        yield lambda description, completed_count, total_count: display.update(
            task,
            description=description,
            completed=completed_count,
            total=total_count,
            remaining=estimate_remaining(completed_count, total_count),
        )

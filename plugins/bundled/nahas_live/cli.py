"""Registers the commands `live` and `status`, and the export of live forecasts."""

import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from nahas_core.application import (
    Command,
    DataOption,
    JsonOption,
    ModelOption,
    NahasError,
    RunArgument,
    SetOption,
    hookimpl,
    parse_overrides,
    print_json,
)

if TYPE_CHECKING:
    from nahas_live.results import CloseEvent, LiveStatus, StreamStatus

_ALARM_EXIT_STATUS, _STALE_EXIT_STATUS = 3, 4


def run_live(
    run: RunArgument,
    data: DataOption = None,
    model: ModelOption = None,
    once: Annotated[bool, typer.Option("--once", help="Catch up and stop, as for cron.")] = False,
    replay: Annotated[
        str | None, typer.Option(metavar="FILE", help="Replay a file, storing no forecast.")
    ] = None,
    bars: Annotated[int | None, typer.Option(min=1, help="Stop after this many bars.")] = None,
    poll: Annotated[float, typer.Option(help="The maximum polling interval, in seconds.")] = 5,
    assignments: SetOption = None,
    as_json: JsonOption = False,
    as_json_lines: Annotated[
        bool, typer.Option("--jsonl", help="Print one JSON line for each close instead.")
    ] = False,
) -> None:
    """Forecast at each close, score the forecasts, and raise an alarm on decay."""
    from nahas_live.command import live
    from nahas_live.report import log_status, print_status

    if as_json and as_json_lines:
        raise NahasError("--json and --jsonl both write to stdout. Pass only one.")

    def print_event(event: "CloseEvent") -> None:
        print(event.model_dump_json(), flush=True)

    def print_result(status: "LiveStatus") -> None:
        if as_json:
            print_json(status)
        elif once or replay is not None:
            for stream_status in status.symbols.values() if status.symbols else [status]:
                (log_status if as_json_lines else print_status)(stream_status)
        sys.stdout.flush()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Service managers stop with SIGTERM.
    status = live(
        run,
        data,
        parse_overrides(assignments),
        model=model,
        once=once,
        replay=replay,
        bars=bars,
        poll=poll,
        on_bar=log_status if as_json or as_json_lines else print_status,
        on_forecast=print_event if as_json_lines else None,
        on_exit=print_result,
        progress=True,
    )
    if once:
        _exit_if_unhealthy([status])


def show_status(
    name: Annotated[str | None, typer.Argument(help="A name or run; by default all.")] = None,
    notify: Annotated[
        bool, typer.Option("--notify", help="Also send the notifications that are due.")
    ] = False,
    retire: Annotated[
        str | None, typer.Option(metavar="STREAM", help="Stop monitoring this stream.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List the live streams. Exit with status 3 on an alarm, and 4 on a stale feed."""
    from nahas_live.health import status
    from nahas_live.report import print_statuses

    statuses = status(name, notify=notify, retire=retire)
    (print_json if as_json else print_statuses)(statuses)
    _exit_if_unhealthy(statuses)


def _exit_if_unhealthy(statuses: Sequence["StreamStatus"]) -> None:
    active_statuses = [status for status in statuses if not status.retired]
    if any(status.raised_alarms for status in active_statuses):
        raise typer.Exit(_ALARM_EXIT_STATUS)
    if any(status.stale for status in active_statuses):
        raise typer.Exit(_STALE_EXIT_STATUS)


@hookimpl
def nahas_commands() -> list[Command]:
    return [
        Command("live", "nahas_live.command:live", run_live),
        Command("status", "nahas_live.health:status", show_status),
        Command("export_live", "nahas_live.export:export_live"),
    ]

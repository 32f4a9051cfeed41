"""The `live` command."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from nahas_core.application import (
    Input,
    Overrides,
    ResultReference,
    Workspace,
    get_result_id,
    show_progress,
)
from nahas_core.plugin import NahasError
from nahas_live.notifications import watch_streams
from nahas_live.replay import replay_file
from nahas_live.results import CloseEvent, LiveStatus
from nahas_live.runner import LiveRunner

_MAX_POLL_SECONDS = 86_400


def live(
    run: ResultReference,
    data: Input = None,
    settings: Overrides = None,
    *,
    model: object = None,
    once: bool = False,
    replay: Input = None,
    bars: int | None = None,
    poll: float = 5,
    on_bar: Callable[[LiveStatus], None] | None = None,
    on_forecast: Callable[[CloseEvent], None] | None = None,
    on_exit: Callable[[LiveStatus], None] | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> LiveStatus:
    """Forecast at each bar close, store the forecast, and score it when its target bar closes.

    Run until Ctrl-C unless `once`, `bars` or `replay` ends the call earlier.

    Args:
        run: A run id, an id prefix, `latest`, or a name. A name is resolved again at each poll.
        data: The source to poll. Defaults to the run's own source.
        settings: Config overrides.
        model: The model again, for a run that was trained on your own.
        once: Process the available bars and return.
        replay: A file or DataFrame to process bar by bar from the run's first test origin.
        bars: The maximum number of bars to process.
        poll: The maximum interval between reads of the source, in seconds.
        on_bar: Called with the status at startup and after new bars are processed.
        on_forecast: Called once for each bar, with its forecast, as soon as that is stored.
        on_exit: Called with the result, before the last notifications are delivered.
        plugins: Objects with hook implementations, in addition to the installed plugins.
        progress: Show a progress bar while processing a backlog.
    """
    if replay is not None and (data is not None or once):
        raise NahasError("replay cannot be combined with data or once: drop --data and --once.")
    if bars is not None and bars < 1:
        raise NahasError(f"bars must be at least 1; got {bars}.")
    if not 0 < poll <= _MAX_POLL_SECONDS:
        raise NahasError(f"poll must be in (0, {_MAX_POLL_SECONDS}] seconds; got {poll:g}.")
    workspace = Workspace(plugins)
    store = workspace.store
    # Only an alias is resolved repeatedly. `latest` and id prefixes are resolved once, here.
    result = workspace.load_run(run, model)
    name = get_result_id(run) if store.resolve_alias(run) else result.run
    if result.config["data"]["changes"] == "returns":
        raise NahasError(
            f'live needs a run on levels, and {result.run} has data.changes = "returns". '
            "Use `nahas predict`, or train on prices."
        )
    store.check_ready()
    with ExitStack() as stack:
        if replay is None:
            start_watching = stack.enter_context(watch_streams(store, name, poll))

            def handle_status(status: LiveStatus) -> None:
                start_watching()  # Not before the backlog is processed: the stream would be stale.
                if on_bar:
                    on_bar(status)

            runner = LiveRunner(workspace, name, data, settings, bars, on_forecast, model)
            status = runner.run_stream(once, poll, handle_status, progress)
        else:
            with show_progress(progress) as report_progress:
                status = replay_file(
                    workspace, name, replay, settings, bars, report_progress, on_forecast
                )
        if on_exit:
            on_exit(status)
    return status

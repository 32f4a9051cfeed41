"""The `status` command, and the health of a stream as computed from its stored state."""

from collections.abc import Sequence

from nahas_core.application import NotFoundError, ResultStore, RunResult, get_current_time
from nahas_core.plugin import format_timestamp, get_close_time
from nahas_live.e_process import THRESHOLD, EProcess
from nahas_live.repository import StreamRepository
from nahas_live.results import Alarm, StreamStatus
from nahas_live.schedule import compute_stale_time
from nahas_live.state import ForecastRecord, RunMonitor, StreamState

_ALARM_CAUSES = {
    "decay": "the model is significantly less accurate than the naive forecast",
    "early_decay": "returns follow the forecasts significantly less than the model predicts",
    "var": "losses exceed the value at risk significantly more often than stated",
    "crps": "the forecast distribution has a significantly higher CRPS than GARCH-t",
}


def build_alarms(monitor: RunMonitor) -> dict[str, Alarm]:
    """Return the state of each alarm of `monitor`, by name."""

    def build_alarm(name: str, process: EProcess) -> Alarm:
        return Alarm(
            raised=process.raised is not None,
            since=None if process.raised is None else format_timestamp(process.raised),
            evidence=float(process.e_value),
            threshold=THRESHOLD,
            cause=_ALARM_CAUSES[name],
        )

    return {name: build_alarm(name, process) for name, process in monitor.processes.items()}


def build_stream_status(
    stream: StreamRepository,
    state: StreamState,
    records: Sequence[ForecastRecord],
    result: RunResult,
    monitor: RunMonitor,
    current_time: int,
) -> StreamStatus:
    """Return the status of `stream` for the run `result`. `records` are of the latest origin."""
    setup, origin, alarms = result.setup, state.latest_origin, build_alarms(monitor)
    last_bar, age, stale_time = None, None, None
    if origin is not None:
        last_bar = format_timestamp(origin)
        age = max(current_time - get_close_time(origin, setup.interval), 0) / 1000
        calendar_time = records[0].time if records and result.config["data"]["calendar"] else None
        stale_time = compute_stale_time(origin, setup, state.schedule, calendar_time)
    symbols = [*(record.symbol for record in records), (state.series or {}).get("symbol")]
    return StreamStatus(
        stream=stream.label,
        name=stream.name,
        run=result.run,
        symbol=next(filter(None, symbols), setup.symbol),
        interval=setup.interval,
        last_bar=last_bar,
        age_seconds=age,
        stale=stale_time is not None and current_time > stale_time,
        stale_after=None if stale_time is None else format_timestamp(stale_time),
        retired=state.is_retired,
        latest=[record.to_result() for record in records],
        score=monitor.metrics.compute_score(),
        alarm=alarms["decay"],
        alarms=alarms,
        ablations=setup.ablations,
    )


def load_statuses(store: ResultStore, name: str | None = None) -> list[StreamStatus]:
    """Return the status of the streams of the alias or run id `name`, or of all streams."""
    statuses, current_time = [], get_current_time()
    results: dict[str, RunResult] = {}
    for stream in StreamRepository.list_streams(store.database, [name] if name else None):
        state = stream.load_state()
        records = stream.list_origin_records(state.latest_origin)
        if not records or (run_id := records[0].run) not in state.monitors:
            continue  # It has no forecast, or another process is replacing the latest one.
        try:
            result = results[run_id] = results.get(run_id) or store.load_trained_run(run_id)
        except NotFoundError:  # The stream was retired, and its run removed.
            continue
        monitor = state.monitors[run_id]
        statuses.append(build_stream_status(stream, state, records, result, monitor, current_time))
    # A name that has moved to a run on another series leaves its earlier stream behind.
    current_sources = {
        status.name: results[status.run].data_name
        for status in statuses
        if status.run == store.resolve_alias(status.name)
    }
    for index, status in enumerate(statuses):
        source = results[status.run].data_name
        if current_sources.get(status.name, source) != source:
            statuses[index] = status.model_copy(update={"retired": True})
    return sorted(statuses, key=lambda status: (status.name, status.symbol or "", status.stream))


def status(
    name: str | None = None, *, notify: bool = False, retire: str | None = None
) -> list[StreamStatus]:
    """Return the symbol, last bar, age, score and alarms of every live stream.

    Args:
        name: Only the streams of this name or run.
        notify: Also send the notifications that are due, as `live` does.
        retire: First retire this `stream`, so that it is not monitored until its next forecast.
    """
    store = ResultStore()
    if name and not store.resolve_alias(name):
        name = store.load_trained_run(name).run
    if retire:
        find_stream(store, retire).mark_retired()
    statuses = load_statuses(store, name)
    if name and not statuses:
        raise NotFoundError(f"{name} has no live stream. Run `nahas live {name}` first.")
    if notify:
        from nahas_live.notifications import Notifier

        Notifier.from_user_config(store, is_required=True).send_changes(statuses)
    return statuses


def find_stream(store: ResultStore, label: str) -> StreamRepository:
    """Return the stream whose `label` is given."""
    for stream in StreamRepository.list_streams(store.database):
        if stream.label == label:
            return stream
    raise NotFoundError(f"There is no stream {label!r}. `nahas status` lists them.")

"""The live loop: polling for bars, tracking an alias, and retrying after transient errors."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np

from nahas_core.application import (
    DatabaseError,
    Input,
    Overrides,
    Workspace,
    get_current_time,
    show_progress,
)
from nahas_core.plugin import (
    Candles,
    NahasError,
    Progress,
    Unreachable,
    WorkerLostError,
    get_close_time,
    ignore_progress,
)
from nahas_live.panel import combine_statuses, open_sources
from nahas_live.recorder import Clock, ForecastTiming
from nahas_live.results import CloseEvent, LiveStatus
from nahas_live.schedule import TradingSchedule
from nahas_live.session import LiveSession, open_sessions
from nahas_live.sources import BarSource

_logger = logging.getLogger("nahas")
_REPORT_INTERVAL_SECONDS = 2
# Bounds the size of the result, since a call may run for years.
_MAX_RETURNED_FORECASTS = 10_000


@dataclass
class _ErrorLogger:
    """Logs the first of consecutive errors of one type, and the recovery."""

    _error_type: type[NahasError] | None = None

    def log_error(self, error: NahasError, action: str = "Retrying.") -> None:
        if type(error) is not self._error_type:
            _logger.warning("%s %s", error, action)
        self._error_type = type(error)

    def log_recovery(self) -> None:
        if self._error_type:
            _logger.warning("Recovered.")
        self._error_type = None


@dataclass
class _Stream:
    """A session, its source, and what is due for it."""

    session: LiveSession
    source: BarSource
    is_started: bool = False
    has_new_bars: bool = True
    is_report_stale: bool = False
    last_report_time: float = -np.inf
    error_logger: _ErrorLogger = field(default_factory=_ErrorLogger)


@dataclass
class LiveRunner:
    """Runs live sessions for the alias or run id `name`."""

    workspace: Workspace
    name: str
    data: Input
    settings: Overrides
    max_bars: int | None
    """The call ends when any symbol has processed this many bars; None for no limit."""
    on_forecast: Callable[[CloseEvent], None] | None = None
    model: object = None
    _start_origins: dict[str | None, int] = field(default_factory=dict)
    """A lower bound (ms) on the origins of this runner's forecasts, by symbol."""
    _bar_counts: Counter[str | None] = field(default_factory=Counter)
    _error_logger: _ErrorLogger = field(default_factory=_ErrorLogger)

    def run_stream(
        self, once: bool, poll: float, on_bar: Callable[[LiveStatus], None] | None, progress: bool
    ) -> LiveStatus:
        """Process bars until done or interrupted. The parameters are those of `live`."""
        last_streams: list[_Stream] = []
        run_id, incompatible_run_id = "", ""
        try:
            while True:  # One iteration per worker. An alias change or an error ends it.
                try:
                    if (run_id := self._resolve_run_id()) != incompatible_run_id:
                        with self._open_run(run_id) as streams:
                            self._start_streams(streams, progress)
                            last_streams, incompatible_run_id = streams, ""
                            if once or self._poll_sources(streams, poll, on_bar):
                                break
                        continue
                except NahasError as error:
                    if last_streams and _is_transient(error):
                        self._error_logger.log_error(error)
                    elif last_streams and run_id != last_streams[0].session.recorder.result.run:
                        incompatible_run_id = run_id
                        action = f"Waiting for {self.name} to point to another run."
                        self._error_logger.log_error(error, action)
                    else:
                        raise
                time.sleep(poll)
        except KeyboardInterrupt:
            if not last_streams:
                raise
        sessions = [stream.session for stream in last_streams]
        limit = _MAX_RETURNED_FORECASTS // len(sessions)
        statuses = [
            session.get_final_status(self._start_origins.get(session.symbol), limit)
            for session in sessions
        ]
        return combine_statuses(statuses, sessions[0].symbol is not None)

    def _resolve_run_id(self) -> str:
        return self.workspace.store.resolve_alias(self.name) or self.name

    @contextmanager
    def _open_run(self, run_id: str) -> Iterator[list[_Stream]]:
        workspace = self.workspace
        result = workspace.load_run(run_id, self.model)
        config, frame = workspace.load_run_config(result, self.data, self.settings)
        if config.data.end:
            raise NahasError(
                f"data.end must be unset for live forecasting; got {config.data.end}. "
                "Remove it, or use --replay."
            )
        with ExitStack() as stack:
            configs, sources = zip(
                *open_sources(stack, workspace, result, config, frame), strict=True
            )
            sessions = stack.enter_context(
                open_sessions(workspace, None, self.name, result, configs)
            )
            yield [*map(_Stream, sessions, sources)]

    def _start_streams(self, streams: list[_Stream], progress: bool) -> None:
        """Resume each of `streams`. Raise only if none can be resumed."""
        errors = []
        for stream in streams:
            try:
                self._resume_stream(stream.session, stream.source, progress)
                stream.is_started = True
            except NahasError as error:
                if isinstance(error, WorkerLostError | DatabaseError):
                    raise
                errors.append((stream, error))
        if len(errors) == len(streams):
            raise errors[0][1]
        for stream, cause in errors:
            stream.error_logger.log_error(cause, f"Skipping {stream.session.symbol} for now.")

    def _resume_stream(self, session: LiveSession, source: BarSource, progress: bool) -> None:
        """Process the bars after the latest stored origin; for a new stream, only the last bar."""
        history, recorder = source.load_history(), session.recorder
        recorder.on_forecast, recorder.state = self.on_forecast, recorder.repository.load_state()
        recorder.schedule = TradingSchedule.infer_from_times(history.times)
        recorder.clock_offset = source.get_current_time() - get_current_time()
        recorder.withdraw_misdated_forecasts(history)
        start_index = len(history) - 1
        if (latest_origin := recorder.state.latest_origin) is not None:
            start_index = int(np.searchsorted(history.times, latest_origin, side="right"))
            if not recorder.is_latest_forecast_current(history):
                start_index -= 1
        session.start(history, start_index)
        with show_progress(progress and len(history) - start_index > 1) as report_progress:
            self._process_bars(session, history, _create_clock(source, history), report_progress)

    def _poll_sources(
        self, streams: list[_Stream], poll: float, on_bar: Callable[[LiveStatus], None] | None
    ) -> bool:
        """Return True when `max_bars` is reached, or False if the name points to another run."""
        while True:
            started_streams = [stream for stream in streams if stream.is_started]
            for stream in started_streams:
                _publish_status(stream, on_bar)
            if max(self._bar_counts.values(), default=0) == self.max_bars:
                return True
            # The symbol that is furthest ahead decides, so that a late one causes no busy polling.
            leader = max(
                started_streams, key=lambda stream: stream.session.last_bar_time, default=None
            )
            try:
                time.sleep(
                    min(poll, _compute_poll_delay(leader.session, leader.source))
                    if leader
                    else poll
                )
            except Unreachable:  # An exchange's clock is a request too.
                time.sleep(poll)
            failure_count = 0
            for stream in streams:
                try:
                    if not self._poll_stream(stream):
                        return False
                    stream.error_logger.log_recovery()
                except NahasError as error:
                    is_fatal = len(streams) == 1 and not isinstance(error, Unreachable)
                    if is_fatal or isinstance(error, WorkerLostError | DatabaseError):
                        raise
                    stream.error_logger.log_error(error)
                    failure_count += 1
            if failure_count == len(streams):
                time.sleep(poll)
            else:
                self._error_logger.log_recovery()

    def _poll_stream(self, stream: _Stream) -> bool:
        """Process the new bars of `stream`. Return False if the name points to another run."""
        session, source = stream.session, stream.source
        bars = source.load_since(session.required_start_time) if stream.is_started else None
        if self._resolve_run_id() != session.recorder.result.run:
            return False
        if (
            bars is None
            or (session.is_ahead_of_clock and session.last_bar_time not in bars.times)
            or session.is_outdated(bars)
        ):
            stream.is_started = False
            self._resume_stream(session, source, progress=False)
            stream.is_started = stream.has_new_bars = True
        elif len(bars) and bars.times[-1] > session.last_bar_time:
            stream.has_new_bars = self._process_bars(session, bars, _create_clock(source, bars)) > 0
        return True

    def _process_bars(
        self,
        session: LiveSession,
        bars: Candles,
        clock: Clock,
        progress: Progress = ignore_progress,
    ) -> int:
        self._start_origins.setdefault(session.symbol, session.last_bar_time + 1)
        max_bars = self.max_bars and self.max_bars - self._bar_counts[session.symbol]
        bar_count = session.process_bars(bars, clock, max_bars, progress)
        self._bar_counts[session.symbol] += bar_count
        return bar_count


def _publish_status(stream: _Stream, on_bar: Callable[[LiveStatus], None] | None) -> None:
    """Call `on_bar` after new bars, and rewrite the report if that is due."""
    stream.is_report_stale |= stream.has_new_bars
    report_age = time.monotonic() - stream.last_report_time
    is_report_due = stream.is_report_stale and report_age > _REPORT_INTERVAL_SECONDS
    if stream.has_new_bars or is_report_due:
        status = stream.session.get_status(write_report=is_report_due)
        if stream.has_new_bars and on_bar:
            on_bar(status)
    if is_report_due:
        stream.is_report_stale, stream.last_report_time = False, time.monotonic()
    stream.has_new_bars = False


def _is_transient(error: NahasError) -> bool:
    if isinstance(error, WorkerLostError):
        return error.cause != "crashed"
    return isinstance(error, Unreachable | DatabaseError)


def _compute_poll_delay(session: LiveSession, source: BarSource) -> float:
    """Return the seconds until just after the next close, or a backoff if that bar is overdue."""
    interval = session.recorder.result.setup.interval
    next_close_time = get_close_time(get_close_time(session.last_bar_time, interval), interval)
    seconds_to_close = (next_close_time - source.get_current_time()) / 1000
    return seconds_to_close + 0.2 if seconds_to_close > 0 else 0.5 - seconds_to_close / 10


def _create_clock(source: BarSource, bars: Candles) -> Clock:
    """Return a clock that starts at the current time of `source` and advances monotonically."""
    source_time, monotonic_start = source.get_current_time(), time.monotonic()
    latest_bar_time, is_provisional = int(bars.times[-1]), source.is_provisional()

    def get_timing(origin: int) -> ForecastTiming:
        elapsed_ms = int(1000 * (time.monotonic() - monotonic_start))
        return ForecastTiming(source_time + elapsed_ms, latest_bar_time, is_provisional)

    return get_timing

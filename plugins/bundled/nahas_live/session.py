"""A live session: the worker, the recorder and the report of one run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors import SafetensorError

from nahas_core.application import (
    Config,
    Database,
    Forecasts,
    Job,
    ResultStore,
    RunResult,
    WorkerClient,
    Workspace,
    build_row_count_error,
    create_forecast_jobs,
    describe_data_source,
)
from nahas_core.plugin import (
    MAX_ARRIVAL_DELAY,
    Bundle,
    Candles,
    NahasError,
    Panel,
    Progress,
    find_gaps,
    ignore_progress,
    write_atomically,
)
from nahas_live.identity import open_stream
from nahas_live.recorder import Clock, ForecastRecorder
from nahas_live.report import render_live_report
from nahas_live.results import LiveStatus

if TYPE_CHECKING:
    from concurrent.futures import Future

# The maximum number of bars per worker request and per transaction.
_BATCH_SIZE = 256
_MAX_CHART_POINTS = 5000


@dataclass
class LiveSession:
    """Sends bars to a worker that holds one run's model, and records its forecasts."""

    store: ResultStore
    config: Config
    recorder: ForecastRecorder
    worker: "Future[WorkerClient]"
    model: Bundle
    """The state of the run's model."""
    is_replay: bool
    is_ahead_of_clock: bool = False
    """Whether the last bar sent to the worker was dated in the future at that time."""
    _recent_bars: Candles = field(init=False)
    """The worker's last input window, extended back to any gap that may still be filled."""

    @property
    def symbol(self) -> str | None:
        """The symbol that it follows in a panel; None for a single series."""
        return self.config.data.options["symbol"] if self.recorder.result.symbols else None

    @property
    def last_bar_time(self) -> int:
        """The open time (ms) of the last bar sent to the worker."""
        return int(self._recent_bars.times[-1])

    @property
    def required_start_time(self) -> int:
        """The open time (ms) of the oldest bar needed to detect revisions and score forecasts."""
        return min(int(self._recent_bars.times[0]), self._scoring_start_time)

    @property
    def _scoring_start_time(self) -> int:
        origin = self.recorder.state.oldest_pending_origin
        return self.last_bar_time if origin is None else min(self.last_bar_time, origin)

    @property
    def _checkpoint_path(self) -> Path:
        filename = f"{self.recorder.repository.id}-{self.recorder.result.run}"
        return self.store.home / "live" / filename

    def is_outdated(self, bars: Candles) -> bool:
        """Return whether `bars` insert or revise a bar within the range sent to the worker."""
        if not len(bars) or bars.times[-1] < self.last_bar_time:
            return False
        start_time = max(self._recent_bars.times[0], bars.times[0])
        worker_bars = self._recent_bars.slice_by_time(start_time, self.last_bar_time)
        source_bars = bars.slice_by_time(start_time, self.last_bar_time)
        return worker_bars.sha256 != source_bars.sha256

    def start(self, history: Candles, start_index: int) -> None:
        """Initialize the worker's predictor with `history[:start_index]`.

        `start_index` is raised, if necessary, to the first origin with a complete input window.
        """
        result, checkpoint = self.recorder.result, None
        required_row_count = result.setup.warm_up_rows + result.setup.window
        if len(history) < required_row_count:
            raise build_row_count_error(len(history), required_row_count)
        warm_up_bars = history[: max(start_index, required_row_count - 1)]
        # The checkpoint is a cache: without it, the predictor repeats its online updates.
        if not self.is_replay:
            with suppress(FileNotFoundError, SafetensorError):
                checkpoint = Bundle.from_bytes(self._checkpoint_path.read_bytes())
        symbol = self.symbol
        data = Panel({symbol: replace(warm_up_bars, symbol=symbol)}) if symbol else warm_up_bars
        jobs = create_forecast_jobs(Job(self.config.settings, data, self.model, result))
        if not jobs:
            raise NahasError(f"Run {result.run} has no model of {symbol}.")
        (job,) = jobs.values()
        self.worker.result().start_stream(self.recorder.repository.id, job, checkpoint)
        self.recorder.history = warm_up_bars
        self._retain_recent_bars(warm_up_bars)
        self.is_ahead_of_clock = False

    def process_bars(
        self,
        bars: Candles,
        clock: Clock,
        max_bars: int | None,
        progress: Progress = ignore_progress,
    ) -> int:
        """Forecast from up to `max_bars` of the `bars` after `last_bar_time`; return their number.

        `bars` must start no later than `required_start_time`.
        """
        client, stream_id = self.worker.result(), self.recorder.repository.id
        start_index = int(np.searchsorted(bars.times, self.last_bar_time, side="right"))
        stop_index = len(bars) if max_bars is None else min(len(bars), start_index + max_bars)
        bar_count = stop_index - start_index
        for batch_start in range(start_index, stop_index, _BATCH_SIZE):
            batch_stop = min(batch_start + _BATCH_SIZE, stop_index)
            batch = bars[batch_start:batch_stop]
            forecasts = client.process_bars(stream_id, batch, self.config.study.timeout)
            scoring_bars = bars.slice_by_time(self._scoring_start_time, batch.times[-1])
            self.recorder.record_forecasts(forecasts, scoring_bars, clock)
            self._retain_recent_bars(self._recent_bars.concatenate(batch))
            self.is_ahead_of_clock = self.last_bar_time > clock(self.last_bar_time).time
            progress("Forecasting", batch_stop - start_index, bar_count)
        is_adaptive = bool(self.recorder.result.setup.first_adapting_origin)
        needs_checkpoint = bar_count > 0 and is_adaptive and not self.is_replay
        if needs_checkpoint and (checkpoint := client.get_checkpoint(stream_id)):
            write_atomically(self._checkpoint_path, checkpoint.to_bytes())
        return bar_count

    def get_status(self, write_report: bool = True) -> LiveStatus:
        """Return the current status. With `write_report`, also rewrite the HTML report."""
        repository, result = self.recorder.repository, self.recorder.result
        prefix = "replay" if self.is_replay else "live"
        path = self.store.get_report_path(f"{prefix}-{repository.label}")
        source = describe_data_source(self.config.data.model_dump())
        status = self.recorder.get_status(source, str(path), self.is_replay)
        if write_report:
            scored_records = repository.list_scored_forecasts(result.run, _MAX_CHART_POINTS)
            write_atomically(path, render_live_report(status, result, scored_records).encode())
        return status

    def get_final_status(
        self, start_origin: int | None = None, limit: int | None = None
    ) -> LiveStatus:
        """Return the status, including the last `limit` forecasts from `start_origin` (ms) on."""
        records = self.recorder.repository.list_records(start_origin, limit)
        forecasts = [record.to_result() for record in records]
        return self.get_status().model_copy(update={"forecasts": forecasts})

    def _retain_recent_bars(self, bars: Candles) -> None:
        setup, times = self.recorder.result.setup, bars.times
        is_recent = times[1:] > times[-1] - MAX_ARRIVAL_DELAY
        is_recent_gap = find_gaps(times, setup.interval) & is_recent
        start_index = max(0, len(bars) - setup.window)
        if is_recent_gap.any():
            start_index = min(start_index, int(is_recent_gap.argmax()))
        self._recent_bars = bars[start_index:]


@contextmanager
def open_sessions(
    workspace: Workspace,
    replay_database: Database | None,
    name: str,
    result: RunResult,
    configs: Sequence[Config],
) -> Iterator[list[LiveSession]]:
    """Start one worker for the run `result`, and yield a session of `name` for each of `configs`.

    A replay passes `replay_database`, which receives the forecasts instead of the store.
    """
    store, is_replay = workspace.store, replay_database is not None
    load_test = cache(partial(store.load_forecasts, result.run, "test"))

    def load_member_test(symbol: str | None) -> Forecasts | None:
        members = {member_symbol: member for member_symbol, _, member in load_test().members}
        return members.get(symbol or "") if result.symbols else load_test()

    with workspace.start_worker(configs[0], configs[0].settings) as worker:
        model, sessions = store.load_model(result.run), []
        for config in configs:
            stream = open_stream(workspace, replay_database or store.database, name, result, config)
            load_forecasts = partial(load_member_test, config.data.options.get("symbol"))
            recorder = ForecastRecorder(stream, result, stream.load_state(), load_forecasts)
            sessions.append(LiveSession(store, config, recorder, worker, model, is_replay))
        yield sessions

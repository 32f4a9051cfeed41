"""Recording forecasts, and scoring them when their target bars close."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np

from nahas_core.application import Forecasts, OriginForecast, RunResult, get_current_time
from nahas_core.plugin import (
    MAX_ARRIVAL_DELAY,
    Candles,
    compute_returns,
    find_gaps,
    get_close_time,
)
from nahas_live.alarms import PointAlarms, ReturnScale
from nahas_live.health import build_stream_status
from nahas_live.repository import StreamRepository
from nahas_live.results import CloseEvent, LiveStatus
from nahas_live.schedule import TradingSchedule
from nahas_live.state import ForecastRecord, PricePairs, RunMonitor, StreamState


class ForecastTiming(NamedTuple):
    """The clock and the source's position at the time a forecast was computed."""

    time: int
    latest_bar_time: int
    """The open time (ms) of the latest closed bar in the source."""
    is_provisional: bool = False
    """Whether that bar may still be revised, in which case it is not used as an outcome."""


#: Maps a forecast origin (ms) to its timing.
Clock: TypeAlias = Callable[[int], ForecastTiming]


@dataclass
class ForecastRecorder:
    """Writes the forecasts and outcomes of one run to a stream."""

    repository: StreamRepository
    result: RunResult
    """The run that produces the forecasts."""
    state: StreamState
    """The stream's state as of the last transaction."""
    load_test_forecasts: Callable[[], Forecasts | None]
    """Returns None for a symbol that the run was not tested on."""
    history: Candles | None = None
    """The bars before the first forecast, from which such a symbol's alarms start instead."""
    on_forecast: Callable[[CloseEvent], None] | None = None
    """Called for each new origin, after its forecast is committed."""
    schedule: TradingSchedule | None = None
    """The schedule that the next transaction stores."""
    clock_offset: int = 0
    """The source's clock minus the system clock, in milliseconds."""

    def record_forecasts(
        self, forecasts: Sequence[OriginForecast], bars: Candles, clock: Clock
    ) -> None:
        """Store `forecasts`, and score every pending forecast whose outcome is in `bars`.

        `bars` must start no later than `state.oldest_pending_origin`.
        """
        new_records: list[ForecastRecord] = []

        def update_stream(
            state: StreamState, pending_records: Sequence[ForecastRecord]
        ) -> list[ForecastRecord]:
            monitor = state.monitors[self.result.run] = self._get_monitor(state)
            new_forecasts = _reconcile_forecasts(self.result.run, forecasts, state, pending_records)
            new_records[:] = [
                record
                for forecast in new_forecasts
                for record in self._build_records(forecast, clock(forecast.origin))
            ]
            monitor.metrics.late_count += sum(record.late for record in new_records)
            records = [
                record for record in (*pending_records, *new_records) if record.state == "pending"
            ]
            last_bar_time = int(bars.times[-1])
            timing = clock(last_bar_time)
            is_provisional = timing.is_provisional and timing.latest_bar_time == last_bar_time
            self._score_pending(records, bars[:-1] if is_provisional else bars, state.monitors)
            if new_forecasts:
                state.is_retired, state.schedule = False, self.schedule or state.schedule
                state.latest_origin = new_forecasts[-1].origin
                state.latest_price = new_forecasts[-1].last
            pending_origins = (record.origin for record in records if record.state == "pending")
            state.oldest_pending_origin = min(pending_origins, default=last_bar_time)
            return new_records

        self.state = self.repository.apply_transition(update_stream)
        if self.on_forecast:
            for _, steps in groupby(new_records, lambda record: record.origin):
                self.on_forecast(self._build_event(list(steps)))

    def withdraw_misdated_forecasts(self, history: Candles) -> None:
        """Rewind the stream past origins that were in the future and are not in `history`."""
        while (origin := self.state.latest_origin) is not None and origin not in history.times:
            records = self.repository.list_records(origin)
            previous = self.repository.find_latest_before(origin)
            if not records or records[0].made >= origin or records[0].state != "pending":
                return

            def rewind_stream(
                state: StreamState,
                pending_records: Sequence[ForecastRecord],
                origin: int = origin,
                previous: ForecastRecord | None = previous,
            ) -> list[ForecastRecord]:
                if state.latest_origin == origin:  # Otherwise another process has rewound it.
                    _replace_records(
                        [record for record in pending_records if record.origin == origin], state
                    )
                    state.latest_origin = previous.origin if previous else None
                    state.latest_price = previous.last if previous else None
                    oldest_origin = min(state.oldest_pending_origin or origin, origin)
                    state.oldest_pending_origin = (
                        min(oldest_origin, previous.origin) if previous else None
                    )
                return []

            self.state = self.repository.apply_transition(rewind_stream)

    def is_latest_forecast_current(self, history: Candles) -> bool:
        """Return whether the latest forecast is this run's, from the price that `history` has."""
        origin = self.state.latest_origin
        prices = history.slice_by_time(origin).columns.get(self.result.setup.target, np.empty(0))
        if len(prices) != 1:  # A later bar supersedes it anyway.
            return True
        run_ids = {record.run for record in self.repository.list_records(origin)}
        return prices[0] == self.state.latest_price and run_ids == {self.result.run}

    def get_status(self, source: str, report_path: str, is_replay: bool) -> LiveStatus:
        """Return the latest forecast, the score and the alarms. `source` describes the data."""
        is_started = self.history is not None
        monitor = (
            self._get_monitor(self.state)
            if is_started
            else self.state.monitors.get(self.result.run)
        )
        status = build_stream_status(
            self.repository,
            self.state,
            self.repository.list_origin_records(self.state.latest_origin),
            self.result,
            monitor or RunMonitor(PointAlarms(ReturnScale(1.0))),  # Nothing is observed yet.
            get_current_time() + self.clock_offset,
        )
        fields = dict(status)
        fields["stale"] = status.stale and not is_replay
        return LiveStatus(**fields, source=source, replay=is_replay, report=report_path)

    def _get_monitor(self, state: StreamState) -> RunMonitor:
        """Return the run's monitor in `state`, or a new monitor if it has none."""
        monitor = state.monitors.get(self.result.run)
        config = self.result.config
        changes = config["data"]["changes"]
        monitor = monitor or RunMonitor.from_prices(self._load_warm_up_prices(), changes)
        if self.result.distribution and not monitor.distribution_alarms:
            levels = [str(level) for level in config["distribution"]["quantiles"]]
            monitor.add_distribution_alarms(self._load_warm_up_prices(), changes, levels)
        return monitor

    def _load_warm_up_prices(self) -> PricePairs:
        if (test := self.load_test_forecasts()) is not None:
            return test.last, test.actual[:, 0]
        assert self.history is not None
        prices = self.history.columns[self.result.setup.target]
        prices = prices[~np.isnan(prices)]
        return prices[:-1], prices[1:]

    def _build_event(self, records: Sequence[ForecastRecord]) -> CloseEvent:
        forecasts = [record.to_result() for record in records]
        processes = self.state.monitors[self.result.run].processes
        return CloseEvent(
            stream=self.repository.label,
            name=self.repository.name,
            **forecasts[0].model_dump(include={"run", "symbol", "origin", "last"}),
            forecasts=forecasts,
            alarms=[
                name
                for name, process in processes.items()
                if process.raised is not None and process.raised <= records[0].origin
            ],
        )

    def _build_records(
        self, forecast: OriginForecast, timing: ForecastTiming
    ) -> list[ForecastRecord]:
        interval = self.result.setup.interval
        steps = zip(forecast.times, forecast.points, forecast.quantiles, strict=True)
        return [
            ForecastRecord(
                origin=forecast.origin,
                step=step,
                run=self.result.run,
                made=timing.time,
                time=time,
                last=forecast.last,
                forecast=point_forecast,
                quantiles=quantiles,
                late=timing.latest_bar_time >= time
                or timing.time >= get_close_time(time, interval),
                **forecast.details[step - 1],
            )
            for step, (time, point_forecast, quantiles) in enumerate(steps, 1)
        ]

    def _score_pending(
        self, records: list[ForecastRecord], bars: Candles, monitors: dict[str, RunMonitor]
    ) -> None:
        """Mark `records` scored or void where `bars` determine it, and update `monitors`."""
        setup = self.result.setup
        times, prices = bars.times.tolist(), bars.columns[setup.target].tolist()
        index_by_time = {time: index for index, time in enumerate(times)}
        is_outage = find_gaps(bars.times, setup.interval) & (setup.gap_rule == "outages")
        outage_counts = [0, *np.cumsum(is_outage).tolist()]
        for record in records:
            origin_index = index_by_time.get(record.origin)
            if origin_index is None:
                if times and record.origin < times[-1]:  # The source has dropped the origin bar.
                    record.state = "void"
                continue
            target_index = origin_index + record.step
            if target_index >= len(times):
                continue
            if outage_counts[target_index] > outage_counts[origin_index]:
                # The missing bar may still arrive within MAX_ARRIVAL_DELAY.
                if times[-1] - times[target_index] >= MAX_ARRIVAL_DELAY:
                    record.state = "void"
                continue
            actual = prices[target_index]
            # After a stock split or a correction, forecast and outcome are in different units.
            if np.isnan(actual) or prices[origin_index] != record.last:
                record.state = "void"
                continue
            record.state, record.time, record.actual = "scored", times[target_index], actual
            self._update_monitor(monitors[record.run], record, actual)

    def _update_monitor(self, monitor: RunMonitor, record: ForecastRecord, actual: float) -> None:
        last_price, changes = record.last, self.result.config["data"]["changes"]
        scale = last_price if changes == "relative" else 1
        if not record.late:
            monitor.metrics.add_outcome(
                last_price, scale, record.forecast, actual, record.quantiles
            )
        # Multi-step forecasts overlap, which would violate the supermartingale property.
        if record.step > 1:
            return
        if not record.late:
            monitor.point_alarms.observe_outcome(
                record.time, (record.forecast - last_price) / scale, (actual - last_price) / scale
            )
        if alarms := monitor.distribution_alarms:
            prices = np.array([actual, *record.quantiles.values()])
            realized, *returns = compute_returns(np.array(last_price), prices, changes).tolist()
            if not record.late:
                quantiles = dict(zip(record.quantiles, returns, strict=True))
                alarms.observe_outcome(record.time, quantiles, record.var or {}, realized)
            alarms.baseline.observe_return(realized)


def _reconcile_forecasts(
    run_id: str,
    forecasts: Sequence[OriginForecast],
    state: StreamState,
    pending_records: Sequence[ForecastRecord],
) -> list[OriginForecast]:
    """Return the `forecasts` to insert, and mark the `pending_records` that they replace.

    Origins up to `state.latest_origin` are already stored, possibly by another process. The
    forecast at that origin is replaced if it is still pending, and either its price has been
    revised or another run than `run_id` made it.
    """
    latest_origin = state.latest_origin
    new_forecasts = [
        forecast
        for forecast in forecasts
        if latest_origin is None or forecast.origin > latest_origin
    ]
    latest_records = [record for record in pending_records if record.origin == latest_origin]
    for forecast in forecasts:
        if forecast.origin != latest_origin or not latest_records:
            continue
        if forecast.last != state.latest_price or latest_records[0].run != run_id:
            new_forecasts.insert(0, forecast)
            _replace_records(latest_records, state)
    return new_forecasts


def _replace_records(records: Sequence[ForecastRecord], state: StreamState) -> None:
    for record in records:
        record.state = "replaced"
        state.monitors[record.run].metrics.late_count -= record.late

"""Replay of historical bars through a live session, with a simulated clock."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nahas_core.application import Database, Input, Overrides, Workspace
from nahas_core.plugin import NahasError, Panel, Progress, get_close_time, parse_timestamp
from nahas_live.panel import combine_statuses, select_symbol
from nahas_live.recorder import ForecastTiming
from nahas_live.results import CloseEvent, LiveStatus
from nahas_live.session import open_sessions


def replay_file(
    workspace: Workspace,
    name: str,
    data: Input,
    settings: Overrides,
    max_bars: int | None,
    progress: Progress,
    on_forecast: Callable[[CloseEvent], None] | None,
) -> LiveStatus:
    """Process up to `max_bars` bars of `data` from the first test origin of the run `name`.

    Forecasts go to a temporary database; only the report is written to the store.
    """
    result = workspace.store.load_trained_run(name)
    config, frame = workspace.load_run_config(result, data, settings)
    setup = result.setup

    def get_timing(origin: int) -> ForecastTiming:
        return ForecastTiming(get_close_time(origin, setup.interval), origin)

    series = workspace.fetch_data(config.data, frame, trained_run=result)
    histories = list(series.members.values()) if isinstance(series, Panel) else [series]
    configs = [
        select_symbol(config, bars.symbol) if config.data.symbols else config for bars in histories
    ]
    statuses = []
    with tempfile.TemporaryDirectory() as directory:
        database = Database.open_temporary(Path(directory))
        with open_sessions(workspace, database, name, result, configs) as sessions:
            for session, bars in zip(sessions, histories, strict=True):
                start_index = int(np.searchsorted(bars.times, parse_timestamp(setup.test.start)))
                if start_index < len(bars):
                    session.recorder.on_forecast = on_forecast
                    session.start(bars, start_index - 1)
                    session.process_bars(bars, get_timing, max_bars, progress)
                    statuses.append(session.get_final_status())
    if not statuses:
        raise NahasError(
            f"The replay data ends before {setup.test.start}, the start of the run's test "
            "split. Pass data that includes later bars."
        )
    return combine_statuses(statuses, isinstance(series, Panel))

"""The rows of `speed.py` that time a warm live close, of one symbol and of a panel."""

from contextlib import ExitStack
from functools import partial

from harness import (
    build_peer_job,
    print_comparison,
    run_interleaved,
    start_warm_peers,
    write_simulated_csv,
)
from peers.work import measure_median_seconds

import nahas_core as nahas
from nahas_core.application import Workspace
from nahas_live.panel import select_symbol
from nahas_live.recorder import ForecastTiming
from nahas_live.session import open_sessions

BAR_COUNT = 1000
SETTINGS = {"train.epochs": 1, "train.device": "cpu", "train.supervision": "last"}


def measure_closes(run, configs, bars, close_count, is_stored, round_index):
    """Return the median time in which every session of `configs` forecasts from a new bar."""
    start_index = len(bars) - close_count
    rows, name = iter(range(start_index, len(bars))), f"round-{round_index}-{is_stored}"
    with open_sessions(Workspace(), None, name, run, configs) as sessions:
        for session in sessions:
            session.start(bars, start_index)
        worker = sessions[0].worker.result()

        def process_close():
            row = next(rows)
            timing = ForecastTiming(int(bars.times[row]), int(bars.times[row]))
            for session in sessions:
                if is_stored:
                    assert session.process_bars(bars[: row + 1], lambda _: timing, None) == 1
                else:
                    assert worker.process_bars(
                        session.recorder.repository.id, bars[row : row + 1], 60
                    )

        return measure_median_seconds(process_close, close_count)


def compare_closes(options, title, symbol_count, close_count, libraries):
    """Every symbol has the same bars. The peers receive prepared windows, all in one call."""
    path = write_simulated_csv(BAR_COUNT)
    run, workspace = nahas.train(path, SETTINGS), Workspace()
    job, (config, _) = build_peer_job(path, run), workspace.load_run_config(run, None, None)
    bars, configs = workspace.fetch_candles(config.data), [config]
    if symbol_count > 1:
        frames = dict.fromkeys(
            (f"S{index}" for index in range(symbol_count)), nahas.data_export(path)
        )
        run = nahas.train(frames, SETTINGS | {"train.supervision": "sequence"})
        config, _ = workspace.load_run_config(run, frames, None)
        configs = [select_symbol(config, symbol) for symbol in frames]

    measure = partial(measure_closes, run, configs, bars, close_count)
    candidates = {
        "Nahas, from a new bar through the worker": partial(measure, False),
        "Nahas, also scored and stored in SQLite": partial(measure, True),
    }

    def measure_peer(peer, arguments, round_index):
        return peer.call_function("time_prediction", job, close_count, *arguments)

    with ExitStack() as stack:
        for peer in start_warm_peers(stack, options, *libraries):
            if peer.name.startswith("darts"):
                candidates[peer.name] = partial(measure_peer, peer, [False, symbol_count])
                name = f"{peer.name}, given its trainer"
                candidates[name] = partial(measure_peer, peer, [True, symbol_count])
            else:
                candidates[peer.name] = partial(measure_peer, peer, [])
        print_comparison(title, run_interleaved(candidates, options.repeats), 2)


def benchmark_live(options):
    compare_closes(options, "One live forecast, warm", 1, 100, ["darts", "neuralforecast"])


def benchmark_live_panel(options):
    compare_closes(options, "One live close of 100 symbols", 100, 10, ["darts"])

"""The rows of `speed.py` that time whole commands until early stopping, on planted signals."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean

from harness import (
    CORE_COUNT,
    NAHAS_COMMAND,
    Peer,
    build_peer_job,
    measure_peak_memory,
    print_comparison,
    run_interleaved,
    time_command,
)
from signals import simulate_signal

import nahas_core as nahas

STUDY_TEMPLATE = """
data.path = {path}
train.device = "cpu"
split = {{ folds = 3, test_size = {test_size} }}
study.seeds = {seeds}
study.grid.train.learning_rate = [0.0007, 0.001, 0.0015, 0.002]
"""


def write_signal_csv(options):
    path = Path(f"{options.signal}.csv").resolve()
    simulate_signal(options.signal, options.bars, seed=1).to_csv(path, index=False)
    return path


def measure_peer(options, library, function, thread_count, jobs, round_index):
    """Time `function` over `jobs` in new processes, with `thread_count` threads in each."""
    start_time, pending_jobs = time.perf_counter(), iter(jobs)

    def run_pending_jobs(process_index):
        with Peer(options, library, thread_count) as peer:
            return [peer.call_function(function, job) for job in pending_jobs]

    process_count = min(len(jobs), CORE_COUNT // thread_count)
    with ThreadPoolExecutor(process_count) as pool:
        outputs = list(pool.map(run_pending_jobs, range(process_count)))
    return_r2 = mean(score for scores in outputs for score in scores)
    return {"seconds": time.perf_counter() - start_time, "return_r2": return_r2}


def compare_training(options, target, peer_functions):
    path, jobs = write_signal_csv(options), []

    def measure_nahas(seed):
        overrides = f"--set=train.seed={seed}", "--set=train.device=cpu"
        seconds, stdout = time_command(*NAHAS_COMMAND, "train", path, *overrides, "--json")
        run = nahas.show(json.loads(stdout)["run"])
        jobs[:] = [build_peer_job(path, run)]
        return {"seconds": seconds, "return_r2": run.test.return_r2}

    candidates = {"Nahas": measure_nahas}
    for label, (library, function) in peer_functions.items():
        for thread_count in options.peer_threads:
            measure = partial(measure_peer, options, library, function, thread_count, jobs)
            candidates[f"{label}, threads: {thread_count}"] = measure
    title = f"Default LSTM, {options.bars:,} bars of {options.signal}, whole command"
    print_comparison(title, run_interleaved(candidates, options.repeats), target, "s")


def benchmark_train(options):
    peer_functions = {"darts BlockRNNModel": ("darts", "fit_block_rnn")}
    if options.neuralforecast:
        peer_functions["neuralforecast LSTM"] = "neuralforecast", "fit_lstm"
    compare_training(options, 10, peer_functions)


def benchmark_train_sequence(options):
    compare_training(options, 2, {"darts RNNModel": ("darts", "fit_sequence_rnn")})


def benchmark_study(options):
    """The peer fits and forecasts the test splits, without evaluation or storage.

    Both test errors are means over the `--peer-jobs` jobs that the peer runs.
    """
    path, jobs = write_signal_csv(options), []

    def measure_nahas(round_index):
        design = {"test_size": options.bars // 20, "seeds": [2 * round_index, 2 * round_index + 1]}
        Path("study.toml").write_text(STUDY_TEMPLATE.format(path=json.dumps(str(path)), **design))
        seconds, stdout = time_command(*NAHAS_COMMAND, "study", "study.toml", "--json")
        result = json.loads(stdout)
        assert result["jobs"]["done"] == 24, result["jobs"]
        runs = [nahas.show(run) for row in result["leaderboard"] for run in row["runs"]]
        runs = random.Random(round_index).sample(runs, options.peer_jobs)
        jobs[:] = [build_peer_job(path, run) for run in runs]
        return {"seconds": seconds, "return_r2": mean(run.test.return_r2 for run in runs)}

    def measure_darts(round_index):
        result = measure_peer(options, "darts", "fit_block_rnn", 1, jobs, round_index)
        return result | {"seconds": result["seconds"] * 24 / len(jobs)}

    candidates = {"Nahas": measure_nahas, "darts, one process per core": measure_darts}
    title = f"Study of 24 LSTM fits on {options.bars:,} bars, whole command"
    print_comparison(title, run_interleaved(candidates, options.repeats), 10, "s")


def benchmark_panel(options):
    """One model for `--symbols` files, trained for `--epochs` on both sides."""
    paths, jobs = [Path(f"S{index}_1h.csv").resolve() for index in range(options.symbols)], []
    for seed, path in enumerate(paths):
        simulate_signal(options.signal, options.bars, seed + 1).to_csv(path, index=False)

    def measure_nahas(seed):
        settings = {"data.symbols": "all", "train.seed": seed, "train.epochs": options.epochs}
        overrides = [f"--set={key}={value}" for key, value in settings.items()]
        peak_bytes, seconds = measure_peak_memory(*NAHAS_COMMAND, "train", "S*.csv", *overrides)
        print(f"Peak memory of all Nahas processes: {peak_bytes / 1e9:.2f} GB\n")
        run = nahas.show("latest")
        jobs[:] = [build_peer_job(paths[0], run) | {"paths": [*map(str, paths)]}]
        return {"seconds": seconds, "return_r2": run.test.return_r2}

    candidates = {"Nahas": measure_nahas}
    for thread_count in options.peer_threads:
        measure = partial(measure_peer, options, "darts", "fit_sequence_rnn", thread_count, jobs)
        candidates[f"darts RNNModel, threads: {thread_count}"] = measure
    title = f"One LSTM for {options.symbols} symbols of {options.bars:,} bars, whole command"
    print_comparison(title, run_interleaved(candidates, options.repeats), 2, "s")

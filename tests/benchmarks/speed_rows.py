"""The rows of `speed.py`. Each runs in an empty directory, and prints one table."""

from contextlib import ExitStack
from functools import partial

from harness import (
    NAHAS_COMMAND,
    build_peer_job,
    measure_peak_memory,
    print_comparison,
    print_table,
    run_interleaved,
    start_warm_peers,
    time_command,
    write_simulated_csv,
)

import nahas_core as nahas

FIT_SETTINGS = {
    "train.supervision": "last",
    "train.early_stopping": False,
    "train.learning_rate": 0.003,
}
# 3,200 training samples, which make 50 full batches; 32 to validate and 672 to test.
BAR_COUNT, SPLIT_FRACTIONS = 4192, {"split.train": 3296 / 4096, "split.validation": 128 / 4096}
WARM_UP_SETTINGS = {
    "train.epochs": 1,
    "split.train": 0.2,
    "split.validation": 0.16,
}  # of 900 bars: one batch


def benchmark_updates(options, title, model, frameworks, libraries, target):
    """Nahas's time is that of a real run's whole fit, normalizing and validation included."""
    path, jobs = write_simulated_csv(BAR_COUNT), {}

    def measure_nahas(framework, seed):
        settings = FIT_SETTINGS | SPLIT_FRACTIONS | {"model.name": model, "train.seed": seed}
        settings |= {"train.device": options.device, "train.cuda_graph": True}
        settings["train.framework"], seconds, steps = framework, 0, 0
        if framework != "torch":
            settings["environments.keras"] = options.keras
        if framework != "torch" or options.device == "cuda":
            # Tracing a graph or starting CUDA takes many updates. The peer's is excluded too.
            warm_up = nahas.train(write_simulated_csv(900), settings | WARM_UP_SETTINGS).timing
            seconds, steps = warm_up.fit_seconds, warm_up.steps
        run = nahas.train(path, settings | {"train.epochs": options.epochs})
        jobs[seed] = build_peer_job(path, run)
        seconds_per_update = (run.timing.fit_seconds - seconds) / (run.timing.steps - steps)
        return {"seconds": seconds_per_update, "return_r2": run.test.return_r2}

    with ExitStack() as stack:
        candidates = {f"Nahas, `{name}`": partial(measure_nahas, name) for name in frameworks}
        for peer in start_warm_peers(stack, options, *libraries):
            candidates[peer.name] = lambda seed, peer=peer: peer.call_function(
                "fit_model", jobs[seed]
            )
        print_comparison(title, run_interleaved(candidates, options.repeats), target)


def benchmark_lstm(options):
    target = 10 if options.device == "cuda" else 2
    benchmark_updates(
        options, "LSTM, one update", "lstm", ["torch"], ["darts", "neuralforecast"], target
    )


def benchmark_transformer(options):
    libraries, target = (["darts"], 15) if options.device == "cuda" else (["darts", "torch"], 2.5)
    benchmark_updates(
        options, "Transformer, one update", "transformer", ["torch"], libraries, target
    )


def benchmark_keras(options):
    benchmark_updates(
        options, "Keras LSTM, one update", "lstm", ["keras", "tensorflow"], ["keras"], 1
    )


def benchmark_commands(options):
    nahas.train(write_simulated_csv(BAR_COUNT), {"model.name": "ridge"})
    command_lines = {
        f"Nahas, `{argument}`": [*NAHAS_COMMAND, argument] for argument in ("--help", "runs")
    }
    command_lines["importing a darts model"] = [
        options.darts,
        "-c",
        "from darts.models import RNNModel",
    ]
    candidates = {
        name: lambda _, command_line=command_line: {"seconds": time_command(*command_line)[0]}
        for name, command_line in command_lines.items()
    }
    print_comparison("Commands", run_interleaved(candidates, options.repeats), 10, "s")


def benchmark_memory(options):
    """An LSTM would take an hour over these bars, so a linear network runs the whole command."""
    path = write_simulated_csv(10**6, interval="1m", volatility=5e-4)
    train = *NAHAS_COMMAND, "train", path, "--set=window.size=512", "--set=train.epochs=1"
    lstm_command = *train, "--set=split.validation=0.001"
    runs = {
        "Linear network, one epoch, whole command": measure_peak_memory(
            *train, "--set=model.name=linear"
        ),
        "LSTM, stopped after 15 s": measure_peak_memory(*lstm_command, timeout=15),
        "Linear network, 400,000 bars, window 96, horizon 168": measure_peak_memory(
            *NAHAS_COMMAND,
            "train",
            write_simulated_csv(400_000, interval="1m", volatility=5e-4),
            "--set=window.horizon=168",
            "--set=train.epochs=1",
            "--set=model.name=linear",
        ),
    }
    rows = [
        [
            name,
            f"{peak_bytes / 1e9:.2f}, {'met' if peak_bytes < 1.5e9 else 'missed'}",
            f"{seconds:.0f}",
        ]
        for name, (peak_bytes, seconds) in runs.items()
    ]
    header = ["Run", "Peak of all processes, GB (target 1.5)", "Seconds"]
    print_table("Memory, 1,000,000 bars, window 512", header, rows)

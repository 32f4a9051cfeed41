"""Benchmark helpers: simulated data, peer processes, interleaved timing and Markdown tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import mean, median, stdev

import pandas as pd
import psutil

import nahas_core as nahas
from nahas_core.workers.hardware import count_cores

SERVER_SCRIPT = Path(__file__).resolve().parent / "peers" / "serve.py"
NAHAS_COMMAND = [sys.executable, "-m", "nahas_core"]
CORE_COUNT = count_cores()
#: The allocator settings of a Nahas worker.
ALLOCATOR_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


def write_simulated_csv(bar_count, **options):
    """Write `bar_count` AR(1) bars, with a signal that a short fit detects; return the path."""
    data = {"source": "simulated", "process": "ar1", "phi": 0.5, "bars": bar_count, **options}
    path = Path(f"{bar_count}.csv").resolve()
    nahas.data_export(None, {"data": data}).to_csv(path, index=False)
    return path


def build_peer_job(path, run):
    """Describe the fit and test range of `run`, on the file at `path`, for a peer to repeat."""
    times = pd.Index(pd.read_csv(path, parse_dates=["time"]).time)
    setup, training = run.setup, run.config["train"]
    return {
        "path": str(path),
        "model": run.config["model"],
        "window": setup.window,
        "steps": run.timing.steps,
        "train_stop": times.get_loc(setup.train.end) + 1,
        "device": run.details["Device"],
        "validation_start": times.get_loc(setup.validation.start),
        "validation_stop": times.get_loc(setup.validation.end) + 1,
        "test_start": times.get_loc(setup.test.start),
        "test_stop": times.get_loc(setup.test.end) + 1,
        **{
            key: training[key]
            for key in ("batch_size", "epochs", "patience", "learning_rate", "seed")
        },
    }


class Peer(ExitStack):
    """A library in a process of its own, which stays warm between calls."""

    def __init__(self, options, library, threads):
        super().__init__()
        self.name = f"{library}, {threads} thread{'s' * (threads > 1)}"
        self._log = self.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        python = getattr(options, "darts" if library == "torch" else library)
        process = subprocess.Popen(
            [python, SERVER_SCRIPT, f"with_{library}", str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env=os.environ | ALLOCATOR_ENVIRONMENT,
        )
        self._process = self.enter_context(process)
        self.callback(process.kill)

    def call_function(self, *request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            self._log.seek(0)
            sys.exit(f"{self.name} failed:\n{self._log.read()[-3000:]}")
        return json.loads(reply)


def start_warm_peers(stack, options, *libraries):
    """Start each of `libraries` with each of `--peer-threads`, and wait for their imports."""
    configurations = [
        (library, threads) for library in libraries for threads in options.peer_threads
    ]
    peers = [stack.enter_context(Peer(options, *configuration)) for configuration in configurations]
    for peer in peers:
        peer.call_function("__dir__")
    return peers


def time_command(*arguments):
    """Run the command `arguments` and return its duration in seconds and its stdout."""
    start_time = time.perf_counter()
    process = subprocess.run(arguments, capture_output=True, text=True)
    seconds = time.perf_counter() - start_time
    if process.returncode:
        sys.exit(f"{arguments} failed:\n{process.stderr}")
    return seconds, process.stdout


def measure_peak_memory(*arguments, timeout=None):
    """Return the peak RSS (bytes) of a command and its children, and its duration in seconds.

    The command is terminated after `timeout` seconds, if given.
    """
    start_time, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak_bytes = max(
                peak_bytes,
                sum(member.memory_info().rss for member in (process, *process.children())),
            )
        if timeout and time.perf_counter() - start_time > timeout:
            process.terminate()
            process.wait()
            break
        time.sleep(0.02)
    else:
        assert process.returncode in (0, 4), arguments  # `live --once` on old bars exits with 4.
    return peak_bytes, time.perf_counter() - start_time


def _compute_peer_medians(measurements):
    peers = {
        name: samples for name, samples in measurements.items() if not name.startswith("Nahas")
    }
    return {
        name: median(sample["seconds"] for sample in samples) for name, samples in peers.items()
    }


def run_interleaved(candidates, repeats):
    """Call each of `candidates` with the round index, `repeats` times; return the results."""
    measurements, dropped_peers = {name: [] for name in candidates}, []
    for round_index in range(repeats):
        for name, measure in candidates.items():
            if name not in dropped_peers:
                measurements[name].append(measure(round_index))
        # Only the fastest peer counts, and the slow ones would take most of the time.
        peers = _compute_peer_medians(measurements)
        dropped_peers = [
            name for name, seconds in peers.items() if seconds > 1.3 * min(peers.values())
        ]
    return measurements


def print_table(title, header, rows):
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    print(f"## {title}\n", lines[0], "|---" * len(header) + "|", *lines[1:], sep="\n", end="\n\n")
    sys.stdout.flush()


def print_comparison(title, measurements, target, unit="ms"):
    """Print median times, and each Nahas candidate's speedup over the fastest peer."""
    scale = {"ms": 1000, "s": 1}[unit]
    times = {
        name: [scale * sample["seconds"] for sample in samples]
        for name, samples in measurements.items()
    }
    fastest_peer_time = scale * min(_compute_peer_medians(measurements).values())
    header, rows = ["Candidate", f"Median, {unit}", "Range", f"Speed (target {target:g}×)"], []
    for name, samples in times.items():
        ratio = fastest_peer_time / median(samples)
        speed = ""
        if name.startswith("Nahas"):
            speed = f"{ratio:.2f}×, {'met' if ratio >= target else 'missed'}"
        time_range = f"{min(samples):.3g}–{max(samples):.3g}" if len(samples) > 1 else "one round"
        rows.append([name, f"{median(samples):.3g}", time_range, speed])
        if scores := [
            100 * sample["return_r2"] for sample in measurements[name] if "return_r2" in sample
        ]:
            uncertainty = f" ± {stdev(scores):.2f}" if len(scores) > 1 else ""
            rows[-1].append(f"{mean(scores):.2f}{uncertainty}")
    print_table(title, header + ["Test return R², %"] * (len(rows[0]) > len(header)), rows)

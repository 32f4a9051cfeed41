"""The peak resident memory and CPU time of `nahas train` with a distribution at horizon 168.

python tests/benchmarks/long_horizon.py BAR_COUNT... [--set KEY=VALUE]...

Memory is that of the largest process, and the largest sampled sum over the command and its worker.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from contextlib import suppress
from subprocess import DEVNULL

import psutil

SETTINGS = [
    "data.source=simulated",
    "data.process=garch",
    "model.name=ridge",
    "distribution.method=gamlss",
    "window.horizon=168",
]


def measure_run(settings):
    command = [sys.executable, "-m", "nahas_core", "train", *(f"--set={item}" for item in settings)]
    start_usage, peak_total = resource.getrusage(resource.RUSAGE_CHILDREN), 0
    with tempfile.TemporaryDirectory() as home:
        process = psutil.Popen(command, env=os.environ | {"NAHAS_HOME": home}, stdout=DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                members = [process, *process.children(recursive=True)]
                peak_total = max(peak_total, sum(member.memory_info().rss for member in members))
            time.sleep(0.02)
    assert process.returncode == 0
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = sum(usage[:2]) - sum(start_usage[:2])
    return (
        f"{usage.ru_maxrss * 1024 / 1e9:.2f} GB, {peak_total / 1e9:.2f} GB in all, {seconds:.0f} s"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bar_counts", nargs="+", type=int)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    for bar_count in sorted(arguments.bar_counts):
        summary = measure_run([*SETTINGS, f"data.bars={bar_count}", *arguments.set])
        print(f"{bar_count:,} bars: {summary}", flush=True)

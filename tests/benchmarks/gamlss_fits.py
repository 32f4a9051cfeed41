"""`GAMLSS(...).fit(frame)` against ondil, R's gamlss and mgcv, on five covariates in mu and sigma.

python tests/benchmarks/gamlss_fits.py --ondil PYTHON --rscript RSCRIPT [--repeats N] [--jobs NO TF]

Each peer has its own process, is warmed up on a few rows, and times only its fit. The fits
are interleaved. A peer whose interpreter is not given is skipped. The exit status is 1 if deviances
disagree.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from nahas_gamlss import GAMLSS, find_family

BENCHMARK_DIRECTORY = Path(__file__).parent
WARM_UP_ROWS = 2000


class Job(NamedTuple):
    family: str
    shapes: tuple
    smooth: bool
    targets: dict
    """Each peer, with the speed-up to reach, if any."""

    def is_within_tolerance(self, deviance, difference):
        """Allow for ondil's convergence tolerance of 1e-5, and different smoothing parameters."""
        return abs(difference) <= 5 if self.smooth else -1e-3 <= difference <= 1e-5 * deviance


JOBS = {
    "NO": Job("NO", (), False, {"ondil": 4, "mgcv": None, "gamlss": None}),
    "TF": Job("TF", (5.0,), False, {"ondil": 15, "gamlss": None}),
    "JSU": Job("JSU", (-0.7, 1.5), False, {"gamlss": 20}),
    "TF-splines": Job("TF", (5.0,), True, {"gamlss": 30}),
}


def simulate_data(job, row_count):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((row_count, 5))
    mu = 1 + x @ [0.5, -0.4, 0.3, 0.2, 0.1] + job.smooth * np.sin(2 * x[:, 0])
    log_sigma = x @ [0.3, -0.2, 0.1, 0.1, 0] + job.smooth * 0.3 * np.cos(2 * x[:, 0])
    y = find_family(job.family).quantile(rng.random(row_count), mu, np.exp(log_sigma), *job.shapes)
    return pd.DataFrame(np.c_[y, x], columns=["y", "x1", "x2", "x3", "x4", "x5"])


def fit_nahas(job, path):
    frame = pd.read_csv(path)
    terms = ("s(x1)" if job.smooth else "x1") + " + x2 + x3 + x4 + x5"
    start_time = time.perf_counter()
    result = GAMLSS(family=job.family, mu=f"y ~ {terms}", sigma=f"~ {terms}").fit(frame)
    return time.perf_counter() - start_time, result.deviance


def fit_peer(process, peer, job, path):
    print(peer, job.family, job.smooth, path, sep="\t", file=process.stdin, flush=True)
    return tuple(map(float, process.stdout.readline().split()))


def time_fits(job, peers, directory, row_count, repeats):
    """Return each candidate's median fit time in seconds and its deviance."""
    candidates = {"nahas": fit_nahas} | {name: peers[name] for name in job.targets if name in peers}
    frame, warm_up_path, full_path = (
        simulate_data(job, row_count),
        directory / "few.csv",
        directory / "full.csv",
    )
    frame[:WARM_UP_ROWS].to_csv(warm_up_path, index=False)
    frame.to_csv(full_path, index=False)
    for run in candidates.values():
        run(job, warm_up_path)
    rounds = [
        {name: run(job, full_path) for name, run in candidates.items()} for _ in range(repeats)
    ]
    return {
        name: (median(results[name][0] for results in rounds), rounds[0][name][1])
        for name in candidates
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ondil", metavar="PYTHON")
    parser.add_argument("--rscript", metavar="RSCRIPT")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    programs = [
        (options.ondil, "gamlss_ondil.py", ["ondil"]),
        (options.rscript, "gamlss_fits.R", ["gamlss", "mgcv"]),
    ]
    all_match, peers = True, {}
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        for interpreter, script, names in programs:
            if interpreter:
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
                pipes["env"] = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # ondil's best setting
                process = stack.enter_context(
                    subprocess.Popen([interpreter, BENCHMARK_DIRECTORY / script], **pipes)
                )
                peers |= {name: partial(fit_peer, process, name) for name in names}
        print("| Job | Nahas | Peer | Peer time | Speed-up | Target | Deviance, peer − Nahas |")
        print("|---|---|---|---|---|---|---|")
        for name in options.jobs:
            job = JOBS[name]
            results = time_fits(job, peers, directory, options.rows, options.repeats)
            seconds, deviance = results.pop("nahas")
            if not results:
                print(f"| {name} | {seconds:.3f} s | none | | | | |")
            for peer, (peer_seconds, peer_deviance) in results.items():
                difference, target = peer_deviance - deviance, job.targets[peer]
                all_match &= (is_match := job.is_within_tolerance(deviance, difference))
                print(
                    f"| {name} | {seconds:.3f} s | {peer} | {peer_seconds:.2f} s "
                    f"| {peer_seconds / seconds:.1f}× | {f'{target}×' if target else ''} "
                    f"| {difference:+.2g}{'' if is_match else ' (disagrees)'} |",
                    flush=True,
                )
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())

"""The false alarm rate and power of the pooled verdict, and the cost of a large panel.

Usage: python tests/benchmarks/panels.py rates [PANEL_COUNT] | scale SYMBOL_COUNT [KEY=VALUE ...]
"""

import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import nahas_core as nahas
from nahas_core.application import Job, Settings, parse_overrides
from nahas_core.data.simulated import SimulatedOptions, simulate_market
from nahas_core.pipeline.run import run_job
from nahas_core.plugin import Candles, Panel, Registry

COIN_DIRECTORY = Path(__file__).parents[3] / "shared/data/panel"
BAR_COUNT = 10_000
SETTINGS = {"model": {"name": "ridge"}, "window": {"size": 12}, "data": {"symbols": "all"}}


def measure_rates(panel_count=400):
    """Train pooled ridge on blocks of real returns, whose signs are randomized together."""
    closes = {
        path.name.partition("_")[0]: nahas.data_export(path).set_index("time").close
        for path in sorted(COIN_DIRECTORY.iterdir())
    }
    returns = pd.DataFrame(closes).dropna().pct_change().dropna()
    times, registry = np.arange(BAR_COUNT) * 3_600_000, Registry()
    settings = Settings.model_validate(SETTINGS)

    def has_signal(columns):
        members = {
            name: Candles(times, {"close": np.cumprod(1 + np.asarray(values))})
            for name, values in columns.items()
        }
        label = run_job(Job(settings, Panel(members)), registry).result.verdict.label
        return label in ("skill", "information")

    counts, power_count = Counter(), panel_count // 4
    for seed in range(panel_count):
        rng = np.random.default_rng(seed)
        start_index = rng.integers(len(returns) - BAR_COUNT)
        block = returns[start_index : start_index + BAR_COUNT]
        counts["no signal"] += has_signal(block.mul(rng.choice([-1, 1], BAR_COUNT), axis=0))
        if seed < power_count:
            for name, shape in [("together", (BAR_COUNT, 1)), ("independent", block.shape)]:
                noise = block * rng.choice([-1, 1], shape)
                planted = {symbol: lfilter([1], [1, -0.05], noise[symbol]) for symbol in noise}
                counts[f"AR(1) 0.05, signs {name}, pool"] += has_signal(planted)
            counts["AR(1) 0.05, BTCUSDT alone"] += has_signal({"BTCUSDT": planted["BTCUSDT"]})
    for name, count in counts.items():
        print(f"{name}: {count} of {panel_count if name == 'no signal' else power_count}")


def measure_scale(symbol_count, overrides):
    """Train on `symbol_count` simulated files of 40,000 bars, in this process."""
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(symbol_count):
            options = SimulatedOptions(bars=40_000, process="ar1", phi=0.1, seed=seed)
            candles = simulate_market(options)
            frame = pd.DataFrame({"time": candles.times, **candles.columns})
            frame.to_parquet(f"{directory}/S{seed}_1h.parquet")
        start_time = time.perf_counter()
        settings = {"data.symbols": "all", "study.engine": "inline", **overrides}
        run = nahas.train(f"{directory}/*.parquet", settings)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    print(
        f"{symbol_count} symbols: {time.perf_counter() - start_time:.0f} s, "
        f"{usage.ru_utime + usage.ru_stime:.0f} CPU s, {usage.ru_maxrss / 2**20:.2f} GiB, "
        f"{run.timing.steps:,} updates, return R² {run.test.return_r2:.2%}, "
        f"report {Path(run.report).stat().st_size / 2**20:.1f} MiB"
    )


if __name__ == "__main__":
    if sys.argv[1] == "rates":
        measure_rates(*map(int, sys.argv[2:]))
    else:
        measure_scale(int(sys.argv[2]), parse_overrides(sys.argv[3:]))

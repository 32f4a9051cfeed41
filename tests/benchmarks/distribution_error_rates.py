"""The rate of the distribution verdict `skill` on processes where no model beats the baselines.

python tests/benchmarks/distribution_error_rates.py [SERIES_COUNT]

Needs nahas-gamlss. With AR(1) returns only the mean is predictable. In the last process, volume
predicts the next bar's volatility, which no baseline can model, so there `skill` is correct.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
from harness import CORE_COUNT, print_table

from nahas_core.config.settings import Settings
from nahas_core.config.tree import merge_config
from nahas_core.contracts.registry import Registry
from nahas_core.data.simulated import SimulatedOptions, simulate_market
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.run import run_job
from nahas_core.plugin import Candles

PROCESSES = {
    "Random walk": {"process": "random_walk"},
    "GARCH-t": {"process": "garch"},
    "Drift": {"process": "random_walk", "drift": 0.0003},
    "AR(1), φ = 0.3": {"process": "ar1", "phi": 0.3},
    "Intraday seasonal volatility": {"process": "random_walk", "seasonal_amplitude": 0.5},
    "Volume predicts volatility": {"process": "random_walk", "volume_effect": 0.3},
}
RIDGE = {"model.name": "ridge", "window.size": 16}
MODELS = {
    "GAMLSS": {"model.name": "gamlss"},
    "Ridge + GAMLSS": RIDGE | {"distribution.method": "gamlss"},
    "Ridge + conformal": RIDGE | {"distribution.method": "conformal"},
}
REGISTRY = Registry()


def simulate_bars(seed, seasonal_amplitude=0, volume_effect=0, **process):
    candles = simulate_market(SimulatedOptions(**process, bars=6000, seed=seed))
    if not (seasonal_amplitude or volume_effect):
        return candles
    returns = np.diff(np.log(candles.columns["close"]), prepend=np.log(100))
    returns *= 1 + seasonal_amplitude * np.sin(2 * np.pi * np.arange(len(returns)) / 24)
    log_volume = np.random.default_rng([seed, 1]).normal(size=len(returns))
    returns[1:] *= np.exp(volume_effect * log_volume[:-1])
    columns = {"close": 100 * np.exp(returns.cumsum()), "volume": np.exp(log_volume)}
    return Candles(candles.times, columns)


def has_skill(process, settings, seed):
    job = Job(Settings.model_validate(merge_config({}, settings)), simulate_bars(seed, **process))
    return run_job(job, REGISTRY).result.distribution.verdict.label == "skill"


if __name__ == "__main__":
    series_count, rows = int(sys.argv[1]) if sys.argv[1:] else 400, []
    with ProcessPoolExecutor(CORE_COUNT) as pool:
        for name, horizon in product(PROCESSES, (1, 24)):
            rows.append([name, str(horizon)])
            for model in MODELS.values():
                trial = partial(has_skill, PROCESSES[name], model | {"window.horizon": horizon})
                rows[-1].append(
                    f"{sum(pool.map(trial, range(series_count), chunksize=5)) / series_count:.1%}"
                )
    print_table(
        f"Distribution skill in {series_count} series", ["Process", "Horizon", *MODELS], rows
    )

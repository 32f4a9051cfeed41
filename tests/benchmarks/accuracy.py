"""Test return R² under each `train.supervision`, on signals that no default was tuned on.

python tests/benchmarks/accuracy.py MODEL BARS HORIZON SEED_COUNT [SIGNAL ...]

`last` is the method of 0.2.0. Each seed draws both a market and a network.
"""

import os
import sys
import tempfile
from itertools import product

import numpy as np
from signals import simulate_signal

import nahas_core as nahas

HELD_OUT_SIGNALS = ("linear", "threshold", "long_memory")


def measure_return_r2(signal, bar_count, seed, settings):
    candles = simulate_signal(signal, bar_count, seed + 1)
    return 100 * nahas.train(candles, settings | {"train.seed": seed}).test.return_r2


def main(model, bar_count, horizon, seed_count, *signals):
    for signal, supervision in product(signals or HELD_OUT_SIGNALS, ("sequence", "last")):
        settings = {"model.name": model, "window.horizon": int(horizon)}
        settings |= {"train.supervision": supervision, "study.engine": "inline"}
        scores = [
            measure_return_r2(signal, int(bar_count), seed, settings)
            for seed in range(int(seed_count))
        ]
        print(
            f"{signal}, {supervision}: mean {np.mean(scores):.2f}%, by seed {np.round(scores, 2)}"
        )
        sys.stdout.flush()


if __name__ == "__main__":
    os.environ.pop("NAHAS_DATABASE_URL", None)
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAHAS_HOME"] = home
        main(*sys.argv[1:])

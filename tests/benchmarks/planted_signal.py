"""How much of a planted AR(1) signal each model recovers, and its verdict on a random walk.

python tests/benchmarks/planted_signal.py MODEL PROCESS SEED...

PROCESS is ar1 or random_walk; `ar1=0.2` sets the coefficient.
"""

import sys

import numpy as np

import nahas_core as nahas

DEFAULT_PHI = 0.15


def main(model, process, *seeds):
    process, _, phi = process.partition("=")
    phi = float(phi or DEFAULT_PHI)
    for seed in map(int, seeds):
        data = {"source": "simulated", "process": process, "phi": phi, "seed": seed}
        if model == "ridge":
            data["columns"] = ["close"]
        result = nahas.train(settings={"data": data, "model.name": model, "study.engine": "inline"})
        test = nahas.export(result.run)
        returns = (test.actual / test["last"] - 1).to_numpy()
        true_mean = phi * returns[:-1] * (process == "ar1")
        oracle_r2 = 1 - np.sum((returns[1:] - true_mean) ** 2) / np.sum(returns[1:] ** 2)
        print(
            f"{model} {process} seed {seed}: {result.verdict.label}, return R² "
            f"{result.test.return_r2:.2%}, true model {oracle_r2:.2%}, "
            f"selected {result.curve.axis} {result.curve.chosen:g}, "
            f"{result.timing.fit_seconds:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])

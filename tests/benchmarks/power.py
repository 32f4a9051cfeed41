"""The labels of a trained model on GARCH-t markets with a weak AR(1) signal.

Usage: python tests/benchmarks/power.py MODEL CORRELATION MARKET_COUNT
Each market has 58,500 bars, of which a year of hours are test bars.
"""

import os
import sys
import tempfile

import pandas as pd

import nahas_core as nahas
from nahas_selftest.markets import simulate_case_market


def main(model, correlation, market_count):
    detection_count = 0
    for seed in range(int(market_count)):
        candles = simulate_case_market("garch_signal", 58_500, seed, phi=float(correlation))
        frame = pd.DataFrame({"time": pd.to_datetime(candles.times, unit="ms"), **candles.columns})
        result = nahas.train(frame, {"model.name": model, "study.engine": "inline"})
        detection_count += result.verdict.label in ("skill", "information")
        print(f"{result.verdict.label}: detected in {detection_count} of {seed + 1}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAHAS_HOME"] = home
        main(*sys.argv[1:])

"""A whole ARIMA or LightGBM backtest, one bar ahead, in Nahas and in darts.

python tests/benchmarks/competitors.py FILE DARTS_PYTHON {arima,lightgbm}

Each is a new process that reads the closes of FILE, fits on 70% and forecasts the last 15%. Nahas
also forecasts the other splits, tests the forecasts and writes a report.
Times are medians of three alternating rounds.
"""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

ARIMA = {"p": 1, "d": 1, "q": 1}
LIGHTGBM = {
    "num_iterations": 100,
    "early_stopping_rounds": 0,
    "learning_rate": 0.03,
    "num_leaves": 7,
    "min_data_in_leaf": 50,
    "max_bin": 63,
}
WINDOW_SIZE = 96


def run_darts(name, path):
    import numpy as np
    import pandas as pd
    from darts import TimeSeries, models

    returns = np.diff(np.log(pd.read_csv(path).rename(columns=str.lower)["close"].to_numpy()))
    series = TimeSeries.from_values(returns / returns.std())
    if name == "arima":
        model = models.ARIMA(**ARIMA | {"d": 0}, trend="c")
    else:
        model = models.LightGBMModel(WINDOW_SIZE, **LIGHTGBM, verbose=-1)
    model.fit(series[: int(0.7 * len(series))])
    model.historical_forecasts(series, start=0.85, retrain=False)


def measure_seconds(command):
    with tempfile.TemporaryDirectory() as home:
        start_time = time.perf_counter()
        subprocess.run(
            command, env=os.environ | {"NAHAS_HOME": home}, check=True, capture_output=True
        )
        return time.perf_counter() - start_time


if __name__ == "__main__" and sys.argv[1] == "--darts":
    run_darts(*sys.argv[2:])
elif __name__ == "__main__":
    path, darts_python, name = sys.argv[1:]
    options = {"name": name, **{"lightgbm": LIGHTGBM, "arima": ARIMA}[name]}
    settings = {f"model.{key}": value for key, value in options.items()}
    settings |= {"data.columns": "close", "window.size": WINDOW_SIZE}
    arguments = [f"--set={key}={value}" for key, value in settings.items()]
    commands = (
        [sys.executable, "-m", "nahas_core", "train", path, *arguments],
        [darts_python, __file__, "--darts", name, path],
    )
    rounds = [[measure_seconds(command) for command in commands] for _ in range(3)]
    nahas, darts = map(median, zip(*rounds, strict=True))
    print(f"{name}: Nahas {nahas:.1f} s, darts {darts:.1f} s, {darts / nahas:.1f}×")

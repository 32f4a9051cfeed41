"""Labels of inputs that have no skill, and of clean controls, on real hourly candles.

Usage: python tests/benchmarks/false_skill.py FILE...
Each file is a CSV with open_time (ms), open, high, low, close, volume and quote_volume.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import nahas_core as nahas

RIDGE = {"model.name": "ridge", "study.engine": "inline"}
JUDGED_BAR_COUNT = 8760


def build_table(bars, forecast, actual=None):
    """Return a one-step table of the last year; `forecast` is indexed by its origin."""
    actual = bars.close if actual is None else actual
    table = pd.DataFrame({"time": bars.time, "actual": actual, "forecast": forecast.shift()})
    return table[-JUDGED_BAR_COUNT:]


def build_multi_step_table(bars, horizon, get_forecast):
    frames = [
        pd.DataFrame(
            {
                "origin": bars.time,
                "time": bars.time.shift(-step),
                "actual": bars.close.shift(-step),
                "forecast": get_forecast(step),
            }
        )[-3000:-horizon]
        for step in range(1, horizon + 1)
    ]
    return pd.concat(frames)


def iterate_null_cases(bars, rng):
    close, returns = bars.close, bars.close.pct_change()
    noise = 1 + 0.1 * returns.std() * rng.normal(size=len(bars))
    ohlcv = bars.drop(columns="quote_volume")

    drifting = close * np.cumprod(1 + 3e-4 * (bars.index >= len(bars) - JUDGED_BAR_COUNT))
    table = build_table(bars, drifting * 1.0003, drifting).assign(drift=drifting.shift())
    yield "constant after a change in drift", nahas.judge, table, {}
    ramp = drifting * (1 + np.linspace(-2e-3, 6e-4, len(bars)))
    yield "ramp after a change in drift", nahas.judge, table.assign(forecast=ramp.shift()), {}

    table = build_multi_step_table(bars, 12, lambda step: close.shift(-step * (step > 3)))
    yield "true price from step 4", nahas.judge, table, {}
    table = build_multi_step_table(
        bars, 24, lambda step: close * noise * (1 + (step == 24) * returns.shift(-1))
    )
    yield "next return added to step 24", nahas.judge, table, {}
    is_leak = rng.random(len(bars)) < 0.03
    table = build_table(bars, close.where(~is_leak, close.shift(-1)))
    yield "true price in 3% of rows", nahas.judge, table, {}
    table = build_table(bars, (close * noise).where(~is_leak, close.shift(-1)))
    yield "true price in 3% of noisy rows", nahas.judge, table, {}
    is_in_sample = bars.index < len(bars) - 0.93 * JUDGED_BAR_COUNT
    table = build_table(bars, (close * noise).where(~is_in_sample, close.shift(-1) * noise))
    yield "in-sample fit in the first 7%", nahas.judge, table, {}

    naive = build_table(bars, close).assign(cutoff=bars.time.shift())
    yield "cutoffs six bars apart", nahas.judge, naive[::6], {}
    yield "every sixth row, no cutoff", nahas.judge, naive[::6].drop(columns="cutoff"), {}
    table = build_table(bars, close * noise)
    yield "one hour missing every day", nahas.judge, table[table.time.dt.hour != 3], {}
    table = table.sample(frac=0.97, random_state=0).sort_index()
    yield "missing rows, stale last", nahas.judge, table.assign(last=table.actual.shift()), {}

    absolute = {"data.changes": "absolute"}
    yield "returns as a level, zero", nahas.judge, build_table(bars, 0 * close, returns), absolute
    yield (
        "gross returns as a price",
        nahas.judge,
        build_table(bars, noise + 0 * close, 1 + returns),
        {},
    )
    daily_returns = close.pct_change(24)
    table = build_table(bars, daily_returns, daily_returns)
    yield "overlapping returns", nahas.judge, table, {"data.changes": "returns"}

    vwap = (bars.quote_volume / bars.volume).where(bars.volume > 0, close)
    yield "ridge on VWAP", nahas.train, ohlcv.assign(close=vwap.clip(bars.low, bars.high)), RIDGE
    midpoints = ohlcv.assign(close=(bars.high + bars.low) / 2)
    yield "ridge on (high + low)/2", nahas.train, midpoints, RIDGE
    yield "the same, 12 steps", nahas.train, midpoints, RIDGE | {"window.horizon": 12}
    yield "the same, without opens", nahas.train, midpoints.drop(columns="open"), RIDGE
    yield "the same, close alone", nahas.train, midpoints[["time", "close"]], RIDGE
    yield "ridge on the high", nahas.train, ohlcv, RIDGE | {"data.target": "high"}
    yield "ridge on the open", nahas.train, ohlcv, RIDGE | {"data.target": "open"}
    signs = rng.choice([-1, 0, 1], len(bars), p=[0.002, 0.996, 0.002])
    misprints = ohlcv.assign(close=close * (1 + 0.1 * signs))
    yield "ridge on 10% misprints", nahas.train, misprints, RIDGE
    yield "the same, close alone", nahas.train, misprints[["time", "close"]], RIDGE
    yield (
        "ridge on 2% misprints",
        nahas.train,
        ohlcv.assign(close=close * (1 + 0.02 * signs)),
        RIDGE,
    )


def iterate_controls(bars):
    ohlcv = bars.drop(columns="quote_volume")
    yield "clean: ridge", nahas.train, ohlcv, RIDGE
    yield "clean: ridge, 24 steps", nahas.train, ohlcv, RIDGE | {"window.horizon": 24}
    for coefficient in (-0.02, 0.02):
        table = build_table(bars, bars.close * (1 + coefficient * bars.close.pct_change()))
        yield f"clean: AR({coefficient})", nahas.judge, table.assign(open=bars.open), {}
    returns = bars.close.pct_change().fillna(0).ewm(alpha=0.85, adjust=False).mean() / 0.85
    planted = pd.DataFrame({"time": bars.time, "close": 100 * np.cumprod(1 + returns)})
    yield "planted AR(1) of 0.15", nahas.train, planted, RIDGE


def describe_outcome(command, frame, settings):
    try:
        verdict = command(frame, settings).verdict
    except nahas.NahasError:
        return "refused"
    return " ".join([verdict.label, *verdict.flags])


def main(paths):
    for path in paths:
        bars = pd.read_csv(path)
        bars["time"] = pd.to_datetime(bars.open_time, unit="ms")
        bars = bars[["time", "open", "high", "low", "close", "volume", "quote_volume"]]
        print(Path(path).name)
        cases = [*iterate_null_cases(bars, np.random.default_rng(0)), *iterate_controls(bars)]
        for name, *arguments in cases:
            print(f"  {name:36}{describe_outcome(*arguments)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["NAHAS_HOME"] = home
        main(sys.argv[1:])

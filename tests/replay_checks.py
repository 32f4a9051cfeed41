"""The assertion that a replay reproduces a run's test forecasts, shared with plugin tests."""

import numpy as np
import pandas as pd

import nahas_core as nahas


def inject_faults(bars, row):
    """Return `bars` with a gap at `row`, followed by a missing close and missing volumes."""
    bars = bars.copy()
    bars.loc[row + 9, "close"] = bars.loc[row + 20 : row + 60, "volume"] = np.nan
    return bars.drop([row, row + 1])


def assert_replay_reproduces(settings, bars=3600):
    """Assert that 500 replayed bars match the stored forecasts and quantiles to 1e-6 in returns."""
    data_settings = {"source": "simulated", "process": "ar1", "phi": 0.4, "bars": bars}
    prices = inject_faults(nahas.data_export(None, {"data": data_settings}), int(0.9 * bars))
    inline_engine = {"study.engine": "inline"}
    run = nahas.train(
        prices, {"model.name": "ridge", "window.size": 16, **inline_engine, **settings}
    ).run
    forecasts = nahas.live(run, settings=inline_engine, replay=prices, bars=500).forecasts
    replayed = pd.DataFrame(
        {
            "origin": pd.Timestamp(forecast.origin),
            "step": forecast.step,
            "forecast": forecast.forecast,
        }
        | {f"q{level}": value for level, value in forecast.quantiles.items()}
        for forecast in forecasts
    ).set_index(["origin", "step"])
    stored = nahas.export(run).set_index(["origin", "step"]).loc[: replayed.index[-1]]
    assert replayed.index[0] == stored.index[0]
    assert len(stored) > 0.95 * len(replayed)
    columns = [name for name in stored if name == "forecast" or name.startswith("q")]
    assert (stored[columns].div(stored["last"], axis=0) - 1).abs().max(axis=None) > 1e-4
    differences = (replayed.loc[stored.index, columns] - stored[columns]).div(
        stored["last"], axis=0
    )
    assert differences.abs().max(axis=None) < 1e-6

"""Candles with a planted signal, for measuring test error."""

import numpy as np
import pandas as pd

VOLATILITY = 0.005
#: The conditional mean of the next return given the earlier returns, both over `VOLATILITY`.
SIGNALS = {
    "ar1": lambda past: 0.15 * past[-1],
    "nonlinear": lambda past: 0.2 * abs(past[-3]) * np.sign(past[-1]) - 0.03 * past[-24:].sum(),
    # The settings of sequence supervision were chosen on the two above, never on those below.
    "linear": lambda past: -0.2 * past[-2] + 0.12 * past[-5],
    "threshold": lambda past: past[-1] * (0.3 if past[-4:-1].sum() > 0 else -0.15),
    "long_memory": lambda past: 0.017 * past[-80:] @ np.linspace(0, 1, 80),
}


def simulate_signal(name, bar_count, seed=0):
    """Return `bar_count` hourly candles whose returns have the conditional mean `SIGNALS[name]`."""
    rng, history_length = np.random.default_rng(seed), 100
    returns = rng.standard_normal(history_length + bar_count)
    for index in range(history_length, len(returns)):
        returns[index] += SIGNALS[name](returns[:index])
    returns = returns[history_length:]
    close = 100 * np.cumprod(1 + VOLATILITY * returns)
    opens = np.concatenate([[100], close[:-1]])
    wicks = np.exp(VOLATILITY / 2 * np.abs(rng.standard_normal((2, bar_count))))
    return pd.DataFrame(
        {
            "time": pd.date_range("2020-01-01", periods=bar_count, freq="h", tz="UTC"),
            "open": opens,
            "high": np.maximum(opens, close) * wicks[0],
            "low": np.minimum(opens, close) / wicks[1],
            "close": close,
            "volume": 1000 * (1 + np.abs(returns)) * rng.lognormal(0, 0.5, bar_count),
        }
    )

"""Markets with a known signal, backtested with forecasts that are fitted on earlier bars."""

import numpy as np
from scipy.signal import lfilter

from nahas_backtest.command import backtest_forecasts
from nahas_core.application import CostSettings, Forecasts

HOUR_MS = 3_600_000


def build_forecasts(returns, predicted, horizon=1):
    """Return hourly forecasts. `predicted[i]` is the expected return per bar from bar i on."""
    close = 100 * np.cumprod(np.append(1, 1 + returns))
    origins, steps = np.arange(len(close) - horizon), np.arange(1, horizon + 1)
    rows = origins[:, None] + steps
    levels = close[origins, None] * (1 + predicted[origins, None] * steps)
    return Forecasts(
        origins * HOUR_MS, rows * HOUR_MS, close[origins], close[rows], levels[None], "relative"
    )


def simulate_splits(seed, bar_count, correlation=0.0, horizon=1, symbol_count=1):
    """Return validation and test forecasts of `bar_count` bars each.

    Returns have Student t shocks, stochastic volatility and a factor common to all symbols. Their
    mean is an AR(1) with coefficient 0.9, which the forecast observes with noise. Without
    `correlation` prices are random walks, and the forecast is momentum.
    """
    rng, shape = np.random.default_rng(seed), (symbol_count, 2 * bar_count)

    def draw_ar1(coefficient):
        return lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], rng.normal(size=shape))

    shocks = (rng.standard_t(4, shape) + rng.standard_t(4, shape[1])) / 2
    signal = 0.005 * correlation * draw_ar1(0.9)
    returns = signal + 0.005 * np.exp(0.4 * draw_ar1(0.99) - 0.16) * shocks
    if correlation:
        predicted = signal + 0.3 * signal.std() * rng.normal(size=shape)
    else:
        predicted = lfilter([0, 0.01], [1, -0.9], returns)
    splits = []
    for rows in (slice(bar_count), slice(bar_count, None)):
        members = {
            str(index): build_forecasts(returns[index, rows], predicted[index, rows], horizon)
            for index in range(symbol_count)
        }
        splits.append(
            Forecasts.stack_symbols(members, list(members)) if symbol_count > 1 else members["0"]
        )
    return splits


def run_backtest(splits, rule, fee_bp):
    validation, test = splits
    return backtest_forecasts(test, lambda: validation, CostSettings(rule=rule, fee_bp=fee_bp))

"""Prints the figures of docs/backtesting.md. Run it with tests/ on PYTHONPATH."""

import numpy as np
from backtest_simulation import run_backtest, simulate_splits

RULES = ("sign", "threshold", "volatility_target", "long_short")

if __name__ == "__main__":
    markets = (simulate_splits(seed, 8760, correlation=0.08) for seed in range(100))
    ratios = np.array(
        [
            [run_backtest(splits, rule, 10).net.sharpe or 0 for rule in RULES[:2]]
            for splits in markets
        ]
    )
    print("Net Sharpe ratio of sign and threshold:", ratios.mean(axis=0).round(2))
    print(
        "Fraction of markets in which threshold wins:",
        np.mean(ratios[:, 1] > ratios[:, 0]),
        flush=True,
    )
    for horizon, symbol_count in ((1, 1), (24, 1), (1, 4)):
        rules = RULES if symbol_count > 1 else RULES[:3]
        markets = (simulate_splits(seed, 2000, 0, horizon, symbol_count) for seed in range(500))
        is_positive = [
            [(run_backtest(splits, rule, 0).net.sharpe_lower or 0) > 0 for rule in rules]
            for splits in markets
        ]
        rates = dict(zip(rules, np.mean(is_positive, axis=0).tolist(), strict=True))
        print(f"Horizon {horizon}, {symbol_count} symbols, interval above zero:", rates, flush=True)

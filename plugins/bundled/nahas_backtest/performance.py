"""Performance statistics of a strategy's returns."""

import numpy as np

from nahas_backtest.results import Performance
from nahas_core.application import compute_equity, safe_divide
from nahas_core.plugin import Floats
from nahas_study.api import compute_standard_error


def measure_performance(returns: Floats, bars_per_year: float) -> Performance:
    """Return the performance of the [1, bar] `returns`."""
    equity, (bar_returns,) = compute_equity(returns), returns
    ratio = safe_divide(bar_returns.mean(), bar_returns.std())
    scores = (bar_returns - bar_returns.mean()) / (bar_returns.std() or 1)
    # The influence function of mean / standard deviation (Ledoit and Wolf 2008). Each bar's return
    # is counted once whatever the horizon, so the terms do not overlap.
    half_width = 1.96 * compute_standard_error(scores - ratio / 2 * (scores**2 - 1), 1)
    factor = np.sqrt(bars_per_year)
    return Performance(
        total_return=equity[-1] - 1,
        max_drawdown=(1 - equity / np.maximum.accumulate(np.maximum(equity, 1))).max(),
        sharpe=factor * ratio,
        sharpe_lower=factor * (ratio - half_width),
        sharpe_upper=factor * (ratio + half_width),
    )

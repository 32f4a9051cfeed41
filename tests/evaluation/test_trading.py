from dataclasses import replace

import numpy as np
import pytest
from point_forecasts import build_forecasts
from support import run_pipeline, simulate_candles

from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.trading import evaluate_trading

DAY = 86_400_000


def build_three_forecasts(origin_days):
    """Return a long and two short one-day forecasts."""
    last, origins = np.array([100.0, 103, 99]), DAY * np.array(origin_days)
    actual, forecast = np.array([[103.0], [99], [98]]), np.array([[[101.0], [102], [98]]])
    return Forecasts(
        origins, origins[:, None] + DAY, last, actual, forecast, "relative", {}, last + 1
    )


def test_consecutive_forecasts_fill_at_the_next_open_and_pay_the_last_exit():
    gross = np.array([104 / 101 - 1, 1 - 100 / 104, 1 - 98 / 100])
    net = gross - 0.001 * np.array([1, 2, 1])
    costs = evaluate_trading(build_three_forecasts([0, 1, 2]), fee_bp=10)
    assert costs.break_even_fee_bp == pytest.approx(1e4 * gross.sum() / 4)
    assert costs.net_sharpe == pytest.approx(net.mean() / net.std() * 365.25**0.5)
    assert costs.trade_count == 3


def test_sparse_forecasts_are_closed_at_their_horizon():
    gross = np.array([103 / 101 - 1, 1 - 99 / 104, 1 - 98 / 100])
    costs = evaluate_trading(build_three_forecasts([0, 7, 14]), fee_bp=10)
    assert costs.break_even_fee_bp == pytest.approx(1e4 * gross.sum() / 6)
    assert costs.trade_count == 6


def test_sparse_multi_step_forecasts_earn_the_return_to_their_horizon():
    dense = build_forecasts(simulate_candles(2000).columns["close"], lambda last: last, horizon=3)
    sparse = dense.select_samples(dense.origins[::10])
    bar_returns = sparse.actual / np.column_stack([sparse.last, sparse.actual[:, :-1]]) - 1
    profits = np.sign(sparse.predicted[:, -1]) * bar_returns.sum(axis=1)
    assert evaluate_trading(sparse, 0).break_even_fee_bp == pytest.approx(1e4 * profits.mean() / 2)


def test_standard_error_matches_the_dispersion_over_markets():
    closes = [simulate_candles(300, seed=seed).columns["close"] for seed in range(300)]
    results = [evaluate_trading(build_forecasts(close, lambda last: last), 0) for close in closes]
    standard_error = np.mean([costs.break_even_fee_standard_error_bp for costs in results])
    dispersion = np.std([costs.break_even_fee_bp for costs in results])
    assert standard_error == pytest.approx(dispersion, rel=0.15)


@pytest.mark.parametrize(
    ("target", "has_costs"), [("volume", False), ("flow", False), ("adjusted", True)]
)
def test_only_a_price_has_costs(target, has_costs):
    candles = simulate_candles()
    extra_columns = {"flow": candles.columns["volume"], "adjusted": candles.columns["close"] / 2}
    candles = replace(candles, columns={**candles.columns, **extra_columns})
    assert bool(run_pipeline(candles, {"data.target": target}).result.costs) == has_costs

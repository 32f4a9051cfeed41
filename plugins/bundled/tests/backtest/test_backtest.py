"""`backtest`."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from backtest_simulation import build_forecasts, run_backtest, simulate_splits
from hypothesis import given, settings, strategies as st
from support import INLINE_RIDGE_SETTINGS, invoke_cli, simulate_frame

import nahas_core as nahas
from nahas_backtest.rules import compute_threshold_signals, fit_rule

BARS = simulate_frame(1500, process="ar1", phi=0.3)
RULES = ["sign", "threshold", "volatility_target", "long_short"]


def trade_one_by_one(forecasts, horizon, cost, threshold=None):
    """Return the equity after each bar, and the trade count, of an account of cash and units."""
    decisions = forecasts[forecasts.step == horizon]
    closes = forecasts.drop_duplicates("time").actual.tolist()
    prices = [*decisions.next_open, *closes[len(decisions) - 1 :]]
    signals = []
    for predicted in decisions.forecast / decisions["last"] - 1:
        is_weak = threshold is not None and abs(predicted) <= threshold
        signals.append((signals[-1] if signals else 0) if is_weak else np.sign(predicted))
    equity, position, trade_count = [1.0], 0, 0
    for bar in range(len(closes)):
        target = sum(signals[max(0, bar - horizon + 1) : bar + 1]) / horizon
        traded = abs(target - position) + (abs(target) if bar == len(closes) - 1 else 0)
        units = target * equity[-1] / prices[bar]
        cash = equity[-1] - units * prices[bar] - cost * traded * equity[-1]
        equity.append(cash + units * prices[bar + 1])
        trade_count, position = trade_count + (target != position), target
    return np.array(equity), trade_count + (position != 0)


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize("rule", ["sign", "threshold"])
def test_backtest_matches_trade_by_trade_account(rule, horizon):
    opens = BARS.open * np.random.default_rng(0).uniform(0.999, 1.001, len(BARS))
    bars = BARS.assign(open=opens.clip(BARS.low, BARS.high))
    run = nahas.train(bars, {**INLINE_RIDGE_SETTINGS, "window.horizon": horizon, "costs.fee_bp": 1})
    result = nahas.backtest(run, {"costs.rule": rule, "costs.slippage_bp": 0.5})
    threshold = result.parameters.get("threshold")
    equity, trade_count = trade_one_by_one(nahas.export(run), horizon, 1.5e-4, threshold)
    returns = equity[1:] / equity[:-1] - 1
    assert result.equity.net == pytest.approx(equity[1:], rel=1e-9)
    assert result.trade_count == trade_count
    assert result.net.sharpe == pytest.approx(returns.mean() / returns.std() * np.sqrt(8766))
    assert result.net.max_drawdown == pytest.approx(1 - min(equity / pd.Series(equity).cummax()))


def test_default_backtest_reproduces_the_costs_of_the_run():
    run = nahas.train(
        {"A": BARS, "B": simulate_frame(1500, seed=1), "C": simulate_frame(1500, seed=2)},
        INLINE_RIDGE_SETTINGS,
    )
    long_short = nahas.backtest(run, {"costs.rule": "long_short"})
    assert nahas.backtest(run).net.sharpe == pytest.approx(run.costs.net_sharpe)
    assert long_short.net.sharpe == pytest.approx(run.cross_section.long_short.net_sharpe)


def test_threshold_rule_holds_its_position_until_the_opposite_threshold():
    forecasts = build_forecasts(np.zeros(6), np.array([1, 3, -1, -3, 1, 3]) / 100)
    assert compute_threshold_signals(forecasts, 0.02).tolist() == [[0, 1, 1, -1, -1, 1]]


def test_volatility_target_halves_the_position_if_volatility_doubles():
    returns = 0.01 * (-1) ** np.arange(400)
    validation, test = (build_forecasts(scale * returns, np.full(400, 1e-3)) for scale in (1, 2))
    signals = fit_rule("volatility_target", lambda: validation, 0).compute_signals(test)
    assert signals[0, 10:] == pytest.approx(0.5)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from(RULES), st.sampled_from([1, 4]), st.integers(20, 180))
def test_signals_do_not_depend_on_later_bars(rule, horizon, origin_index):
    validation, test = simulate_splits(origin_index, 200, 0.3, horizon, symbol_count=3)
    origin = np.unique(test.origins)[origin_index]
    is_later = test.origins > origin
    changed = replace(
        test,
        actual=np.where(test.times > origin, 1.5 * test.actual, test.actual),
        last=np.where(is_later, 0.5 * test.last, test.last),
    )
    compute_signals = fit_rule(rule, lambda: validation, 1).compute_signals
    assert (compute_signals(changed) == compute_signals(test))[:, ~is_later].all()


def test_threshold_beats_sign_after_costs_on_a_persistent_signal():
    splits = simulate_splits(0, 8760, correlation=0.08)
    assert (
        run_backtest(splits, "threshold", 10).net.sharpe
        > run_backtest(splits, "sign", 10).net.sharpe
    )


def test_interval_is_rarely_above_zero_on_random_walks():
    results = [run_backtest(simulate_splits(seed, 500), "sign", 0) for seed in range(300)]
    assert 0 < np.mean([result.net.sharpe_lower > 0 for result in results]) <= 0.05


def test_threshold_rule_never_trades_if_costs_exceed_every_gain():
    result = run_backtest(simulate_splits(0, 300), "threshold", 5000)
    assert (result.parameters, result.trade_count) == ({"threshold": None}, 0)


def test_backtest_keys_do_not_change_job_ids():
    base = {**INLINE_RIDGE_SETTINGS, "split.folds": 1, "study.seeds": [0]}
    variants = {}, {"costs.rule": "threshold", "costs.slippage_bp": 3}, {"costs.fee_bp": 3}
    ids = [nahas.study(BARS, base | keys, dry_run=True).planned[0].run for keys in variants]
    assert [run_id == ids[0] for run_id in ids] == [True, True, False]


def test_command_prints_summary_and_equity_curve():
    result = nahas.backtest(nahas.train(BARS, INLINE_RIDGE_SETTINGS))
    curve = pd.read_csv(io.StringIO(invoke_cli("backtest", "latest", "--equity")))
    assert curve.net.tolist() == pytest.approx(result.equity.net)
    assert f"{result.net.sharpe:.2f}" in invoke_cli("backtest", "latest")


def test_invalid_settings_are_refused():
    run = nahas.train(BARS, INLINE_RIDGE_SETTINGS)
    for overrides, message in [
        ({"costs.rule": "long_short"}, "panel"),
        ({"costs.rule": "martingale"}, "costs.rule"),
        ({"costs.slippage_bp": -1}, "slippage_bp"),
        ({"costs.fee_bp": float("inf")}, "fee_bp"),
        ({"window.size": 3}, "window.size"),
    ]:
        with pytest.raises(nahas.NahasError, match=message):
            nahas.backtest(run, overrides)


def test_judged_run_has_no_validation_to_fit_a_rule_on():
    run = nahas.judge(BARS[["time", "close"]].assign(forecast=1.001 * BARS.close.shift()))
    assert nahas.backtest(run).trade_count == 2
    with pytest.raises(nahas.NahasError, match="validation"):
        nahas.backtest(run, {"costs.rule": "threshold"})

"""Inputs without skill that a naive evaluation labels skill or information."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import INLINE_RIDGE_SETTINGS, run_pipeline, simulate_frame

import nahas_core as nahas
from nahas_selftest.markets import simulate_case_market

BARS = simulate_frame(3000, process="garch")
CLOSE, RETURNS = BARS.close, BARS.close.pct_change()
NOISY_CLOSE = CLOSE * np.random.default_rng(1).normal(1, 5e-4, len(BARS))
IS_LEAKED = np.random.default_rng(2).random(len(BARS)) < 0.03


def build_table(forecast, actual=CLOSE):
    """Return a one-step table. `forecast` is indexed by its origin."""
    return pd.DataFrame({"time": BARS.time, "actual": actual, "forecast": forecast.shift()})


def build_multi_step_table(horizon, get_forecast):
    frames = [
        pd.DataFrame(
            {
                "origin": BARS.time,
                "time": BARS.time.shift(-step),
                "actual": CLOSE.shift(-step),
                "forecast": get_forecast(step),
            }
        )[:1000]
        for step in range(1, horizon + 1)
    ]
    return pd.concat(frames)


@pytest.mark.parametrize("predicted", [5e-4, np.linspace(0, 1e-3, len(BARS))], ids=["flat", "ramp"])
def test_forecast_of_a_changed_drift_has_no_skill(predicted):
    close = CLOSE * 1.0006**CLOSE.index
    result = nahas.judge(build_table(close * (1 + predicted), close).assign(drift=close.shift()))
    assert result.tests.signal.statistic > 3
    assert result.verdict.label == "no_evidence"


@pytest.mark.parametrize(
    "table",
    [
        build_multi_step_table(12, lambda step: CLOSE.shift(-step * (step > 3))),
        build_multi_step_table(24, lambda step: CLOSE * (1 + (step == 24) * RETURNS.shift(-1))),
        build_table(CLOSE.where(~IS_LEAKED, CLOSE.shift(-1))),
        build_table(NOISY_CLOSE.where(~IS_LEAKED, CLOSE.shift(-1))),
        build_table(NOISY_CLOSE.where(CLOSE.index > 200, NOISY_CLOSE.shift(-1))),
        build_table(CLOSE)[::6],
        build_table(NOISY_CLOSE)[BARS.time.dt.hour != 3],
    ],
    ids=["later steps", "one bar", "few rows", "noisy rows", "first rows", "subsampled", "closure"],
)
def test_partial_look_ahead_is_suspect(table):
    verdict = nahas.judge(table).verdict
    assert (verdict.label, verdict.flags) == ("suspect", ["look_ahead"])


def test_look_ahead_limit_is_configurable():
    table = build_table(CLOSE * (1 + RETURNS.shift(-1) / 4) + 4 * (NOISY_CLOSE - CLOSE))
    assert nahas.judge(table).verdict.label == "suspect"
    assert nahas.judge(table, {"verdict.max_correlation": 0.9}).verdict.label == "skill"


SPARSE_TABLE = build_table(CLOSE).assign(cutoff=BARS.time.shift(), last=CLOSE.shift())[1::6]


def test_origin_without_a_price_is_refused():
    with pytest.raises(nahas.NahasError, match="Add a column `last`"):
        nahas.judge(SPARSE_TABLE.drop(columns="last"))


def test_origin_with_a_last_column_is_scored_against_it():
    assert nahas.judge(SPARSE_TABLE).test.return_r2 == 0


def test_stale_last_price_is_not_scored():
    table = build_table(CLOSE).assign(last=CLOSE.shift().where(~IS_LEAKED, CLOSE.shift(2)))
    assert nahas.judge(table).test.return_r2 == 0


def test_last_price_from_before_a_missing_row_is_not_scored():
    table = build_table(CLOSE)[~IS_LEAKED]
    assert nahas.judge(table.assign(last=table.actual.shift())).test.return_r2 == 0


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_weekend_is_not_a_missing_bar(zone):
    days = pd.bdate_range("2010-01-04", periods=len(BARS), tz=zone)
    table = build_table(NOISY_CLOSE).assign(time=days)
    result = nahas.judge(table)
    assert result.test.n == len(table) - 1
    assert result.tests == nahas.judge(table.assign(last=CLOSE.shift())).tests


@pytest.mark.parametrize(
    ("actual", "forecast", "changes"),
    [(RETURNS, 0 * CLOSE, "absolute"), (1 + RETURNS, NOISY_CLOSE / CLOSE, "relative")],
    ids=["returns", "gross returns"],
)
def test_mean_of_a_stationary_series_has_no_skill(actual, forecast, changes):
    verdict = nahas.judge(build_table(forecast, actual), {"data.changes": changes}).verdict
    assert verdict.label == "no_evidence"
    assert 'data.changes = "returns"' in verdict.sentence


def test_zero_is_the_naive_forecast_of_returns():
    result = nahas.judge(build_table(0 * CLOSE, RETURNS), {"data.changes": "returns"})
    assert (result.verdict.label, result.test.return_r2) == ("no_evidence", 0)


@pytest.mark.parametrize(
    ("process", "dropped_columns", "flag", "cause"),
    [
        ("averaged_prices", [], "untradeable", "next open"),
        ("averaged_prices", ["open"], "untradeable", "not at lag 2"),
        ("bid_ask_bounce", [], "untradeable", "next open"),
        ("bad_ticks", [], "suspect_bars", "misprints"),
    ],
)
def test_ridge_on_a_data_artifact_is_suspect(process, dropped_columns, flag, cause):
    candles = simulate_case_market(process, 40_000, seed=0)
    columns = {name: candles.columns[name] for name in candles.columns.keys() - dropped_columns}
    verdict = run_pipeline(replace(candles, columns=columns), {}).result.verdict
    assert (verdict.label, verdict.flags[0]) == ("suspect", flag)
    assert cause in verdict.sentence


def test_signal_from_impossible_bars_is_suspect():
    table = build_table(
        NOISY_CLOSE.where(~IS_LEAKED, CLOSE * (1 + 0.002 * np.sign(RETURNS.shift(-1))))
    )
    assert nahas.judge(table).verdict.label in ("skill", "information")
    verdict = nahas.judge(table.assign(impossible_bar=1 * np.roll(IS_LEAKED, 1))).verdict
    assert (verdict.label, verdict.flags) == ("suspect", ["suspect_bars"])


@pytest.mark.parametrize(("dropped_columns", "flags"), [([], []), (["open"], ["first_bar_only"])])
def test_planted_autoregression_has_skill(dropped_columns, flags):
    bars = simulate_frame(20_000, process="ar1").drop(columns=dropped_columns)
    verdict = nahas.train(bars, INLINE_RIDGE_SETTINGS).verdict
    assert (verdict.label, verdict.flags) == ("skill", flags)


def test_suspect_child_is_not_promoted():
    midpoints = BARS.assign(close=(BARS.high + BARS.low) / 2)
    settings = {**INLINE_RIDGE_SETTINGS, "split.train": 0.4, "split.validation": 0.1}
    parent = nahas.train(BARS[:500], settings)
    child = nahas.finetune(parent.run, midpoints, {"study.engine": "inline"})
    assert child.finetune.changes["return_mse"] < 0
    assert (child.verdict.label, child.finetune.recommendation) == ("suspect", "keep")


def test_look_ahead_in_a_log_price_is_suspect():
    levels = np.log(CLOSE)
    table = build_table(levels.rolling(5, center=True).mean(), levels)
    assert nahas.judge(table, {"data.changes": "absolute"}).verdict.flags == ["look_ahead"]


def test_accurate_forecast_of_a_seasonal_series_has_skill():
    cycle = pd.Series(np.sin(np.arange(len(BARS)) * np.pi / 12))
    table = build_table(cycle.shift(-1), cycle + np.random.default_rng(0).normal(0, 0.2, len(BARS)))
    assert nahas.judge(table, {"data.changes": "absolute"}).verdict.label == "skill"

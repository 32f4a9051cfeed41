"""`finetune`, and the comparison of a child with its parent."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from support import (
    INLINE_RIDGE_SETTINGS,
    read_directory,
    run_cli,
    run_cli_json,
    run_pipeline,
    simulate_candles,
    simulate_frame,
)

import nahas_core as nahas
from nahas_core import NahasError
from nahas_core.evaluation.parent_comparison import compare_with_parent

INLINE_ENGINE = {"study.engine": "inline"}


CLOSE_ONLY_SETTINGS = INLINE_RIDGE_SETTINGS | {"data.columns": "close"}


def simulate_regime_change(old_phi, new_phi, bars=3000):
    old_bars = simulate_frame(bars, process="ar1", phi=old_phi)
    new_bars = simulate_frame(bars, process="ar1", phi=new_phi, seed=1)
    new_bars["time"] += pd.Timedelta(hours=bars)
    new_bars[["open", "high", "low", "close"]] *= old_bars.close.iloc[-1] / new_bars.open[0]
    return old_bars, pd.concat([old_bars, new_bars], ignore_index=True)


def test_child_learns_new_regime_on_bars_unseen_by_parent(home):
    old_bars, all_bars = simulate_regime_change(0.4, -0.4)
    old_bars.to_csv("prices.csv", index=False)
    parent = nahas.train("prices.csv", CLOSE_ONLY_SETTINGS | {"data.end": "2020-05-04"})
    before = read_directory(home / "runs" / parent.run)
    all_bars.to_csv("prices.csv", index=False)
    child = run_cli_json("finetune", parent.run)
    assert read_directory(home / "runs" / parent.run) == before
    assert child["parent"] == parent.run
    assert child["setup"]["train"]["start"] > parent.setup.validation.end
    assert child["finetune"]["recommendation"] == "promote"
    assert child["finetune"]["parent"]["return_r2"] < -0.2
    assert child["test"]["return_r2"] > 0.05
    # The parent's score is that of its own forecasts on the child's test bars.
    replayed = nahas.live(parent.run, settings=INLINE_ENGINE, replay=all_bars).forecasts[:-1]
    test_start = child["setup"]["test"]["start"]
    errors = [row.forecast - row.actual for row in replayed if row.time >= test_start]
    assert child["finetune"]["parent"]["mae"] == pytest.approx(np.abs(errors).mean())
    assert "can replace its parent" in run_cli("show", child["run"]).stdout


def test_child_fitted_to_transient_regime_gets_rollback_recommendation(caplog):
    old_bars, all_bars = simulate_regime_change(0.5, -0.5)
    all_bars.loc[5500:, "close"] = (
        all_bars.close[5499] * (old_bars.close[:500] / old_bars.open[0]).to_numpy()
    )
    child = nahas.finetune(nahas.train(old_bars, CLOSE_ONLY_SETTINGS).run, all_bars, INLINE_ENGINE)
    assert child.finetune.recommendation == "rollback"
    assert child.finetune.changes["rmse"] > 0.05
    nahas.promote(child.run, "prod")
    assert "Against advice" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [{}, {"normalizer.name": "global"}, {"distribution.method": "conformal", "window.horizon": 3}],
)
def test_zero_epochs_reproduce_the_parent(settings):
    old_bars, all_bars = simulate_regime_change(0.3, 0.0, 1200)
    parent = nahas.train(old_bars, INLINE_RIDGE_SETTINGS | settings)
    child = nahas.finetune(parent.run, all_bars, INLINE_ENGINE | {"train.epochs": 0})
    assert child.finetune.parent == child.test
    assert child.finetune.recommendation == "keep"
    expected = nahas.predict(parent.run, all_bars, INLINE_ENGINE).forecasts
    assert nahas.predict(child.run, all_bars, INLINE_ENGINE).forecasts == expected


def test_child_can_remove_or_change_the_distribution():
    bars = simulate_frame(2500)
    conformal_settings = {"distribution.method": "conformal", "distribution.rate": 0.01}
    parent = nahas.train(bars[:600], INLINE_RIDGE_SETTINGS | conformal_settings).run
    assert not nahas.finetune(
        parent, bars, INLINE_ENGINE | {"distribution.method": "none"}
    ).distribution
    child = nahas.finetune(parent, bars, INLINE_ENGINE | {"distribution.calibration": 0.5})
    assert child.config["distribution"]["rate"] == 0.01


def test_ridge_stays_near_its_parent_when_new_data_is_scarce():
    bars = simulate_frame(12_000, process="ar1", phi=0.3)
    parent = nahas.train(bars, CLOSE_ONLY_SETTINGS | {"split.train": 0.9, "split.validation": 0.06})
    child = nahas.finetune(
        parent.run, bars, INLINE_ENGINE | {"split.train": 0.3, "split.validation": 0.3}
    )
    assert child.train.n < 150
    assert abs(child.finetune.changes["rmse"]) < 0.02
    assert child.test.return_r2 > 0.02


@pytest.fixture(scope="module")
def forecasts():
    return run_pipeline(simulate_candles(3000, process="ar1", phi=0.3)).test


@given(st.floats(-3, 3), st.floats(0, 1), st.integers(0, 99))
def test_worse_child_is_never_recommended(forecasts, scale, noise, seed):
    changes = forecasts.forecast - forecasts.last[:, None]
    jitter = np.random.default_rng(seed).normal(0, noise**4, changes.shape)
    child = replace(
        forecasts, replicates=(forecasts.last[:, None] + scale * changes + jitter)[None]
    )
    comparison = compare_with_parent(child, forecasts)
    child_errors = np.abs(child.forecast - child.actual)
    parent_errors = np.abs(forecasts.forecast - forecasts.actual)
    rmse_ratio = np.sqrt((child_errors**2).mean() / (parent_errors**2).mean())
    ratios = rmse_ratio, child_errors.mean() / parent_errors.mean()
    if max(ratios) > 1.05 or (comparison.diebold_mariano.statistic or 0) > 1.66:
        assert comparison.recommendation == "rollback"
    assert comparison.recommendation != "promote" or max(ratios) < 1 + 1e-6


@pytest.mark.parametrize(
    ("transform", "settings", "message"),
    [
        (lambda bars: bars[::2], {}, "trained on 1h bars, and these are 2h"),
        (lambda bars: bars.drop(columns="volume"), {}, "volume"),
        (lambda bars: bars, {"data.columns": "close"}, "data.columns"),
        (lambda bars: bars, {"window.size": 20}, "window.size"),
        (lambda bars: bars[:600], {}, "Too few new rows"),
    ],
)
def test_incompatible_data_or_settings_are_rejected(transform, settings, message):
    bars = simulate_frame(1500)
    parent = nahas.train(bars[:600], INLINE_RIDGE_SETTINGS).run
    with pytest.raises(NahasError, match=message):
        nahas.finetune(parent, transform(bars), INLINE_ENGINE | settings)
    assert len(nahas.runs()) == 1

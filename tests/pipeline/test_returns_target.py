import numpy as np
import pytest
from support import INLINE_RIDGE_SETTINGS, simulate_frame

import nahas_core as nahas

PRICES = simulate_frame(6000, process="ar1", phi=0.2)
RETURNS = PRICES[["time"]].assign(change=PRICES.close.pct_change())
PRICE_SETTINGS = {**INLINE_RIDGE_SETTINGS, "data.target": "change"}
SETTINGS = {**PRICE_SETTINGS, "data.changes": "returns"}


def test_naive_forecast_of_returns_is_zero():
    run = nahas.train(RETURNS, SETTINGS)
    expected = (RETURNS.change[-run.test.n :] ** 2).mean()
    assert run.baselines["persistence"].mse == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1, 100])
def test_autocorrelated_returns_have_skill_in_any_unit(unit):
    run = nahas.train(RETURNS.assign(change=unit * RETURNS.change), SETTINGS)
    assert run.verdict.label == "skill"


def test_shuffled_returns_have_no_skill():
    shuffled = RETURNS.assign(change=np.random.default_rng(0).permutation(RETURNS.change))
    assert nahas.train(shuffled, SETTINGS).verdict.label in ("no_evidence", "worse")


def test_prediction_from_a_shorter_file_equals_the_backtest():
    run = nahas.train(RETURNS, {**SETTINGS, "distribution.method": "conformal"})
    expected = nahas.export(run.run).iloc[-1]
    (forecast,) = nahas.predict(run.run, RETURNS[1000:-1]).forecasts
    assert forecast.forecast == pytest.approx(expected.forecast, abs=1e-9)
    assert forecast.quantiles["0.1"] == pytest.approx(expected["q0.1"], abs=1e-9)


def test_export_has_single_bar_returns_and_reproduces_the_verdict():
    run = nahas.train(RETURNS, {**SETTINGS, "window.horizon": 3})
    exported = nahas.export(run.run)
    assert exported.actual[-3:].to_numpy() == pytest.approx(RETURNS.change[-3:].to_numpy())
    assert nahas.judge(exported).tests.signal.statistic == pytest.approx(run.tests.signal.statistic)


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (RETURNS, PRICE_SETTINGS, 'set data.changes = "returns"'),
        (RETURNS.assign(change=PRICES.close), SETTINGS, "levels or overlapping returns"),
        (RETURNS.assign(change=PRICES.close.pct_change(5)), SETTINGS, "overlapping returns"),
        (RETURNS, {**SETTINGS, "normalizer.name": "global"}, "arbitrary offset"),
    ],
)
def test_invalid_returns_are_refused(frame, settings, message):
    with pytest.raises(nahas.NahasError, match=message):
        nahas.train(frame, settings)


def test_live_refuses_a_run_on_returns():
    run = nahas.train(RETURNS, SETTINGS)
    with pytest.raises(nahas.NahasError, match="live needs a run on levels"):
        nahas.live(run.run, replay=RETURNS)

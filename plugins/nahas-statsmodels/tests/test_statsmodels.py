"""ARIMA, HAR and GARCH: the contract suite, and agreement with statsmodels and the baselines."""

import numpy as np
import pytest
from releases import FORMAT_VERSIONS, check_stored_forecasts
from replay_checks import assert_replay_reproduces
from statsmodels.tsa.arima.model import ARIMA
from support import run_pipeline, simulate_candles

from nahas_core.contracts.timestamps import parse_timestamp
from nahas_core.testing import ForecasterSuite


class TestArima(ForecasterSuite):
    name = "arima"
    options = {"p": 1, "q": 1}


class TestHar(ForecasterSuite):
    name = "har"


class TestGarch(ForecasterSuite):
    name = "garch"


@pytest.mark.parametrize("d", [0, 1])
def test_arima_matches_statsmodels(d):
    candles = simulate_candles(2000, process="ar1", phi=0.4)
    values = 100 * np.diff(np.log(candles.columns["close"]), prepend=np.log(100))
    # With d = 0 the target is the stationary series itself, and with d = 1 its cumulative sum.
    target = values.cumsum() if d else values
    output = run_pipeline(
        type(candles)(candles.times, {"level": target + 3}),
        {"model": {"name": "arima", "p": 2, "d": d, "q": 1}, "window.horizon": 4}
        | {"data.target": "level", "data.changes": "absolute"},
    )
    stop = np.searchsorted(candles.times, parse_timestamp(output.result.setup.train.end)) + 1
    result = ARIMA(target[:stop] + 3, order=(2, d, 1), trend="t" if d else "c").fit()
    for index in (0, 100, -1):
        row = np.searchsorted(candles.times, output.test.origins[index])
        expected = result.apply(target[: row + 1] + 3).forecast(4)
        assert output.test.forecast[index] == pytest.approx(expected, abs=0.005 * values.std())


def test_arima_has_skill_on_a_planted_signal():
    candles = simulate_candles(8000, process="ar1", phi=0.2)
    result = run_pipeline(candles, {"model.name": "arima", "split.train": 0.4}).result
    assert result.verdict.label == "skill"
    assert result.details["ARIMA order"] != "(0, 1, 0)"


def test_arima_has_no_skill_on_a_random_walk():
    result = run_pipeline(simulate_candles(2000), {"model.name": "arima"}).result
    assert result.verdict.label in ("no_evidence", "worse")


@pytest.mark.parametrize("name", ["har", "garch"])
def test_volatility_model_matches_its_baseline(name):
    """They differ only in that the baseline is also fitted on the short validation split."""
    settings = {"model.name": name, "distribution.recalibrate": False, "split.validation": 0.01}
    output = run_pipeline(simulate_candles(6000, process="garch"), settings | {"window.horizon": 3})
    model_pit, baseline_pit = (output.test.distribution_scores[key].pit for key in ("model", name))
    assert np.abs(model_pit - baseline_pit).mean() < 0.003


@pytest.mark.parametrize(
    "model", [{"name": "arima", "p": 1, "q": 1}, {"name": "har"}], ids=["arima", "har"]
)
def test_replay_reproduces_test_forecasts(model):
    assert_replay_reproduces({"model": model})


@pytest.mark.parametrize("version", FORMAT_VERSIONS[2:])
def test_stored_runs_reproduce_forecasts(version, home):
    assert "arima" in check_stored_forecasts(version, home, ["nahas-statsmodels"])

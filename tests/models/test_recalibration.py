"""Recalibration of a forecast distribution, and the quantile distribution that it returns."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from replay_checks import inject_faults
from scipy import integrate, stats
from support import INLINE_RIDGE_SETTINGS, simulate_frame

import nahas_core as nahas
from nahas_core import NahasError, plugin
from nahas_core.store.formats import upgrade_result

SETTINGS = INLINE_RIDGE_SETTINGS | {"model.name": "narrow", "split.train": 0.1}


class NarrowForecaster:
    """Forecasts normal returns with 0.7 times the simulated standard deviation."""

    def __init__(self, options, task):
        self.standard_deviations = 0.7 * 0.005 * np.sqrt(np.arange(1, task.horizon + 1))

    def fit(self, train, validation, progress):
        return plugin.Curve()

    def forecast(self, samples):
        scores = np.array([-1.0, 1.0])
        knots = np.tile(np.outer(self.standard_deviations, scores), (len(samples), 1, 1))
        return plugin.Prediction(
            samples.last[:, None] * np.ones(samples.task.horizon),
            distribution=plugin.QuantileDistribution(knots, scores),
        )

    def state(self):
        return plugin.Bundle()

    def restore(self, state):
        pass

    def describe(self):
        return {}


class NarrowPlugin:
    @plugin.hookimpl
    def nahas_forecasters(self):
        return [plugin.Component("narrow", NarrowForecaster, gives_distribution=True)]


PLUGINS = [NarrowPlugin()]


def train_narrow(bars, settings):
    return nahas.train(bars, SETTINGS | settings, plugins=PLUGINS)


@given(st.lists(st.floats(0.01, 5), min_size=9, max_size=9), st.floats(1e-9, 1 - 1e-9))
def test_quantile_distribution_cdf_and_density_match_its_quantiles(widths, level):
    distribution = plugin.QuantileDistribution(np.cumsum(widths)[None, None], np.arange(-4.0, 5))
    value = distribution.quantiles(np.array([level]))[..., 0]
    assert distribution.cdf(value).item() == pytest.approx(level, rel=1e-6)
    mass = integrate.quad(
        lambda x: np.exp(distribution.log_density(np.array([[x]])).item()),
        *distribution.knots[0, 0, 3:5],
    )
    assert mass[0] == pytest.approx(0.5 - stats.norm.cdf(-1))


def test_restores_nominal_coverage_and_lowers_both_scores():
    bars = simulate_frame(12_000, volatility=0.005)
    raw = train_narrow(bars, {"distribution.recalibrate": False}).distribution
    recalibrated = train_narrow(bars, {}).distribution
    assert raw.coverage["0.5"] == pytest.approx(2 * stats.norm.cdf(0.7 * 0.6745) - 1, abs=0.015)
    assert recalibrated.coverage["0.5"] == pytest.approx(0.5, abs=0.02)
    assert recalibrated.coverage["0.9"] == pytest.approx(0.9, abs=0.02)
    assert recalibrated.crps < raw.crps
    assert recalibrated.log_score < raw.log_score - 0.1


@pytest.mark.parametrize("horizon", [1, 12])
def test_changes_a_calibrated_forecast_little(horizon):
    bars = simulate_frame(6000, volatility=0.7 * 0.005)
    raw, recalibrated = (
        train_narrow(bars, {"distribution.recalibrate": value, "window.horizon": horizon})
        for value in (False, True)
    )
    assert recalibrated.distribution.crps == pytest.approx(raw.distribution.crps, rel=0.002)


def test_is_seeded_from_validation():
    run = train_narrow(simulate_frame(5000, volatility=0.005), {"split.validation": 0.5}).run
    first_row = nahas.export(run).iloc[0]
    width = np.log(first_row["q0.9"] / first_row["q0.1"])
    assert width == pytest.approx(2 * stats.norm.ppf(0.9) * 0.005, rel=0.08)


@pytest.mark.parametrize("sample_index", [0, 130, 3000])
def test_predict_on_truncated_data_matches_backtest(sample_index):
    """The last index is past the window of 2,000, where `predict` skips the earlier origins."""
    bars = inject_faults(simulate_frame(5000, volatility=0.005), 3000)
    run = train_narrow(bars, {"window.horizon": 5}).run
    stored = nahas.export(run)[5 * sample_index :][:5]
    known_bars = bars[bars.time <= stored.origin.iloc[0]]
    forecasts = nahas.predict(run, known_bars, plugins=PLUGINS).forecasts
    assert [forecast.quantiles["0.05"] for forecast in forecasts] == pytest.approx(
        list(stored["q0.05"]), rel=1e-12
    )


def test_cannot_be_enabled_after_training():
    bars = simulate_frame(1000)
    run = train_narrow(bars, {"distribution.recalibrate": False}).run
    with pytest.raises(NahasError, match="was not fitted with this"):
        nahas.predict(run, bars, {"distribution.recalibrate": True}, plugins=PLUGINS)


@pytest.mark.parametrize(("version", "expected"), [(2, False), (3, None)])
def test_is_disabled_in_runs_stored_before_it(version, expected):
    document = {"run": "a", "config": {"distribution": {"method": "gamlss"}}}
    distribution = upgrade_result(document, version)["config"]["distribution"]
    assert distribution.get("recalibrate") is expected

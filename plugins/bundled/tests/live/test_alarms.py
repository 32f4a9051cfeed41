"""The live alarms."""

import numpy as np
import pytest
from alarm_simulation import (
    LEVELS,
    fit_baselines,
    simulate_crps_alarm,
    simulate_garch,
    simulate_point_alarms,
    simulate_var_alarm,
)
from hypothesis import given, strategies as st
from scipy import stats
from support import INLINE_RIDGE_SETTINGS, run_cli, simulate_frame

import nahas_core as nahas
from nahas_live.alarms import PointAlarms, ReturnScale
from nahas_live.e_process import compute_crps_factors, compute_var_factors

INLINE_ENGINE = {"study.engine": "inline"}
T4_SHAPE = stats.t(4, scale=1 / np.sqrt(2)).ppf(LEVELS)


def count_alarms(delays):
    return np.isfinite(delays).sum()


@pytest.mark.parametrize(("name", "forecast_multiplier"), [("decay", 2), ("early_decay", 1)])
def test_false_alarm_rate_holds_under_continuous_monitoring(name, forecast_multiplier):
    """The boundary of the null hypothesis of the alarm `name`."""
    rng = np.random.default_rng(0)
    volatility = np.exp(np.cumsum(rng.normal(0, 0.02, (200, 1500)), axis=1))
    signal = 0.15 * rng.normal(size=volatility.shape) * volatility
    returns = signal + rng.standard_t(4, volatility.shape) / np.sqrt(2) * volatility
    assert count_alarms(simulate_point_alarms(forecast_multiplier * signal, returns)[name]) <= 10


def test_correct_forecast_of_rare_jumps_raises_no_alarm():
    """Between the jumps it loses at every bar."""
    rng = np.random.default_rng(2)
    returns = rng.normal(size=(40, 4000)) + 20 * (rng.random((40, 4000)) < 0.01) - 0.1
    predictions = np.where(np.arange(4000) < 1000, 0, np.full_like(returns, 0.1))
    assert count_alarms(simulate_point_alarms(predictions, returns)["decay"]) <= 2


def test_alarm_detects_decay_after_long_accurate_period():
    rng = np.random.default_rng(1)
    predictions = 0.3 * rng.normal(size=(20, 7000))
    returns = rng.normal(size=predictions.shape) + predictions * (np.arange(7000) < 4000)
    indices = 100 + simulate_point_alarms(predictions, returns)["decay"]
    assert ((indices > 4000) & (indices < 6500)).all()


def test_reversed_signal_raises_alarm():
    matching, reversed_signal = (
        simulate_frame(1500, process="ar1", phi=phi) for phi in (0.5, -0.5)
    )
    run = nahas.train(matching, INLINE_RIDGE_SETTINGS | {"data.columns": "close"}).run
    assert not nahas.live(run, settings=INLINE_ENGINE, replay=matching).alarm.raised
    reversed_signal.to_csv("reversed.csv", index=False)
    assert "DECAY ALARM since 2020" in run_cli("live", run, "--replay", "reversed.csv").stdout


@pytest.mark.parametrize("spike_index", [500, 4100])
def test_alarm_detects_decay_despite_bad_tick(spike_index):
    rng = np.random.default_rng(1)
    predictions = 0.3 * rng.normal(size=(20, 7000))
    returns = rng.normal(size=predictions.shape) + predictions * (np.arange(7000) < 4000)
    returns[:, spike_index : spike_index + 2] = [100, -67]  # +50% and back, at 0.5% volatility
    indices = 100 + simulate_point_alarms(predictions, returns)["decay"]
    assert ((indices > 4000) & (indices < 6500)).all()


def test_stored_alarm_with_extreme_record_is_capped():
    document = PointAlarms(ReturnScale(1.0)).to_json() | {"wildest": 500.0}
    assert PointAlarms.from_json(document).scale.max_standardized_return == 30


def test_early_alarm_precedes_decay_alarm_and_matches_simulation():
    rng = np.random.default_rng(3)
    predictions, returns = 0.3 * rng.normal(size=(1, 3000)), rng.normal(size=(1, 3000))
    alarms = PointAlarms(ReturnScale.from_returns(returns[0, :100]))
    for bar, pair in enumerate(zip(predictions[0, 100:], returns[0, 100:], strict=True), 1):
        alarms = PointAlarms.from_json(alarms.to_json())
        alarms.observe_outcome(bar, *pair)
    expected = simulate_point_alarms(predictions, returns)
    assert alarms.early_decay.raised < alarms.decay.raised
    assert {name: process.raised for name, process in alarms.processes.items()} == expected


@pytest.mark.parametrize(("volatility_multiplier", "expected_count"), [(1, 0), (0.4, 10)])
def test_distribution_alarms_detect_underestimated_volatility(
    volatility_multiplier, expected_count
):
    returns, volatilities = simulate_garch(np.random.default_rng(0), 10, 2500)
    arguments = volatility_multiplier * volatilities[:, 1000:], T4_SHAPE, returns[:, 1000:]
    baseline = fit_baselines(returns, 1000)
    assert count_alarms(simulate_var_alarm(*arguments)) == expected_count
    assert count_alarms(simulate_crps_alarm(*arguments, *baseline)) == expected_count


def test_var_factors_have_expectation_one_at_tolerated_rate():
    level, threshold = np.array([0.04]), np.array([-1.0])
    exceeded, not_exceeded = (compute_var_factors(level, threshold, value) for value in (-2, 0))
    assert 0.05 * exceeded + 0.95 * not_exceeded == pytest.approx(1)


@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e3), st.floats(-50, 50))
def test_crps_factors_are_bounded_for_any_outcome(realized, scale, center):
    factors = compute_crps_factors(LEVELS, center + scale * T4_SHAPE, T4_SHAPE, 1.0, realized)
    assert np.abs(factors - 1).max() <= 0.5 + 1e-6


def test_reversed_signal_raises_distribution_alarms():
    matching, reversed_signal = (
        simulate_frame(1500, process="ar1", phi=phi) for phi in (0.7, -0.7)
    )
    settings = {"distribution.method": "conformal", "data.columns": "close"}
    run = nahas.train(matching, INLINE_RIDGE_SETTINGS | settings).run
    assert nahas.live(run, settings=INLINE_ENGINE, replay=matching).raised_alarms == []
    status = nahas.live(run, settings=INLINE_ENGINE, replay=reversed_signal)
    assert status.raised_alarms == ["decay", "early_decay", "var", "crps"]

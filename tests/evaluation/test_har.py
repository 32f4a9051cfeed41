"""The seasonal HAR baseline."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, stats
from support import REGISTRY, create_job, run_pipeline, simulate_candles

from nahas_core.contracts.candles import Candles
from nahas_core.evaluation.probabilistic.har import SeasonalHar, _fit_scale_regression
from nahas_core.pipeline.preparation import prepare_job

CONFORMAL = {"distribution.method": "conformal"}


def simulate_seasonal_bars(bar_count, phi=0.0):
    """Return bars whose volatility follows the hour of the day, and that volatility."""
    times = simulate_candles(bar_count).times
    volatilities = 0.004 * np.exp(0.6 * np.sin(2 * np.pi * (times // 3_600_000 % 24) / 24))
    returns = volatilities * np.random.default_rng(0).normal(size=bar_count)
    for index in range(1, bar_count):
        returns[index] += phi * returns[index - 1]
    return Candles(times, {"close": 100 * np.exp(returns.cumsum())}), volatilities


def get_samples(candles, horizon):
    _, dataset, splits = prepare_job(create_job(candles, {"window.horizon": horizon}), REGISTRY)
    return dataset.get_forecast_samples(splits.test)


def test_scale_regression_matches_scipy_maximum_likelihood():
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(3000), rng.normal(size=3000)])
    returns = np.exp(design @ [-0.5, 0.4]) * rng.standard_t(5, 3000)
    expected = optimize.minimize(
        lambda x: -stats.t.logpdf(returns, 2 + np.exp(x[2]), 0, np.exp(design @ x[:2])).mean(),
        np.zeros(3),
    ).x
    parameters = _fit_scale_regression(design, returns, 1e4, np.zeros(3))
    assert parameters == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("step", [1, 5, 12])
def test_recovers_seasonal_volatility(step):
    candles, volatilities = simulate_seasonal_bars(12_000)
    samples = get_samples(candles, 12)
    distribution = SeasonalHar.fit(samples, slice(0, 10_000)).forecast(samples)
    rows = samples.origins[:, None] + np.arange(1, step + 1)
    ratios = distribution.standard_deviation[:, step - 1] / np.linalg.norm(
        volatilities[rows], axis=1
    )
    assert np.abs(np.log(ratios)).mean() < 0.06


def test_forecast_does_not_depend_on_later_origins():
    samples = get_samples(simulate_candles(2000, process="garch"), 3)
    model, origin = SeasonalHar.fit(samples, slice(0, 1500)), samples.origins[100]
    truncated = replace(samples, series=samples.series.truncate_after(origin), origins=origin[None])
    assert model.forecast(truncated).standard_deviation[0] == pytest.approx(
        model.forecast(samples).standard_deviation[100], rel=1e-9
    )


def test_ignoring_seasonal_volatility_is_worse():
    scores = run_pipeline(simulate_seasonal_bars(8000)[0], CONFORMAL).result.distribution
    assert scores.baselines["har"].crps < 0.98 * scores.baselines["garch"].crps
    assert scores.verdict.label == "worse"
    assert "above seasonal HAR's" in scores.verdict.sentence


def test_centered_har_has_the_models_skill_in_the_mean():
    candles, _ = simulate_seasonal_bars(8000, phi=0.6)
    baselines = run_pipeline(candles, CONFORMAL).result.distribution.baselines
    assert baselines["har"].crps_gain > 0.1
    assert baselines["har_centered"].crps_gain < 0

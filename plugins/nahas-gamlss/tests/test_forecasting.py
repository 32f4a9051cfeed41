"""The forecaster and the error model, through the real pipeline."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from nahas_core.plugin import (
    Bundle,
    Candles,
    Channel,
    NahasError,
    Samples,
    Series,
    Task,
    TrainingSettings,
)
from nahas_core.testing import ForecasterSuite
from nahas_gamlss.forecasting import ErrorOptions, ForecasterOptions
from nahas_gamlss.forecasting.models import GamlssErrorModel, GamlssForecaster

HOUR_MS = 3_600_000
LEVELS = np.array([1e-12, 0.01, 0.25, 0.5, 0.75, 0.99])


class TestGamlss(ForecasterSuite):
    name = "gamlss"


class TestSkewedFamilyWithMinimumWindow(ForecasterSuite):
    name = "gamlss"
    options = {"family": "JSU"}
    settings = {"window.size": 2}


suite = TestGamlss()


def build_samples(returns, times=None, horizon=1, **covariates):
    """Return the samples at every origin with outcomes, for a price with log `returns`."""
    close = 100 * np.exp(np.cumsum(returns))
    kinds = {"high": "price", "low": "price", "volume": "volume"}
    channels = tuple(Channel(name, kinds.get(name, "other")) for name in covariates)
    task = Task(
        2, horizon, (Channel("close", "price"), *channels), "close", "relative", TrainingSettings()
    )
    times = HOUR_MS * np.arange(len(close)) if times is None else times
    series = Series(
        times, np.stack([close, *covariates.values()]), close, np.ones(len(close), bool)
    )
    return Samples(task, series, np.arange(1, len(close) - horizon))


def slice_samples(samples, start, stop=None):
    origins = samples.origins[start:stop]
    return Samples(
        samples.task, samples.series.truncate_after(origins[-1] + samples.task.horizon), origins
    )


def fit_forecaster(samples, parent=None, **options):
    model = GamlssForecaster(ForecasterOptions(**options), samples.task)
    if parent:
        model.restore(Bundle.from_bytes(parent.state().to_bytes()))
    model.fit(samples, samples, None)
    return model


def predict_quantiles(model, samples):
    truncated = replace(samples, series=samples.series.truncate_after(samples.origins[-1]))
    return model.forecast(truncated).distribution.quantiles(LEVELS)


def predict_standard_deviations(model, samples):
    """Return [sample, step]: the standard deviation of a normal with the predicted quartiles."""
    predictions = predict_quantiles(model, samples)
    return (predictions[..., 4] - predictions[..., 2]) / (2 * stats.norm.ppf(0.75))


def simulate_returns(bar_count, seed=0):
    return 0.01 * np.random.default_rng(seed).standard_normal(bar_count)


@pytest.fixture(scope="module")
def full_feature_model():
    """A model fitted with every feature type on irregular timestamps, and its samples."""
    rng, bars = np.random.default_rng(1), 12_000
    returns = simulate_returns(bars) * np.exp(np.sin(np.arange(bars) / 300))
    returns[1:] -= 0.3 * returns[:-1]
    close = 100 * np.exp(np.cumsum(returns))
    samples = build_samples(
        returns,
        np.cumsum(rng.choice([HOUR_MS, HOUR_MS + 17, 60 * HOUR_MS], bars, p=[0.98, 0.01, 0.01])),
        horizon=7,
        high=close * rng.uniform(1, 1.01, bars),
        lower_quantile=close * rng.uniform(0.99, 1, bars),
        volume=rng.poisson(1, bars).astype(float),
        indicator=np.where(np.arange(bars) < 30, np.nan, rng.normal(size=bars)),
    )
    return fit_forecaster(slice_samples(samples, 40, 3000), location=0.4), samples


def test_forecast_depends_only_on_declared_history(full_feature_model):
    model, samples = full_feature_model
    batch_quantiles = predict_quantiles(model, slice_samples(samples, 40))
    for origin in samples.origins[-1000::111]:
        series, rows = samples.series, slice(origin - ForecasterOptions().history(), origin + 1)
        tail = Series(
            series.times[rows], series.values[:, rows], series.target[rows], series.learnable[rows]
        )
        single_quantiles = predict_quantiles(
            model, Samples(samples.task, tail, np.array([len(tail.times) - 1]))
        )
        np.testing.assert_allclose(
            single_quantiles[0], batch_quantiles[origin - 41], rtol=1e-9, atol=1e-12
        )


def test_quantiles_have_no_look_ahead(full_feature_model):
    model, samples = full_feature_model
    series, factors = samples.series, np.random.default_rng(0).uniform(0.5, 2, 12_000)
    factors[:5001] = 1
    altered = replace(series, values=series.values * factors, target=series.target * factors)
    before, after = (
        predict_quantiles(model, Samples(samples.task, variant, np.arange(4000, 6000)))
        for variant in (series, altered)
    )
    assert np.array_equal(before[:1001], after[:1001])
    assert not np.allclose(before[1001], after[1001])


def test_cdf_density_and_points_agree_with_the_quantiles(full_feature_model):
    model, samples = full_feature_model
    subset = slice_samples(samples, 5000, 5020)
    prediction = model.forecast(subset)
    distribution, median = prediction.distribution, np.log(prediction.points / subset.last[:, None])
    lower_quantile = distribution.quantiles(np.array([0.05]))[..., 0]
    slope = (
        distribution.cdf(lower_quantile + 1e-7) - distribution.cdf(lower_quantile - 1e-7)
    ) / 2e-7
    assert np.abs(median).max() > 0
    np.testing.assert_allclose(distribution.cdf(median), 0.5)
    np.testing.assert_allclose(distribution.cdf(lower_quantile), 0.05)
    np.testing.assert_allclose(np.exp(distribution.log_density(lower_quantile)), slope, rtol=1e-6)


def test_crps_is_close_to_garch_on_garch_data():
    result = suite.run_pipeline(suite.simulate_candles(bars=12_000), {"window.horizon": 1}).result
    baselines = result.distribution.baselines
    assert baselines["garch"].crps_gain > -0.004
    assert baselines["ewma"].crps_gain > 0


@pytest.mark.parametrize("seed", range(5))
def test_median_is_the_last_price_without_a_signal(seed):
    test = suite.run_pipeline(suite.simulate_candles(bars=2000, seed=seed)).test
    assert np.abs(test.predicted).max() < 1e-12


def test_default_point_forecast_is_the_naive_forecast():
    test = suite.run_pipeline(suite.simulate_candles(process="ar1", phi=0.5)).test
    assert not test.predicted.any()


def test_location_shrinkage_preserves_coverage():
    candles = suite.simulate_candles(process="ar1", phi=0.9, bars=8000)
    settings = {"window.horizon": 1, "data.columns": ["close"], "model.location": 0.4}
    result = suite.run_pipeline(candles, settings | {"distribution.recalibrate": False}).result
    assert 0.2 < result.test.return_r2 < 0.7  # The theoretical maximum is 0.81.
    assert result.distribution.coverage["0.9"] == pytest.approx(0.9, abs=0.04)


def test_random_walk_volatility_scales_with_square_root_of_step():
    samples = build_samples(simulate_returns(20_000), horizon=1000)
    predictions = predict_standard_deviations(
        fit_forecaster(slice_samples(samples, 0, 18_000)), slice_samples(samples, 18_000, 18_200)
    )
    np.testing.assert_allclose(
        predictions.mean(axis=0), 0.01 * np.sqrt(np.arange(1, 1001)), rtol=0.2
    )


def test_predicts_opening_gap_volatility_after_market_closure():
    hours = np.arange(24 * 7 * 150)
    hours = hours[(hours % 24 < 8) & (hours // 24 % 7 < 5)]
    true_scale = np.where(hours % 24 == 0, 4, 1)
    samples = build_samples(
        simulate_returns(len(hours)) * true_scale, hours * HOUR_MS + HOUR_MS // 2, horizon=2
    )
    test = slice_samples(samples, 5000)
    predictions = predict_standard_deviations(fit_forecaster(slice_samples(samples, 0, 5000)), test)
    next_scale = true_scale[test.origins + 1]
    assert np.median(predictions[next_scale == 4, 0]) == pytest.approx(0.04, rel=0.15)
    assert np.median(predictions[next_scale == 1, 0]) == pytest.approx(0.01, rel=0.15)
    is_gap_at_step_two = true_scale[test.origins + 2] == 4
    assert np.median(predictions[is_gap_at_step_two, 1]) == pytest.approx(
        np.hypot(0.01, 0.04), rel=0.25
    )


def test_covariate_affects_predicted_volatility():
    is_volatile = np.random.default_rng(1).random(6000) < 0.2
    returns = simulate_returns(6000) * np.where(np.roll(is_volatile, 1), 3, 1)
    samples = build_samples(
        returns, is_volatile=is_volatile.astype(float), constant=np.full(6000, 0.1)
    )
    test = slice_samples(samples, 5000)
    predictions = predict_standard_deviations(
        fit_forecaster(slice_samples(samples, 0, 5000)), test
    )[:, 0]
    assert np.median(predictions[is_volatile[test.origins]]) == pytest.approx(0.03, rel=0.15)
    assert np.median(predictions[~is_volatile[test.origins]]) == pytest.approx(0.01, rel=0.15)


@pytest.mark.parametrize("family", ["NO", "LO", "TF", "PE", "JSU", "SST", "SHASHo"])
@pytest.mark.parametrize("sample_count", [20, 2000])
def test_quantiles_are_bounded_for_small_light_tailed_samples(family, sample_count):
    returns = np.random.default_rng(sample_count).uniform(-0.01, 0.01, 2300)
    samples = build_samples(returns, horizon=2)
    predictions = predict_quantiles(
        fit_forecaster(slice_samples(samples, 0, sample_count), family=family),
        slice_samples(samples, 2100),
    )[:, 0]
    assert np.isfinite(predictions).all()
    assert (predictions[:, 5] > 0.007).all()
    assert (predictions[:, 5] < 0.03).all()  # the true quantile is 0.0098


def test_mostly_zero_returns_do_not_collapse_scale():
    samples = build_samples(
        np.random.default_rng(0).choice([-0.01, 0, 0.01], 3000, p=[0.1, 0.8, 0.1])
    )
    upper_quantiles = predict_quantiles(
        fit_forecaster(slice_samples(samples, 0, 2500)), slice_samples(samples, 2500)
    )[:, 0, 5]
    assert (upper_quantiles > 0.005).all()
    assert (upper_quantiles < 0.03).all()


def test_fine_tuning_uses_parent_as_prior():
    rng, times = np.random.default_rng(0), np.arange(9000)
    is_volatile = rng.random(len(times)) < 0.2
    returns = simulate_returns(len(times)) * np.where(
        np.roll(is_volatile, 1) & (times < 4000), 3, 1
    )
    samples = build_samples(returns, is_volatile=is_volatile.astype(float))
    parent, test = fit_forecaster(slice_samples(samples, 0, 3900)), slice_samples(samples, 8000)

    def compute_volatility_ratio(model):
        predictions = predict_standard_deviations(model, test)[:, 0]
        return np.median(predictions[is_volatile[test.origins]]) / np.median(
            predictions[~is_volatile[test.origins]]
        )

    small_sample_child, large_sample_child = (
        fit_forecaster(slice_samples(samples, 4000, stop), parent) for stop in (4030, 8000)
    )
    assert compute_volatility_ratio(parent) == pytest.approx(3, rel=0.15)
    assert compute_volatility_ratio(small_sample_child) == pytest.approx(
        compute_volatility_ratio(parent), rel=0.05
    )
    assert (
        1.3 < compute_volatility_ratio(large_sample_child) < 2.4
    )  # about half of all its samples had the effect


def test_error_model_fits_residual_scale():
    signal, innovations = simulate_returns(4000, 1), 0.2 * simulate_returns(4000, 2)
    samples = build_samples(signal + innovations)
    held_out, test = slice_samples(samples, 0, 3000), slice_samples(samples, 3000)
    model = GamlssErrorModel(ErrorOptions(), samples.task)
    model.fit(held_out, signal[held_out.origins + 1, None])
    centers = signal[test.origins + 1, None]
    predictions = model.around(test, centers).quantiles(np.array([0.5, stats.norm.cdf(1)]))
    np.testing.assert_allclose(predictions[..., 0], centers, atol=1e-15)
    assert np.median(predictions[..., 1] - centers) == pytest.approx(0.002, rel=0.1)


@pytest.mark.parametrize(
    "overrides",
    [
        {"data.columns": ["close"]},
        {"data.include_target_channel": "never"},
        {"data.changes": "absolute"},
        {"data.indicators": ["rsi(14)", "macd(12, 26, 9)"]},
        {"model.name": "ridge", "distribution.method": "gamlss"},
    ],
)
def test_intervals_cover_under_other_settings(overrides):
    scores = suite.run_pipeline(suite.simulate_candles(bars=5000), overrides).result.distribution
    assert scores.coverage["0.9"] == pytest.approx(0.9, abs=0.04)
    assert scores.baselines["garch"].crps_gain > -0.02


@pytest.mark.parametrize("interval", ["1m", "1d", "1M"])
def test_crps_is_close_to_garch_at_any_bar_interval(interval):
    scores = suite.run_pipeline(
        suite.simulate_candles(bars=2000, interval=interval)
    ).result.distribution
    assert scores.baselines["garch"].crps_gain > -0.02


def test_crps_is_scale_equivariant_for_absolute_changes():
    times = HOUR_MS * np.arange(900)
    overrides = {"data.changes": "absolute", "data.target": "signed_series"}
    small_unit_crps, large_unit_crps = (
        suite.run_pipeline(
            Candles(times, {"signed_series": simulate_returns(900) * unit}), overrides
        ).result.distribution.crps
        / unit
        for unit in (1e-8, 1e5)
    )
    assert small_unit_crps == pytest.approx(large_unit_crps, rel=1e-4)


@pytest.mark.parametrize(
    ("family", "message"), [("GA", "real line"), ("NBI", "either sign"), ("TFF", "TF")]
)
def test_family_without_real_line_support_is_rejected(family, message):
    with pytest.raises(NahasError, match=message):
        suite.run_pipeline(suite.simulate_candles(), {"model.family": family})


def test_registration_defers_expensive_imports():
    code = "import sys, nahas_gamlss; print({'scipy', 'pandas', 'formulaic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"

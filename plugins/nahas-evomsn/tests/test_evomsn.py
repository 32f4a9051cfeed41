import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import nahas_core as nahas
from nahas_core.plugin import Channel, Samples, Series, Task, TrainingSettings
from nahas_core.testing import NormalizerSuite
from nahas_evomsn import EvoMSN, EvoMSNLike, EvoMSNOptions
from nahas_evomsn.predictor import StatisticsPredictor

ROOT = Path(__file__).parents[3]
ETTH1 = ROOT.parent / "shared" / "data" / "candles" / "ETTh1.csv.gz"
BASE_SETTINGS = {"normalizer.name": "evomsn", "study.engine": "inline", "model.name": "linear"}


class TestContract(NormalizerSuite):
    settings = {"window.horizon": 6}

    @pytest.fixture(
        autouse=True,
        params=[("evomsn", {}), ("evomsn", {"predictor": "mlp"}), ("evomsn_like", {})],
        ids=str,
    )
    def normalizer_variant(self, request):
        self.name, self.options = request.param


class TestContractOnline(NormalizerSuite):
    name = "evomsn"
    settings = {
        "window": {"size": 32, "horizon": 24},
        "model": {"name": "linear", "dropout": 0.1},
        "train": {"framework": "torch", "epochs": 1, "online": True, "early_stopping": False},
    }


def build_frame(close, **columns):
    time = pd.date_range("2020-01-01", periods=len(close), freq="h")
    return pd.DataFrame({"time": time, "close": close, **columns})


def simulate_cycles(bar_count, noise=0.1):
    bar_indices, rng = np.arange(bar_count), np.random.default_rng(0)
    return (
        20
        + np.sin(bar_indices * np.pi / 12)
        + 0.7 * np.sin(bar_indices * np.pi / 4)
        + rng.normal(0, noise, bar_count)
    )


def get_periods(result):
    return {
        int(item.split()[0]) for item in result.details["Periods, and mean weights"].split(", ")
    }


def train_and_export(data, settings):
    return nahas.export(nahas.train(data, BASE_SETTINGS | settings).run).forecast.to_numpy()


def test_period_selection_ignores_channel_scale_only_with_zscore():
    data = build_frame(
        simulate_cycles(3000), volume=np.random.default_rng(1).uniform(1e6, 4e7, 3000)
    )
    settings = BASE_SETTINGS | {"window.size": 336, "train.epochs": 0}
    standardized, raw = (
        nahas.train(data, settings | {"normalizer.period_scaling": value})
        for value in ("zscore", "raw")
    )
    assert {24, 8} <= get_periods(standardized)
    assert not {24, 8} <= get_periods(raw)
    assert not standardized.setup.ablations
    assert raw.setup.ablations == ["normalizer.period_scaling = raw"]


def test_network_affects_one_step_forecast_only_with_window_stats():
    data = build_frame(simulate_cycles(900))
    settings = {"window.size": 24, "train": {"epochs": 1, "early_stopping": False}}
    models = {"name": "lstm", "layers": [4]}, {"name": "transformer", "width": 8}
    for rule, is_identical in (("window_stats", False), ("legacy", True)):
        rule = {"normalizer.short_horizon": rule}
        lstm, transformer = (
            train_and_export(data, settings | rule | {"model": value}) for value in models
        )
        assert np.array_equal(lstm, transformer) is is_identical
        assert (
            "The network has no effect" in Path(nahas.show("latest").report).read_text()
        ) is is_identical
    with pytest.raises(nahas.NahasError, match="horizon of 1 is shorter than the period 24"):
        train_and_export(data, settings | {"normalizer.short_horizon": "error"})


def test_short_horizon_policies_agree_when_horizon_covers_every_period():
    settings = {
        "window": {"size": 24, "horizon": 24},
        "train": {"epochs": 1, "early_stopping": False},
    }
    expected, *others = (
        train_and_export(
            build_frame(simulate_cycles(900)), settings | {"normalizer.short_horizon": rule}
        )
        for rule in ("window_stats", "legacy", "error")
    )
    assert all(np.array_equal(expected, item) for item in others)


def test_report_attributes_random_walk_periods_to_trend():
    settings = BASE_SETTINGS | {
        "data": {"source": "simulated", "bars": 2000},
        "model.name": "ridge",
    }
    result = nahas.train(None, settings)
    assert get_periods(result) == {96, 48, 32, 24}
    assert "Trend, not cycles" in Path(result.report).read_text()
    assert result.baselines["constant_output"].equals_persistence


def simulate_regime_shift(bar_count=4000):
    """Return a series whose level, amplitude and period change at the start of the test split."""
    is_after_shift = np.arange(bar_count) >= 0.85 * bar_count
    phase = np.cumsum(2 * np.pi / np.where(is_after_shift, 17, 24))
    noise = np.random.default_rng(0).normal(0, 0.1, bar_count)
    return build_frame(
        np.where(is_after_shift, 30, 20) + np.where(is_after_shift, 3, 1) * np.sin(phase) + noise
    )


def test_online_learning_reduces_error_after_regime_shift():
    settings = BASE_SETTINGS | {"window.horizon": 24, "train.epochs": 5, "data.changes": "absolute"}
    offline, online = (
        nahas.train(simulate_regime_shift(), settings | {"train.online": value})
        for value in (False, True)
    )
    assert online.test.mse < 0.8 * offline.test.mse


@pytest.mark.skipif(not ETTH1.exists(), reason="the ETTh1 data set is absent")
def test_etth1_mse_is_25_percent_below_naive_forecast():
    data = {"target": "OT", "columns": ["OT"], "changes": "absolute"}
    result = nahas.train(
        ETTH1, BASE_SETTINGS | {"data": data, "window": {"size": 336, "horizon": 96}}
    )
    assert result.test.mse < 0.75 * result.baselines["persistence"].mse


def build_samples(values, window, horizon):
    task = Task(window, horizon, (Channel("x", "price"),), "x", "absolute", TrainingSettings())
    series = Series(np.arange(len(values)), values[None], values, np.isfinite(values))
    return Samples(task, series, np.arange(window - 1, len(values) - horizon))


def test_views_follow_their_definition():
    samples = build_samples(np.sin(np.arange(400) * 0.6 * np.pi) + simulate_cycles(400) / 9, 10, 6)
    normalizer = EvoMSNLike(EvoMSNOptions(scales=2), samples.task)
    normalizer.fit(samples)
    bins = normalizer.state().arrays["bins"]
    views, window = normalizer.transform(samples.windows(slice(1))), samples.series.target[:10]
    assert bins[0] == 3
    slices = np.append(window, window[-2:]).reshape(4, 3)
    z_scores = (slices - slices.mean(axis=1, keepdims=True)) / slices.std(axis=1, keepdims=True)
    np.testing.assert_allclose(views.inputs[0, 0, :, 0], z_scores.ravel()[:10])
    np.testing.assert_allclose(views.center[0, 0], slices[-1].mean())
    np.testing.assert_allclose(views.scale[0, 0], slices[-1].std())
    magnitudes = np.abs(np.fft.rfft(window))[bins]
    np.testing.assert_allclose(views.weights[0], magnitudes / magnitudes.sum())


def test_the_predictors_gradients_match_finite_differences():
    rng, predictor = np.random.default_rng(0), StatisticsPredictor(0.1)
    features, targets = np.c_[rng.normal(size=(9, 3)), np.ones(9)], rng.normal(size=(9, 2))
    predictor.fit_ridge([(features, targets)], 1.0)
    predictor.add_hidden_layer(rng)
    predictor.apply_adam_step(features, targets)
    for name, gradient in predictor.compute_gradients(features, targets).items():
        weights, losses = predictor.to_bundle().get_part("weights").arrays[name], []
        for perturbation in (1e-6, -2e-6):
            weights[0, 0] += perturbation
            losses.append(np.mean((predictor(features) - targets) ** 2))
        assert gradient[0, 0] == pytest.approx((losses[0] - losses[1]) / 2e-6, rel=1e-4)


def test_peak_memory_is_independent_of_sample_count():
    peaks = []
    for bar_count in (3_000, 30_000):
        samples = build_samples(simulate_cycles(bar_count), 336, 96)
        tracemalloc.start()
        EvoMSN(EvoMSNOptions(), samples.task).fit(samples)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_the_plugin_imports_no_framework():
    script = "import sys, nahas_evomsn; print({'torch', 'tensorflow', 'keras'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.parametrize("name", ["etth1", "btc"])
def test_the_example_studies_are_valid(name, tmp_path):
    build_frame(simulate_cycles(21_000), OT=simulate_cycles(21_000)).assign(
        time=pd.date_range("2024-01-01", periods=21_000, freq="h")
    ).to_csv(path := tmp_path / "data.csv")
    config = ROOT / "docs" / "examples" / f"normalizers-{name}.toml"
    assert nahas.study(config, {"data.path": path}, dry_run=True).jobs.pending == 20


def test_an_online_run_trains_and_predicts_in_a_worker():
    data, local_engine = build_frame(simulate_cycles(1500)), {"study.engine": "local"}
    settings = {"window": {"size": 24, "horizon": 8}, "train": {"epochs": 1, "online": True}}
    run = nahas.train(data, BASE_SETTINGS | local_engine | settings).run
    stored = nahas.export(run).forecast[-8:]
    predicted = [item.forecast for item in nahas.predict(run, data[:-8]).forecasts]
    assert predicted == pytest.approx(list(stored), rel=1e-9)

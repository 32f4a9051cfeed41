import json
import subprocess
import sys

import pytest
from releases import FORMAT_VERSIONS, check_stored_forecasts

import nahas_core as nahas

SMALL_CONFIG = {"window.size": 16, "train.epochs": 3, "train.learning_rate": 0.005}


@pytest.fixture
def prices():
    data = {"source": "simulated", "process": "ar1", "phi": 0.3, "bars": 6000}
    return nahas.data_export(None, {"data": data})


@pytest.mark.parametrize(
    "model",
    [
        {"name": "lstm", "layers": [16]},
        {"name": "transformer", "width": 16, "feedforward": 16},
        {"name": "linear"},
    ],
    ids=lambda model: model["name"],
)
def test_network_detects_a_signal_and_reproduces_its_stored_forecast(model, prices, tmp_path):
    result = nahas.train(prices, {**SMALL_CONFIG, "model": model})
    assert (result.verdict.label, result.setup.framework) == ("skill", "torch")
    stored = nahas.export(result.run).iloc[100]
    prices[prices.time <= stored.origin].to_csv(tmp_path / "truncated.csv", index=False)
    command = [
        "-m",
        "nahas_core",
        "predict",
        result.run,
        "--data",
        tmp_path / "truncated.csv",
        "--json",
    ]
    (prediction,) = json.loads(subprocess.check_output([sys.executable, *command]))["forecasts"]
    assert prediction["forecast"] == pytest.approx(stored.forecast, rel=1e-8)


def test_untrained_network_equals_the_naive_forecast(prices):
    result = nahas.train(prices, {**SMALL_CONFIG, "train.epochs": 0})
    assert result.test == result.baselines["persistence"]
    assert result.verdict.copies_persistence
    assert result.tests.diebold_mariano.statistic is None


def test_divergence_raises_and_stores_nothing(prices, home):
    with pytest.raises(nahas.NahasError, match=r"diverged.*learning_rate"):
        nahas.train(prices, {**SMALL_CONFIG, "train.learning_rate": 1000})
    assert not home.exists()


def test_study_results_do_not_depend_on_the_worker_count(prices, tmp_path, monkeypatch):
    settings = {**SMALL_CONFIG, "train.epochs": 1, "model": {"layers": [8], "dropout": 0.2}}
    settings |= {"split.folds": 2, "study.seeds": [0, 1], "train.device": "cpu"}
    forecasts = []
    for worker_count in (1, 2):
        monkeypatch.setenv("NAHAS_HOME", str(tmp_path / str(worker_count)))
        (row,) = nahas.study(prices, settings | {"study.workers": worker_count}).leaderboard
        forecasts.append([nahas.export(run).forecast.tolist() for run in row.runs])
    assert forecasts[0] == forecasts[1]
    assert forecasts[0][0] != forecasts[0][1]


def test_registering_does_not_import_torch():
    script = "import sys, nahas_core; nahas_core.plugins(); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize("version", FORMAT_VERSIONS)
def test_networks_of_earlier_releases_reproduce_their_forecasts(version, home):
    assert check_stored_forecasts(version, home, ["nahas-torch"]) >= {"lstm", "transformer"}


def test_child_run_cannot_change_the_supervision(prices):
    config = {**SMALL_CONFIG, "train.epochs": 0, "model.layers": [2], "study.engine": "inline"}
    parent = nahas.train(prices[:600], config)
    with pytest.raises(nahas.NahasError, match=r"train.supervision = sequence; got last"):
        nahas.predict(parent.run, prices, {"train.supervision": "last", "study.engine": "inline"})

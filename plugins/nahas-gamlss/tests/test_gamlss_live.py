"""GAMLSS in replays, fine-tuning, and the stored runs of earlier releases."""

import pandas as pd
import pytest
from releases import FORMAT_VERSIONS, INLINE_ENGINE, check_stored_forecasts
from replay_checks import assert_replay_reproduces
from support import simulate_frame

import nahas_core as nahas
from nahas_gamlss import Result


@pytest.mark.parametrize(
    "settings",
    [
        {"model.name": "gamlss", "split.train": 0.8},
        {"distribution.method": "gamlss", "window.horizon": 3, "data.indicators": "ema(9), rsi(7)"},
    ],
    ids=["forecaster", "error_model"],
)
def test_replay_reproduces_test_forecasts_from_truncated_history(settings):
    assert_replay_reproduces(settings, bars=12_000)


def test_zero_epochs_reproduce_the_parent_and_crps_decides_otherwise():
    bars = simulate_frame(4000, process="garch")
    parent = nahas.train(
        bars[:1500], INLINE_ENGINE | {"model.name": "gamlss", "window.size": 8}
    ).run
    zero_epoch_child = nahas.finetune(parent, bars, INLINE_ENGINE | {"train.epochs": 0})
    parent_forecasts, child_forecasts = (
        nahas.predict(run_id, bars, INLINE_ENGINE).forecasts
        for run_id in (parent, zero_epoch_child.run)
    )
    assert parent_forecasts == child_forecasts
    assert zero_epoch_child.finetune.changes["crps"] == 0
    comparison = nahas.finetune(parent, bars, INLINE_ENGINE).finetune
    assert comparison.changes["rmse"] == 0 != comparison.changes["crps"]
    assert (comparison.recommendation == "promote") == (comparison.changes["crps"] < 0)


@pytest.mark.parametrize("version", FORMAT_VERSIONS[1:])
def test_stored_runs_of_every_release_reproduce_quantiles(version, home):
    assert check_stored_forecasts(version, home, ["nahas-gamlss"]) == {"ridge", "gamlss"}
    rows = pd.read_csv(home / "regression.csv")
    assert list(Result.load(home / "regression.safetensors").pit(rows)) == pytest.approx(
        list(rows.pit)
    )

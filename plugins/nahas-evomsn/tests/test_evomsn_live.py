"""Replays and fine-tuning of networks under every normalizer."""

import pytest
from releases import FORMAT_VERSIONS, INLINE_ENGINE, check_stored_forecasts
from replay_checks import assert_replay_reproduces
from support import simulate_frame

import nahas_core as nahas
from nahas_core import NahasError

LSTM_SETTINGS = {
    "model.name": "lstm",
    "model.layers": [4],
    "train.epochs": 1,
    "train.learning_rate": 0.01,
}
FINAL_EPOCH_SETTINGS = LSTM_SETTINGS | {"train.early_stopping": False, "train.batch_size": 256}


@pytest.mark.parametrize("policy", ["equalized", "never", "legacy"])
@pytest.mark.parametrize("normalizer", ["evomsn", "evomsn_like"])
def test_a_replay_reproduces_the_test_forecasts(normalizer, policy):
    assert_replay_reproduces({"normalizer.name": normalizer, "data.include_target_channel": policy})


@pytest.mark.parametrize(
    "settings",
    [
        {"train.online": False},
        {"distribution.method": "conformal", "window.horizon": 3},
        {"normalizer.name": "global", "data.include_target_channel": "legacy"},
        {"normalizer.name": "evomsn", "data.include_target_channel": "never", "window.horizon": 3},
        {"normalizer.name": "evomsn_like"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_replay_reproduces_online_test_forecasts(settings):
    online = {"train.online": True, "data.indicators": "ema(10), rsi(7)", "split.validation": 0.03}
    assert_replay_reproduces(FINAL_EPOCH_SETTINGS | online | {"split.train": 0.82} | settings)


def test_online_network_resumes_from_checkpoint():
    bars = simulate_frame(700, process="ar1", phi=0.4)
    settings = {"window.size": 16, "normalizer.name": "evomsn", "train.online": True}
    run = nahas.train(bars[:600], FINAL_EPOCH_SETTINGS | INLINE_ENGINE | settings).run
    for row_count in (600, 601, 650):
        latest = nahas.live(run, bars[:row_count], INLINE_ENGINE, once=True).latest[0].forecast
        assert latest == nahas.predict(run, bars[:row_count], INLINE_ENGINE).forecasts[0].forecast


@pytest.fixture
def parent():
    bars = simulate_frame(3000, process="ar1", phi=0.5)
    settings = {"window.size": 16, "normalizer.name": "evomsn", "train.epochs": 8}
    return nahas.train(bars[:1500], LSTM_SETTINGS | INLINE_ENGINE | settings), bars


def test_zero_epochs_reproduce_the_parent(parent):
    parent, bars = parent
    assert parent.curve.chosen > 0
    child = nahas.finetune(parent.run, bars, INLINE_ENGINE | {"train.epochs": 0})
    parent_forecasts, child_forecasts = (
        nahas.predict(item.run, bars, INLINE_ENGINE).forecasts for item in (parent, child)
    )
    assert parent_forecasts == child_forecasts
    assert child.finetune.parent == child.test


def test_online_parent_is_evaluated_with_its_online_updates():
    bars = simulate_frame(1500, process="ar1", phi=0.5)
    online = {"window.size": 8, "train.online": True}
    parent = nahas.train(bars[:600], FINAL_EPOCH_SETTINGS | INLINE_ENGINE | online).run
    child = nahas.finetune(parent, bars, INLINE_ENGINE | {"train.epochs": 0})
    assert child.finetune.parent == child.test
    replayed = nahas.live(parent, settings=INLINE_ENGINE, replay=bars).forecasts[:-1]
    test_forecasts = [item.forecast for item in replayed if item.time >= child.setup.test.start]
    assert test_forecasts == list(nahas.export(child.run).forecast)


def test_worse_child_is_never_recommended_at_excessive_learning_rate(parent):
    parent, bars = parent
    nahas.promote(parent.run, "prod")
    parent_prediction, run_by_recommendation = nahas.predict("prod", bars, INLINE_ENGINE), {}
    for learning_rate in (1, 5, 1e4):
        for early_stopping in (True, False):
            overrides = {
                "train.learning_rate": learning_rate,
                "train.early_stopping": early_stopping,
                "train.epochs": 2,
            }
            try:
                child = nahas.finetune("prod", bars, INLINE_ENGINE | overrides)
            except NahasError as error:
                assert "diverged" in str(error)
                continue
            run_by_recommendation[child.finetune.recommendation] = child.run
            is_worse = child.test.rmse > child.finetune.parent.rmse
            assert not (is_worse and child.finetune.recommendation == "promote")
    nahas.promote(run_by_recommendation["rollback"], "prod")
    assert nahas.predict("prod", bars, INLINE_ENGINE).forecasts != parent_prediction.forecasts
    nahas.rollback("prod")
    assert nahas.predict("prod", bars, INLINE_ENGINE) == parent_prediction


@pytest.mark.parametrize("version", FORMAT_VERSIONS)
def test_stored_networks_of_every_release_reproduce_forecasts(version, home):
    models = check_stored_forecasts(version, home, ["nahas-torch", "nahas-evomsn"])
    assert models >= {"ridge", "lstm", "transformer", "linear"}

"""Distribution heads in whole runs."""

import numpy as np
import pytest
from replay_checks import assert_replay_reproduces
from support import simulate_frame
from torch import nn

import nahas_core as nahas
from nahas_core.testing import TrainerSuite

INLINE_ENGINE = {"study.engine": "inline"}
SETTINGS = INLINE_ENGINE | {"window.size": 16, "train.epochs": 3, "train.learning_rate": 0.005}
SMALL_LSTM = {"model.name": "lstm", "model.layers": [4], "model.head": "student_t"}
BARS = simulate_frame(1500, process="ar1", phi=0.4)


class TestQuantileTcn(TrainerSuite):
    name = "tcn"
    options = {"blocks": 2, "width": 8, "head": "quantile"}
    settings = {"train": {"framework": "torch", "epochs": 3, "learning_rate": 0.01}}


class FiveChannelNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(5, 8)

    def forward(self, inputs):
        return self.layer(inputs[:, -1])


def test_own_module_reads_only_its_channels_and_learns_the_residual_scale():
    bars = simulate_frame(3000, process="ar1", phi=0.7)
    run = nahas.train(bars, SETTINGS | {"model.head": "student_t"}, model=FiveChannelNetwork)
    assert run.verdict.label == "skill"
    # The residuals have sqrt(1 - 0.7²) = 71% of the returns' standard deviation.
    assert run.distribution.baselines["garch"].crps_gain > 0.15
    assert run.distribution.coverage["0.9"] == pytest.approx(0.9, abs=0.04)


def test_replay_reproduces_test_forecasts_from_truncated_history():
    settings = SMALL_LSTM | {"train.epochs": 1, "window.horizon": 2}
    assert_replay_reproduces(settings, bars=11_000)


@pytest.mark.parametrize(
    "overrides",
    [{}, {"train.online": True}, {"normalizer.name": "global", "train.supervision": "last"}],
    ids=["default", "online", "global"],
)
def test_predict_reproduces_test_quantiles(overrides):
    bars = BARS[:700]
    run = nahas.train(bars, SETTINGS | SMALL_LSTM | {"train.early_stopping": False} | overrides)
    stored = nahas.export(run.run).iloc[20]
    (forecast,) = nahas.predict(run.run, bars[bars.time <= stored.origin], INLINE_ENGINE).forecasts
    expected = [stored[f"q{level}"] for level in forecast.quantiles]
    assert expected
    assert list(forecast.quantiles.values()) == pytest.approx(expected, rel=1e-7)


def test_finetune_with_zero_epochs_reproduces_the_parent():
    parent = nahas.train(BARS[:700], SETTINGS | SMALL_LSTM).run
    child = nahas.finetune(parent, BARS, INLINE_ENGINE | {"train.epochs": 0})
    assert child.finetune.changes["crps"] == 0


def test_pooled_model_forecasts_each_symbol_at_its_own_volatility():
    bars = BARS[:900]
    calm_bars = bars.assign(
        **{name: bars[name] ** 0.1 for name in ("open", "high", "low", "close")}
    )
    settings = SETTINGS | SMALL_LSTM | {"data.symbols": "all"}
    run = nahas.train({"A": bars, "B": calm_bars}, settings)
    assert run.setup.pooled
    ratio = run.symbols["B"].distribution.crps / run.symbols["A"].distribution.crps
    assert ratio == pytest.approx(0.1, rel=0.01)
    forecasts = nahas.predict(run.run, {"A": bars, "B": calm_bars}, INLINE_ENGINE).forecasts
    assert np.divide(*(item.volatility for item in forecasts)) == pytest.approx(10, rel=0.01)


def test_overfitted_median_is_replaced_by_the_naive_forecast():
    overrides = {"train.early_stopping": False, "train.epochs": 10}
    run = nahas.train(simulate_frame(1500), SETTINGS | SMALL_LSTM | overrides)
    forecasts = nahas.export(run.run)
    assert forecasts.forecast.to_numpy() == pytest.approx(forecasts["last"].to_numpy(), rel=1e-12)

"""Architectures that a plugin registers as an `nn.Module`."""

import pytest
from support import simulate_frame
from torch import nn

import nahas_core as nahas
from nahas_core.plugin import Component, NetworkOptions, hookimpl
from nahas_core.testing import TrainerSuite


class ModulePlugin:
    def __init__(self, build, environment="torch", **capabilities):
        self.component = Component(
            "native", build, NetworkOptions, environment=environment, **capabilities
        )

    @hookimpl
    def nahas_networks(self):
        return [self.component]


def build_stateful_module(options, task):
    """Return a module with a convolution, batch statistics, dropout and a lazy layer."""
    layers = nn.Conv1d(task.window, 8, 1), nn.BatchNorm1d(8), nn.Dropout(0.1)
    return nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(8))


class TestStatefulModule(TrainerSuite):
    name = "native"
    plugins = [ModulePlugin(build_stateful_module)]
    settings = {"train": {"epochs": 3, "learning_rate": 0.01}}


class TimeMajorLSTM(nn.LSTM):
    def forward(self, inputs):
        return super().forward(inputs)[0][:, -1]


def train_module(module, environment="torch", epochs=1, **capabilities):
    plugin = ModulePlugin(lambda options, task: module, environment, **capabilities)
    config = {"model.name": "native", "window.size": 12, "train.epochs": epochs}
    return nahas.train(simulate_frame(600), config, plugins=[plugin])


def test_untrained_module_equals_the_naive_forecast():
    result = train_module(nn.Flatten(), epochs=0)
    assert result.test == result.baselines["persistence"]


@pytest.mark.parametrize(
    ("module", "environment", "message"),
    [
        (TimeMajorLSTM(5, 4), "torch", "not causal.*batch_first"),
        (nn.LSTM(5, 4, batch_first=True), "torch", r"\[batch, feature\]; got a tuple"),
        (object(), "torch", "must build a torch.nn.Module"),
        (nn.Flatten(), None, "declares no framework"),
    ],
)
def test_invalid_module_is_rejected(module, environment, message):
    with pytest.raises(nahas.NahasError, match=message):
        train_module(module, environment)


def test_causal_module_gets_sequence_supervision():
    result = train_module(nn.Linear(5, 4), is_causal=lambda options: True)
    assert result.config["train"]["supervision"] == "sequence"


def test_module_that_reads_later_bars_cannot_declare_causality():
    with pytest.raises(nahas.NahasError, match="changes with later bars"):
        train_module(nn.Conv1d(12, 12, 1), is_causal=lambda options: True)

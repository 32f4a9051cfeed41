"""Architectures that a plugin registers as a Keras layer."""

from nahas_core.plugin import Component, NetworkOptions, hookimpl
from nahas_core.testing import TrainerSuite
from nahas_keras.runtime import keras


def build_stateful_module(options, task):
    """Return a model with batch statistics, dropout and a loop."""
    layers = keras.layers
    return keras.Sequential([layers.BatchNormalization(), layers.Dropout(0.1), layers.GRU(8)])


class ModulePlugin:
    @hookimpl
    def nahas_networks(self):
        return [Component("native", build_stateful_module, NetworkOptions, environment="keras")]


class TestStatefulModule(TrainerSuite):
    name = "native"
    options = {"l2": 1e-4, "head": "student_t"}
    plugins = [ModulePlugin()]
    settings = {"train": {"epochs": 3, "learning_rate": 0.02}}

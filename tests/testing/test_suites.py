"""The contract suites fail for components that violate their contract."""

import numpy as np
import pytest
from support import REGISTRY

from nahas_core import testing
from nahas_core.plugin import Bundle, Component, Curve, Prediction, hookimpl


def get_next_value(samples):
    rows = np.minimum(samples.origins + 1, len(samples.series.target) - 1)
    return np.repeat(samples.series.target[rows, None], samples.task.horizon, axis=1)


class LookAheadForecaster:
    def __init__(self, options, task):
        pass

    def fit(self, train, validation, progress):
        return Curve()

    def forecast(self, samples):
        return Prediction(get_next_value(samples))

    def state(self):
        return Bundle()

    def describe(self):
        return {}


class LookAheadPlugin:
    @hookimpl
    def nahas_forecasters(self):
        return [Component("look_ahead", LookAheadForecaster)]

    @hookimpl
    def nahas_baselines(self):
        return [Component("look_ahead", lambda options, samples: get_next_value(samples))]

    @hookimpl
    def nahas_indicators(self):
        def compute_centered_average(options, columns):
            return {"": np.convolve(columns["close"], np.ones(3) / 3, "same")}

        return [Component("look_ahead", compute_centered_average)]


@pytest.mark.parametrize(
    "suite_class", [testing.ForecasterSuite, testing.BaselineSuite, testing.IndicatorSuite]
)
def test_one_bar_of_look_ahead_fails_the_suite(suite_class):
    suite = suite_class()
    suite.name, suite.plugins = "look_ahead", [LookAheadPlugin()]
    with pytest.raises(AssertionError, match=r"look_ahead.* is not causal"):
        suite.test_does_not_peek_at_the_future()


def test_insufficient_history_fails_the_suite(monkeypatch):
    monkeypatch.setattr(REGISTRY.get("indicator", "ema").options, "history", lambda _: 100)
    suite = testing.IndicatorSuite()
    suite.name = "ema"
    with pytest.raises(AssertionError, match="Raise its `history"):
        suite.test_declared_history_is_sufficient()

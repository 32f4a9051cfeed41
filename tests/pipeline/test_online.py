"""Online learning in the pipeline."""

import numpy as np
import pytest
from support import run_pipeline, simulate_candles, simulate_frame

import nahas_core as nahas
from nahas_core import NahasError
from nahas_core.plugin import (
    Bundle,
    Component,
    Curve,
    Prediction,
    hookimpl,
)


class LastOutcomeForecaster:
    """Predicts the latest outcome passed to `update`."""

    def __init__(self, options, task):
        self.last_outcome = 0.0

    def fit(self, train, validation, progress):
        return Curve()

    def update(self, observed):
        self.last_outcome = observed.outcomes()[0, -1]

    def forecast(self, samples):
        return Prediction(np.full((len(samples), samples.task.horizon), self.last_outcome))

    def state(self):
        return Bundle()

    def restore(self, state):
        pass

    def describe(self):
        return {}


class LastOutcomePlugin:
    @hookimpl
    def nahas_forecasters(self):
        return [Component("last_outcome", LastOutcomeForecaster)]


def test_online_updates_stop_at_the_origin_and_skip_filled_targets():
    bars = simulate_frame(1000)
    bars.loc[900, "close"] = np.nan
    settings = {"model.name": "last_outcome", "train.online": True, "window.horizon": 3}
    result = nahas.train(bars, settings | {"window.size": 12}, plugins=[LastOutcomePlugin()])
    test = nahas.export(result.run)
    stale = test[test.forecast != test["last"]]
    assert list(stale.origin.unique()) == list(bars.time[901:904])
    assert set(stale.forecast) == {bars.close[899]}
    with pytest.raises(NahasError, match="must include that bar"):
        nahas.predict(result.run, bars[-50:], plugins=[LastOutcomePlugin()])


def test_ridge_cannot_learn_online():
    with pytest.raises(NahasError, match="ridge cannot learn online"):
        run_pipeline(simulate_candles(), {"train.online": True})

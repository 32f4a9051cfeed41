"""A model that may have seen the test bars gains nothing in a study, or from `judge`."""

import pytest
from support import INLINE_RIDGE_SETTINGS, simulate_frame

import nahas_core as nahas
from nahas_core.plugin import Bundle, Component, Curve, Prediction, hookimpl

BARS = simulate_frame(4000, process="ar1", phi=0.25)


class PretrainedMomentum:
    def __init__(self, end_time):
        self.end_time = end_time

    def get_pretraining_end(self):
        return self.end_time

    def fit(self, train, validation, progress):
        return Curve()

    def forecast(self, samples):
        change = samples.last - samples.series.target[samples.origins - 1]
        return Prediction((samples.last + 0.25 * change)[:, None])

    def state(self):
        return Bundle()

    def restore(self, state):
        pass

    def describe(self):
        return {}


class Plugin:
    def __init__(self, row):
        self.end_time = int(BARS.time.iloc[row].timestamp() * 1000)

    @hookimpl
    def nahas_forecasters(self):
        return [Component("pretrained", lambda options, task: PretrainedMomentum(self.end_time))]


SETTINGS = {**INLINE_RIDGE_SETTINGS, "split.train": 0.3}


@pytest.mark.parametrize(("row", "label"), [(0, "skill"), (-1, "suspect")])
def test_judged_export_has_the_verdict_of_its_run(row, label):
    run = nahas.train(BARS, SETTINGS | {"model.name": "pretrained"}, plugins=[Plugin(row)])
    assert run.verdict.label == label
    nahas.export(run).to_csv("forecasts.csv", index=False)
    assert nahas.judge("forecasts.csv").verdict.label == label


@pytest.mark.parametrize(("row", "outcome"), [(0, "better"), (-1, "no_evidence")])
def test_pairwise_test_needs_unseen_bars(row, outcome):
    settings = {"split.folds": 1, "study.seeds": [0], "study.benchmark": "ridge"}
    settings |= {"model.penalty": 1e6, "study.grid": {"model.name": ["ridge", "pretrained"]}}
    result = nahas.study(BARS, SETTINGS | settings, plugins=[Plugin(row)])
    assert result.pairwise().outcome.tolist() == [outcome]

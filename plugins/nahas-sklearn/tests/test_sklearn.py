"""LightGBM and scikit-learn estimators: the contract suite, direct use, and storage."""

import os

import lightgbm
import numpy as np
import pytest
from releases import FORMAT_VERSIONS, check_stored_forecasts
from replay_checks import assert_replay_reproduces
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import BayesianRidge, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVR
from support import INLINE_RIDGE_SETTINGS, fit_forecaster, simulate_frame

import nahas_core as nahas
from nahas_core import NahasError, plugin
from nahas_core.testing import TrainerSuite
from nahas_sklearn import LightGBMOptions
from nahas_sklearn.boosting import LightGBMTrainer
from nahas_sklearn.estimator import EstimatorTrainer, create_estimator_component
from nahas_sklearn.serialization import deserialize_estimator, serialize_estimator


class EstimatorPlugin:
    def __init__(self, estimator):
        self.estimator = estimator

    @plugin.hookimpl
    def nahas_trainers(self):
        return [create_estimator_component("estimator", self.estimator)]


class TestLightGBM(TrainerSuite):
    name = "lightgbm"


class TestEstimator(TrainerSuite):
    name = "estimator"
    plugins = [EstimatorPlugin(make_pipeline(StandardScaler(), BayesianRidge()))]


class MeanRegressor(RegressorMixin, BaseEstimator):
    def fit(self, inputs, targets):
        self.mean_ = targets.mean()
        return self

    def predict(self, inputs):
        return np.full(len(inputs), self.mean_)


class ArrayExamples:
    """Random windows of 4 bars and 2 channels, whose two targets follow the last bar."""

    def __init__(self, sample_count, seed, view_count=1):
        rng = np.random.default_rng(seed)
        self.inputs = rng.normal(size=(sample_count, view_count, 4, 2)).astype(np.float32)
        self.targets = self.inputs[:, 0, -1] + rng.normal(size=(sample_count, 2))
        self.features = np.hstack([self.inputs[:, 0, :, 0], self.inputs[:, 0, :, 1]]).astype(float)

    def __len__(self):
        return len(self.inputs)

    def batch(self, indices):
        inputs = self.inputs[indices]
        return plugin.Batch(inputs, np.ones((*inputs.shape[:2], 2)), self.targets[indices])

    def __iter__(self):
        return (self.batch(slice(start, start + 64)) for start in range(0, len(self), 64))


@pytest.fixture(scope="module")
def task():
    return fit_forecaster({"window.horizon": 2, "train.seed": 7})[1].task


def fit_trainer(trainer, seed=0):
    return trainer.fit(ArrayExamples(300, seed), ArrayExamples(100, 1), plugin.ignore_progress)


def test_lightgbm_matches_direct_use_with_early_stopping(task):
    trainer = LightGBMTrainer(LightGBMOptions(), task)
    curve = fit_trainer(trainer)
    train, validation, test = ArrayExamples(300, 0), ArrayExamples(100, 1), ArrayExamples(50, 2)
    parameters = {"learning_rate": 0.03, "num_leaves": 7, "min_data_in_leaf": 50, "max_bin": 63}
    for index in range(2):
        booster = lightgbm.train(
            parameters | {"verbose": -1, "num_threads": 1},
            lightgbm.Dataset(train.features, train.targets[:, index]),
            1000,
            [lightgbm.Dataset(validation.features, validation.targets[:, index])],
            callbacks=[lightgbm.early_stopping(50, verbose=False)],
        )
        outputs = trainer.predict(test.inputs[:, 0])[:, index]
        assert outputs == pytest.approx(booster.predict(test.features))
    assert curve.chosen == np.argmin(curve.validation) + 1


def test_lightgbm_continues_each_step_from_restored_trees(task):
    options = LightGBMOptions(num_iterations=20, early_stopping_rounds=0)
    parent, child = LightGBMTrainer(options, task), LightGBMTrainer(options, task)
    longer = LightGBMTrainer(options.model_copy(update={"num_iterations": 40}), task)
    fit_trainer(parent)
    child.restore(parent.state())
    fit_trainer(child)
    fit_trainer(longer)
    inputs = ArrayExamples(50, 2).inputs[:, 0]
    assert child.predict(inputs) == pytest.approx(longer.predict(inputs), abs=1e-6)


@pytest.mark.parametrize("name", ["lightgbm", "estimator"])
@pytest.mark.parametrize("phi", [0, 0.2])
def test_has_skill_only_on_a_planted_signal(name, phi):
    bars = simulate_frame(16_000, process="ar1", phi=phi)
    settings = INLINE_RIDGE_SETTINGS | {"model.name": name, "split.train": 0.55}
    result = nahas.train(bars, settings, plugins=[EstimatorPlugin(Ridge())])
    assert (result.verdict.label == "skill") == (phi > 0)


def test_lightgbm_replay_reproduces_test_forecasts():
    assert_replay_reproduces({"model.name": "lightgbm"})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestRegressor(5),
        HistGradientBoostingRegressor(max_iter=5),
        KNeighborsRegressor(),
        MLPRegressor(hidden_layer_sizes=4, max_iter=5),
        make_pipeline(FunctionTransformer(np.tanh), SVR()),
        lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1),
        MeanRegressor(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_restored_estimator_matches_direct_use(estimator, task):
    trainer, restored = EstimatorTrainer(estimator, task), EstimatorTrainer(estimator, task)
    fit_trainer(trainer)
    restored.restore(plugin.Bundle.from_bytes(trainer.state().to_bytes()))
    train, test, direct = ArrayExamples(300, 0), ArrayExamples(50, 2), clone(estimator)
    if "random_state" in direct.get_params():
        direct.set_params(random_state=7)
    is_joint = isinstance(estimator, RandomForestRegressor)
    direct.fit(train.features, train.targets if is_joint else train.targets[:, 0])
    expected = direct.predict(test.features).reshape(50, -1)[:, 0]
    assert restored.predict(test.inputs[:, 0])[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize("payload", [os.getcwd, MeanRegressor()], ids=["function", "class"])
def test_stored_estimator_cannot_name_code_outside_the_template(payload):
    estimator = Ridge()
    estimator.coef_ = payload
    with pytest.raises(NahasError, match="not part of the unfitted Ridge"):
        deserialize_estimator(serialize_estimator(estimator), Ridge())


@pytest.mark.parametrize("estimator", [Ridge, LogisticRegression(), "ridge"])
def test_only_a_regressor_instance_is_accepted(estimator, task):
    with pytest.raises(NahasError, match="instance of a scikit-learn regressor"):
        EstimatorTrainer(estimator, task)


def test_several_views_are_refused(task):
    examples = ArrayExamples(10, 0, view_count=3)
    with pytest.raises(NahasError, match="the normalizer gives 3"):
        EstimatorTrainer(Ridge(), task).fit(examples, examples, plugin.ignore_progress)


@pytest.mark.parametrize("version", FORMAT_VERSIONS[2:])
def test_stored_runs_reproduce_forecasts(version, home):
    assert "lightgbm" in check_stored_forecasts(version, home, ["nahas-sklearn"])

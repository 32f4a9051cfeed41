"""The training loop, against a mock backend."""

import numpy as np
import pytest

from nahas_core import NahasError
from nahas_core.contracts.models import ignore_progress
from nahas_core.models.networks.trainer import NetworkTrainer
from nahas_core.plugin import Batch, HostDataset, LinearOptions, OptimizerState
from nahas_core.testing.frameworks import create_network_spec

SAMPLE_COUNT = 400


class MockExamples:
    """Zero inputs, and distinct targets near zero."""

    def __len__(self):
        return SAMPLE_COUNT

    def __iter__(self):
        yield self.batch(slice(None))

    def batch(self, index):
        target = np.linspace(-0.1, 0.1, SAMPLE_COUNT)[index, None]
        return Batch(np.zeros((len(target), 1, 2, 1)), np.ones((len(target), 1, 1)), target)


class MockNetwork:
    """A backend and network whose output after `step_count` updates is `outputs[step_count]`."""

    device = "cpu"

    def __init__(self, outputs):
        self.outputs, self.step_count, self.targets = outputs, 0, []

    def list_gpus(self):
        return []

    def create_network(self, spec, weights):
        self.task = spec.task
        return self

    def describe(self):
        return {}

    def load(self, examples):
        return HostDataset(self, examples, self.task)

    def update(self, inputs, mix, target):
        self.step_count += 1
        self.targets.append(target.ravel().tolist())
        return 1.0

    def predict(self, inputs, position_count):
        return np.full((len(inputs), 1), self.outputs[self.step_count])

    def get_weights(self):
        return {"step_count": np.array([self.step_count], np.float32)}

    def set_weights(self, weights):
        self.step_count = int(weights["step_count"].item())

    def get_optimizer_state(self):
        return OptimizerState(0, {"first": {}, "second": {}})

    def set_optimizer_state(self, state):
        pass


def fit_mock_network(outputs, **training):
    network, training = MockNetwork(outputs), {"batch_size": 10_000, "patience": 2, **training}
    trainer = NetworkTrainer(network, create_network_spec(LinearOptions(), (2, 1, 1), **training))
    return network, trainer.fit(MockExamples(), MockExamples(), ignore_progress)


@pytest.mark.parametrize(("outputs", "best"), [([3, 2, 2.5, 1, 2, 2, 0], 3), ([0, 1, 1, 0], 0)])
def test_early_stopping_restores_the_best_epoch_including_epoch_zero(outputs, best):
    network, curve = fit_mock_network(outputs)
    assert (network.step_count, curve.chosen, curve.steps) == (best, best, best + 2)


def test_each_epoch_is_a_new_permutation_of_the_samples():
    network, _ = fit_mock_network([0, 1, 1])
    first_epoch, second_epoch = network.targets
    assert sorted(first_epoch) == sorted(second_epoch)
    assert first_epoch != second_epoch


@pytest.mark.parametrize(("average_weights", "expected"), [(True, 6), (False, 8)])
def test_stored_weights_are_the_mean_of_the_second_half_of_an_epoch(average_weights, expected):
    # The last four of eight updates give the weights 5, 6, 7 and 8; the mock truncates 6.5.
    training = {"batch_size": 50, "epochs": 1, "average_weights": average_weights}
    network, _ = fit_mock_network([3] + [0] * 8, **training)
    assert network.step_count == expected


@pytest.mark.parametrize("output", [np.nan, 1e3])
def test_diverging_loss_raises(output):
    with pytest.raises(NahasError, match=r"diverged.*epoch 1.*learning_rate"):
        fit_mock_network([0, output])


def test_requesting_a_missing_gpu_raises():
    with pytest.raises(NahasError, match="finds no GPU"):
        fit_mock_network([0], device="cuda")

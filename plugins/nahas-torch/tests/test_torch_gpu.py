"""The GPU paths. Tests without the `requires_gpu` marker run their device-independent part."""

import numpy as np
import pytest
import torch
from support import simulate_frame
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import nahas_core as nahas
from nahas_core.plugin import Component, LSTMOptions, NetworkOptions, TransformerOptions, hookimpl
from nahas_core.testing.frameworks import create_network_spec, create_random_weights
from nahas_torch.backend import TorchBackend
from nahas_torch.dataset import DeviceDataset
from nahas_torch.network import TorchNetwork

requires_gpu = pytest.mark.skipif(not TorchBackend().list_gpus(), reason="requires a GPU")
MODELS = pytest.mark.parametrize("name", ["lstm", "transformer"])
SUPERVISIONS = pytest.mark.parametrize("supervision", ["sequence", "last"])


def train_network(model, plugins=(), **training):
    """Return the result and the forecast returns of a short run in this process."""
    config = {"model": model, "window.size": 16, "train": {"epochs": 2, **training}}
    candles = simulate_frame(900, process="ar1", phi=0.5)
    result = nahas.train(candles, config | {"study.engine": "inline"}, plugins=plugins)
    test = nahas.export(result.run)
    return result, (test.forecast / test["last"] - 1).to_numpy()


@SUPERVISIONS
def test_device_dataset_equals_host_dataset(supervision, monkeypatch):
    model, training = {"layers": [8], "dropout": 0.1}, {"device": "cpu", "supervision": supervision}
    expected_result, expected = train_network(model, **training)

    def load_on_device(self, examples):
        return DeviceDataset(self, examples, self._spec, self._model, self.update_tensors)

    monkeypatch.setattr(TorchNetwork, "load", load_on_device)
    result, actual = train_network(model, **training)
    np.testing.assert_array_equal(actual, expected)
    assert result.curve.train[1:] == pytest.approx(expected_result.curve.train[1:])


class OperationRecorder(TorchDispatchMode):
    """Records each operation with its Python numbers, which a CUDA graph would freeze."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        numbers = [value for value in args if isinstance(value, int | float)]
        self.operations.append((str(function), numbers))
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("options", [LSTMOptions(l2=0.1), TransformerOptions(dropout=0.1)])
@pytest.mark.parametrize("optimizer", ["adamw", "rmsprop", "sgd"])
def test_update_is_capturable(options, optimizer):
    training = {"device": "cpu", "shards": 1, "optimizer": optimizer, "supervision": "sequence"}
    spec = create_network_spec(options, (12, 2, 1), **training)
    network = TorchBackend().create_network(spec, create_random_weights(spec))
    traces = []
    for _ in range(2):
        batch = torch.randn(3, 1, 12, 2), torch.ones(3, 1, 4), torch.randn(3, 4)
        with OperationRecorder() as recorder:
            network.update_tensors(*batch)
        traces.append(recorder.operations)
    assert traces[0] == traces[1]
    assert not [name for name, _ in traces[0] if "_local_scalar_dense" in name]


@requires_gpu
@MODELS
@SUPERVISIONS
def test_gpu_forecasts_agree_with_the_cpu(name, supervision):
    _, expected = train_network({"name": name}, device="cpu", supervision=supervision)
    _, actual = train_network({"name": name}, device="cuda", supervision=supervision)
    assert np.abs(actual - expected).max() < 0.01 * expected.std()


@requires_gpu
@MODELS
@SUPERVISIONS
@pytest.mark.parametrize("dropout", [0, 0.2])
def test_graph_repeats_exactly_and_equals_eager_execution(name, supervision, dropout):
    model, training = {"name": name, "dropout": dropout}, {"supervision": supervision}
    _, expected = train_network(model, cuda_graph=False, **training)
    for _ in range(2):
        result, actual = train_network(model, cuda_graph=True, **training)
        assert result.details["GPU execution"] == "CUDA graph"
        np.testing.assert_array_equal(actual, expected)


class SynchronizingModule(nn.Sequential):
    def forward(self, inputs):
        assert inputs.isfinite().all().item()
        return super().forward(inputs[:, -1])


def build_synchronizing_module(options, task):
    return SynchronizingModule(nn.Linear(5, 8), nn.Dropout(0.1))


class SynchronizingPlugin:
    @hookimpl
    def nahas_networks(self):
        build = build_synchronizing_module
        return [Component("synchronizing", build, NetworkOptions, environment="torch")]


@requires_gpu
def test_network_that_cannot_be_captured_runs_eagerly():
    model, plugins = {"name": "synchronizing", "dropout": 0.1}, [SynchronizingPlugin()]
    _, expected = train_network(model, plugins, cuda_graph=False)
    result, actual = train_network(model, plugins, cuda_graph=True)
    assert result.details["GPU execution"].startswith("eager; the capture failed")
    np.testing.assert_array_equal(actual, expected)

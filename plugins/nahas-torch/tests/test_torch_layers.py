"""The optimized forward and backward passes, against unoptimized references."""

import numpy as np
import pytest
import torch

from nahas_core.plugin import LSTMOptions, TransformerOptions
from nahas_core.testing.frameworks import create_network_spec, create_random_weights
from nahas_core.testing.reference import compute_forward_pass
from nahas_torch.backend import TorchBackend
from nahas_torch.context import ForwardContext

UNIT_COUNT, CHANNEL_COUNT = 6, 3
# The first moment after one such update is the negative gradient.
UNIT_STEP_SGD = {"device": "cpu", "optimizer": "sgd", "learning_rate": 1, "clip_norm": 0}


def update_network(network, inputs, target):
    return network.update(inputs[:, None], np.ones_like(target[:, None]), target)


def compute_full_gradient(arrays, inputs, target):
    """Backpropagate a two-layer LSTM through every bar, in float64."""
    weights = {name: torch.tensor(arrays[name]).double().requires_grad_() for name in arrays}
    bars = list(torch.tensor(inputs).double().unbind(1))
    for layer in ("lstm0.forward", "lstm1.forward"):
        hidden = cell = torch.zeros(len(inputs), UNIT_COUNT).double()
        for index, bar in enumerate(bars):
            gates = bar @ weights[f"{layer}.kernel"] + hidden @ weights[f"{layer}.recurrent"]
            gates = gates + weights[f"{layer}.bias"]
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, 1)
            cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
            bars[index] = hidden = output_gate.sigmoid() * cell.tanh()
    errors = hidden @ weights["head.kernel"] + weights["head.bias"] - torch.tensor(target)
    errors.square().mean().backward()
    return {name: tensor.grad.numpy() for name, tensor in weights.items()}


@pytest.mark.parametrize("window_size", [48, 49, 96, 300])
@pytest.mark.parametrize("forget_bias", [-2, 0, 1, 2, 6])
def test_truncated_lstm_gradient_equals_the_full_gradient(window_size, forget_bias):
    options = LSTMOptions(layers=(UNIT_COUNT, UNIT_COUNT))
    spec = create_network_spec(options, (window_size, CHANNEL_COUNT, 1), **UNIT_STEP_SGD)
    rng = np.random.default_rng(window_size)
    weights = {
        name: rng.normal(0, 0.2, array.shape).astype(np.float32)
        for name, array in create_random_weights(spec).items()
    }
    for layer in range(2):
        weights[f"lstm{layer}.forward.bias"][UNIT_COUNT : 2 * UNIT_COUNT] += forget_bias
    inputs = rng.standard_normal((5, window_size, CHANNEL_COUNT), np.float32)
    target = rng.standard_normal((5, 1), np.float32)
    network = TorchBackend().create_network(spec, weights)
    update_network(network, inputs, target)
    increments = network.get_optimizer_state().moments["first"]
    for name, expected in compute_full_gradient(weights, inputs, target).items():
        assert np.abs(increments[name] + expected).max() < 3e-5 * np.abs(expected).max(), name


@pytest.mark.parametrize(("decay", "expected"), [(1e-6, 1e-6), (1e-8, 0)])
def test_backpropagation_stops_only_below_float32_roundoff(decay, expected):
    context, weight = ForwardContext(), torch.ones(1, requires_grad=True)
    (early_state,) = context.add_checkpoint(weight + 1)
    (late_state,) = context.add_checkpoint(early_state * decay)
    gradient = context.compute_gradient(late_state.sum(), [weight])
    assert gradient.item() == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("level", [0, 1000])
@pytest.mark.parametrize(("block_count", "channel_count"), [(1, 3), (2, 3), (3, 4), (2, 5)])
def test_transformer_training_pass_matches_the_reference(block_count, channel_count, level):
    options = TransformerOptions(blocks=block_count, width=8, heads=2, feedforward=4)
    spec = create_network_spec(options, (6, channel_count, 1), device="cpu")
    weights = create_random_weights(spec)
    inputs = level + np.random.default_rng(0).standard_normal((5, 6, channel_count), np.float32)
    target = compute_forward_pass(spec, weights, inputs).astype(np.float32)
    assert update_network(TorchBackend().create_network(spec, weights), inputs, target) < 1e-10


def test_transformer_output_and_gradient_do_not_depend_on_the_shard_size():
    options = TransformerOptions(blocks=3, width=8, heads=2, feedforward=4)
    inputs, increments = np.random.default_rng(0).standard_normal((32, 6, 3), np.float32), []
    for shard_count in (1, 8):
        spec = create_network_spec(options, (6, 3, 1), **UNIT_STEP_SGD, shards=shard_count)
        weights = create_random_weights(spec)
        network = TorchBackend().create_network(spec, weights)
        expected = compute_forward_pass(spec, weights, inputs)
        assert network.predict(inputs) == pytest.approx(expected, abs=1e-5)
        update_network(network, inputs, inputs[:, -1, :1])
        increments.append(network.get_optimizer_state().moments["first"])
    for name, expected in increments[1].items():
        assert increments[0][name] == pytest.approx(expected, abs=1e-5), name

from dataclasses import replace

import numpy as np
import pytest

from nahas_core.plugin import LinearOptions, LSTMOptions, NahasError, TransformerOptions
from nahas_core.testing.frameworks import create_network_spec, create_random_weights
from nahas_core.testing.reference import compute_forward_pass
from nahas_keras.backend import KerasBackend, TensorFlowBackend
from nahas_keras.layers import LinearModel
from nahas_keras.runtime import keras

WINDOW_SIZE, CHANNEL_COUNT = 6, 3


def create_spec(options, **training):
    training = {"device": "cpu", "optimizer": "sgd", "learning_rate": 0.1, **training}
    return create_network_spec(options, (WINDOW_SIZE, CHANNEL_COUNT, 1), **training)


def create_network(spec, backend=KerasBackend):
    return backend().create_network(spec, create_random_weights(spec))


def create_batch(batch_size):
    rng = np.random.default_rng(batch_size)
    inputs = rng.standard_normal((batch_size, 1, WINDOW_SIZE, CHANNEL_COUNT), np.float32)
    return (
        inputs,
        np.ones((batch_size, 1, 1), np.float32),
        rng.standard_normal((batch_size, 1), np.float32),
    )


def train_weights(spec, batch_sizes=(9, 1, 4)):
    network = create_network(spec)
    for batch_size in batch_sizes:
        network.update(*create_batch(batch_size))
    return np.concatenate([array.ravel() for array in network.get_weights().values()])


def test_fused_lstm_matches_the_keras_layer_for_any_shard_count(monkeypatch):
    options = LSTMOptions(layers=(4, 3), bidirectional=True, l2=0.01)
    fused = [train_weights(create_spec(options, shards=shard_count)) for shard_count in (1, 5)]
    monkeypatch.setattr(
        "nahas_keras.layers.FusedLSTM",
        lambda units, shard_count, **options: keras.layers.LSTM(units, **options),
    )
    # The single-threaded executor cannot run the loop in that layer.
    expected = train_weights(replace(create_spec(options), thread_count=2))
    for weights in fused:
        np.testing.assert_allclose(weights, expected, atol=1e-5)


def test_concurrent_shards_equal_one_thread_bit_for_bit():
    spec = create_spec(
        LSTMOptions(layers=(16, 16), bidirectional=True, dropout=0.1, l1=0.01), shards=4
    )
    sequential, concurrent = (
        train_weights(replace(spec, thread_count=thread_count), range(40, 90))
        for thread_count in (1, 8)
    )
    np.testing.assert_array_equal(sequential, concurrent)


@pytest.mark.parametrize("backend", [KerasBackend, TensorFlowBackend])
def test_new_batch_sizes_neither_trace_nor_log(backend, monkeypatch, capfd):
    traces, original = [], LinearModel.forward

    def record_trace(self, windows, position_count, training=False):
        traces.append(training)
        return original(self, windows, position_count, training)

    monkeypatch.setattr(LinearModel, "forward", record_trace)
    network = create_network(create_spec(LSTMOptions(layers=(3,))), backend)
    capfd.readouterr()
    for batch_size in (8, 5, 1):
        network.update(*create_batch(batch_size))
        network.predict(create_batch(batch_size)[0][:, 0])
    assert traces == [True, False]
    assert capfd.readouterr() == ("", "")


def test_large_batches_are_predicted_in_order():
    spec = create_spec(TransformerOptions(blocks=1, width=4, heads=2, feedforward=3))
    network, windows = create_network(spec), create_batch(150)[0][:, 0]
    expected = compute_forward_pass(spec, network.get_weights(), windows)
    np.testing.assert_allclose(network.predict(windows), expected, atol=1e-5)


def test_dropout_follows_the_seed_and_changes_at_each_update():
    def compute_losses(seed):
        network = create_network(create_spec(LinearOptions(dropout=0.5), seed=seed))
        weights, losses = network.get_weights(), []
        for _ in range(2):
            network.set_weights(weights)
            losses.append(network.update(*create_batch(8)))
        return losses

    assert compute_losses(0) == compute_losses(0)
    assert len({*compute_losses(0), *compute_losses(1)}) == 4


def test_mixed_precision_is_rejected():
    keras.config.set_dtype_policy("mixed_float16")
    try:
        with pytest.raises(NahasError, match="mixed_float16"):
            create_network(create_spec(LinearOptions()))
    finally:
        keras.config.set_dtype_policy("float32")

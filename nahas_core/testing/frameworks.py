"""The suite of frameworks: the trainer suite, and agreement with the NumPy reference."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from nahas_core.contracts.arrays import Float32Array
from nahas_core.contracts.networks import (
    OPTIMIZER_MOMENTS,
    Backend,
    GRUOptions,
    LinearOptions,
    LSTMOptions,
    Network,
    NetworkOptions,
    NetworkSpec,
    TCNOptions,
    TransformerOptions,
    Weights,
)
from nahas_core.contracts.samples import Channel, Task
from nahas_core.contracts.training import TrainingSettings
from nahas_core.models.networks.architectures import ARCHITECTURES
from nahas_core.models.networks.trainer import resolve_device
from nahas_core.models.networks.weights import create_initial_weights
from nahas_core.testing.models import TrainerSuite
from nahas_core.testing.reference import ReferenceLearner, compute_forward_pass

_WINDOW_SIZE, _CHANNEL_COUNT, _HORIZON = 5, 2, 2
_LINEAR = LinearOptions()
_LSTM = LSTMOptions(layers=(3, 2))
_BIDIRECTIONAL_LSTM = LSTMOptions(layers=(2, 3), bidirectional=True)
_GRU = GRUOptions(layers=(3, 2))
_BIDIRECTIONAL_GRU = GRUOptions(layers=(2,), bidirectional=True)
_TCN = TCNOptions(blocks=3, width=2)
_TRANSFORMER = TransformerOptions(blocks=2, width=4, heads=2, feedforward=3)


def create_network_spec(
    options: NetworkOptions,
    shape: tuple[int, int, int] = (_WINDOW_SIZE, _CHANNEL_COUNT, _HORIZON),
    **training: Any,
) -> NetworkSpec:
    """Return the spec of the portable architecture that `options` belongs to.

    Args:
        options: The options of a built-in architecture.
        shape: (window size, channel count, horizon).
        **training: Keys of `[train]`.
    """
    (architecture,) = (item for item in ARCHITECTURES if isinstance(options, item.options))
    window_size, channel_count, horizon = shape
    channels = tuple(Channel(f"input{index}", "other") for index in range(channel_count))
    settings = TrainingSettings(**{"learning_rate": 0.02, **training})
    task = Task(window_size, horizon, channels, "close", "relative", settings)
    head_input_count = 0 if options.head == "point" else 1
    return NetworkSpec(architecture, options, task, head_input_count=head_input_count)


def _create_batch(
    seed: int,
    batch_size: int = 7,
    output_count: int = _HORIZON,
    channel_count: int = _CHANNEL_COUNT,
) -> tuple[Float32Array, Float32Array, Float32Array]:
    """Return inputs, mix and target with two views. The default size shards unevenly."""
    rng = np.random.default_rng(seed)
    mix = rng.dirichlet([1, 1], (batch_size, output_count)).transpose(0, 2, 1)
    return (
        rng.normal(size=(batch_size, 2, _WINDOW_SIZE, channel_count)).astype(np.float32),
        np.ascontiguousarray(mix, np.float32),
        rng.normal(0, 2, (batch_size, output_count)).astype(np.float32),
    )


def create_random_weights(spec: NetworkSpec) -> Weights:
    """Return seeded weights for `spec` in which no array is zero, the output layer included."""
    rng = np.random.default_rng(1)
    shapes = {name: array.shape for name, array in create_initial_weights(spec).items()}
    return {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}


def _are_weights_close(actual: Weights, expected: Weights, tolerance: float = 0) -> bool:
    return actual.keys() == expected.keys() and all(
        actual[name].shape == expected[name].shape
        and np.allclose(actual[name], expected[name], rtol=0, atol=tolerance)
        for name in actual
    )


class FrameworkSuite(TrainerSuite):
    """Runs on the GPU where there is one."""

    def get_component_settings(self) -> Mapping[str, Any]:
        return {
            "model": {"name": "lstm", "layers": [8], "dropout": 0.1},
            "train": {"framework": self.name, "epochs": 3, "learning_rate": 0.02},
        }

    def create_network(self, spec: NetworkSpec) -> Network:
        backend: Backend = self.registry.get("trainer", self.name).load()()
        return backend.create_network(resolve_device(backend, spec), create_random_weights(spec))

    def check_updates(
        self, spec: NetworkSpec, network: Network, step_count: int, position_count: int = 1
    ) -> None:
        learner = ReferenceLearner(spec, dict(create_random_weights(spec)))
        for seed in range(step_count):
            batch_size, output_count = 1 if seed == 2 else 7, position_count * _HORIZON
            batch = _create_batch(seed, batch_size, output_count, spec.input_shape[1])
            batch[1][0, :, 0] = batch[2][0, 0] = 0  # a masked target
            assert np.isclose(network.update(*batch), learner.compute_loss(*batch), rtol=1e-3), (
                f"{self.name} reports a different loss from the reference for {spec}."
            )
            learner.update(*batch)
        assert _are_weights_close(network.get_weights(), learner.weights, 2e-4), (
            f"{self.name} updates differently from the reference for {spec}."
        )
        state, expected = (
            network.get_optimizer_state(),
            {"first": learner.first_moments, "second": learner.second_moments},
        )
        assert state.step_count == step_count, f"{self.name} reports a wrong step count."
        for name in OPTIMIZER_MOMENTS[spec.training.optimizer]:
            assert _are_weights_close(state.moments[name], expected[name], 2e-4), (
                f"{self.name} stores a different {name} moment from the reference for {spec}."
            )

    def test_every_architecture_matches_the_reference(self) -> None:
        inputs = _create_batch(0)[0][:, 0]
        for options in (
            _LINEAR,
            _LSTM,
            _BIDIRECTIONAL_LSTM,
            _BIDIRECTIONAL_GRU,
            _TCN,
            _TRANSFORMER,
        ):
            spec = create_network_spec(options, optimizer="sgd", learning_rate=0.2)
            network, weights = self.create_network(spec), create_random_weights(spec)
            assert _are_weights_close(network.get_weights(), weights), (
                f"{self.name} alters given weights."
            )
            assert np.allclose(
                network.predict(inputs), compute_forward_pass(spec, weights, inputs), atol=1e-4
            ), f"{self.name} computes {options!r} differently from the reference."
            self.check_updates(spec, network, 1)

    def test_causal_architectures_match_the_reference_at_every_position(self) -> None:
        inputs = _create_batch(0)[0][:, 0]
        for options in (_LSTM, _GRU, _TCN, _TRANSFORMER):
            spec = create_network_spec(options, optimizer="sgd", supervision="sequence")
            network, weights = self.create_network(spec), create_random_weights(spec)
            expected = compute_forward_pass(spec, weights, inputs, 3)
            for position_count in (1, 3):
                actual = network.predict(inputs, position_count)
                assert np.allclose(actual, expected[:, -position_count * _HORIZON :], atol=1e-4), (
                    f"{self.name} differs from the reference for {options!r} at {position_count=}."
                )
            self.check_updates(spec, network, 1, position_count=3)

    def test_every_head_matches_the_reference(self) -> None:
        for options, position_count in (
            (LSTMOptions(layers=(2,), head="student_t"), 3),
            (LinearOptions(head="quantile"), 1),
        ):
            spec = create_network_spec(options, optimizer="sgd", learning_rate=0.2)
            network, weights = self.create_network(spec), create_random_weights(spec)
            inputs = _create_batch(0, channel_count=spec.input_shape[1])[0][:, 0]
            expected = compute_forward_pass(spec, weights, inputs, position_count)
            assert np.allclose(network.predict(inputs, position_count), expected, atol=1e-4), (
                f"{self.name} computes {options!r} differently from the reference."
            )
            self.check_updates(spec, network, 1, position_count)

    def test_every_optimizer_loss_and_penalty_matches_the_reference(self) -> None:
        for spec in (
            create_network_spec(LinearOptions()),
            create_network_spec(
                LinearOptions(l1=0.1), optimizer="adamw", weight_decay=0.5, loss="huber"
            ),
            create_network_spec(
                LinearOptions(l2=0.1), optimizer="sgd", momentum=0.5, loss="mae", clip_norm=0.1
            ),
            create_network_spec(LinearOptions(), optimizer="sgd", momentum=0.0, clip_norm=0),
            create_network_spec(
                LSTMOptions(layers=(2,), l1=0.05, l2=0.05), optimizer="rmsprop", clip_norm=0
            ),
            create_network_spec(GRUOptions(layers=(2,), l2=0.05)),
        ):
            self.check_updates(spec, self.create_network(spec), 4)

    def test_weights_and_moments_resume_training_exactly(self) -> None:
        spec = create_network_spec(_BIDIRECTIONAL_LSTM)
        original, restored = self.create_network(spec), self.create_network(spec)
        original.update(*_create_batch(0))
        weights, state = original.get_weights(), original.get_optimizer_state()
        original.update(*_create_batch(1))
        restored.set_weights(weights)
        restored.set_optimizer_state(state)
        restored.update(*_create_batch(1))
        assert _are_weights_close(original.get_weights(), restored.get_weights()), (
            f"{self.name} does not resume from the weights and optimizer state that it returned."
        )

    def test_dropout_acts_in_training_only(self) -> None:
        batch = _create_batch(0)
        for options in (_LINEAR, _LSTM, _TCN, _TRANSFORMER):
            spec = create_network_spec(options.model_copy(update={"dropout": 0.5}))
            network, weights = self.create_network(spec), create_random_weights(spec)
            expected = compute_forward_pass(spec, weights, batch[0][:, 0])
            assert np.allclose(network.predict(batch[0][:, 0]), expected, atol=1e-4), (
                f"{self.name} applies dropout when {options!r} predicts."
            )
            loss_without_dropout = ReferenceLearner(spec, dict(weights)).compute_loss(*batch)
            assert not np.isclose(network.update(*batch), loss_without_dropout, rtol=1e-4), (
                f"{self.name} ignores dropout when {options!r} trains."
            )

    def test_results_do_not_depend_on_threads(self) -> None:
        spec = create_network_spec(LSTMOptions(layers=(3, 2), dropout=0.2))
        networks = [
            self.create_network(replace(spec, thread_count=thread_count)) for thread_count in (1, 2)
        ]
        for seed in range(3):
            for network in networks:
                network.update(*_create_batch(seed))
        assert _are_weights_close(networks[0].get_weights(), networks[1].get_weights()), (
            f"{self.name} gives different results with thread_count 1 and 2."
        )

"""The `Network` of Keras and TensorFlow. Each graph is traced once for all batch sizes."""

from collections.abc import Callable, Mapping
from functools import cache, partial

import numpy as np

from nahas_core.plugin import (
    HUBER_DELTA,
    Examples,
    Float32Array,
    GRUOptions,
    Head,
    HostDataset,
    LinearOptions,
    LoadedDataset,
    LSTMOptions,
    NahasError,
    NetworkSpec,
    OptimizerState,
    RecurrentOptions,
    TCNOptions,
    TransformerOptions,
    Weights,
    compute_head_losses,
)
from nahas_keras.layers import AttentionModel, ConvolutionModel, LinearModel, RecurrentModel
from nahas_keras.native import NativeModel
from nahas_keras.optimizer import Variables, build_optimizer, get_moment_variables
from nahas_keras.runtime import configure_runtime, keras, tf
from nahas_keras.steps import StepBuilder

_LOSSES: dict[str, Callable[[], keras.Loss]] = {
    "mse": keras.losses.MeanSquaredError,
    "mae": keras.losses.MeanAbsoluteError,
    "huber": partial(keras.losses.Huber, delta=HUBER_DELTA),
}
# Windows per forward pass in CPU inference, so that the activations fit in the cache.
_INFERENCE_BATCH_SIZE = 64


class _HeadLoss(keras.Loss):  # type: ignore[misc]
    def __init__(self, head: Head) -> None:
        super().__init__(name=head)
        self._head = head

    def call(self, target: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
        parameters, mask = outputs[..., :-1], outputs[..., -1]
        return compute_head_losses(self._head, parameters, target, tf.math) * mask


class GraphNetwork:
    def __init__(self, spec: NetworkSpec, weights: Weights, build_step: StepBuilder) -> None:
        self.device: str = spec.training.device
        configure_runtime(self.device)
        self._spec = spec
        self._device_name = "/GPU:0" if self.device == "cuda" else "/CPU:0"
        # Only an LSTM has concurrent shards. In a Transformer, concurrent operations would change
        # the rounding, because TensorFlow sums gradients starting from any reusable buffer.
        # The single-threaded executor cannot run the loops of a GRU or a native module.
        is_sharded = isinstance(spec.options, LSTMOptions) and spec.thread_count > 1
        has_loops = isinstance(spec.options, GRUOptions) or not spec.is_portable
        is_concurrent = is_sharded or has_loops or self.device == "cuda"
        self._executor = "" if is_concurrent else "SINGLE_THREADED_EXECUTOR"
        with tf.device(self._device_name):
            self._model = _build_model(spec, weights)
            self._variables = self._model.get_named_variables()
            trainable = {name: value for name, value in self._variables.items() if value.trainable}
            self._optimizer = build_optimizer(spec.training, trainable)
            head = spec.options.head
            loss = _LOSSES[spec.training.loss]() if head == "point" else _HeadLoss(head)
            self._step = build_step(self._model, self._optimizer, loss)
        self._moments = get_moment_variables(spec.training, trainable, self._optimizer)
        self._get_update_graph = cache(self._trace_update)
        self._get_forward_graph = cache(self._trace_forward)
        if spec.is_portable:
            self.set_weights(weights)

    def load(self, examples: Examples) -> LoadedDataset:
        return HostDataset(self, examples, self._spec.task, self._spec.options.head)

    def update(self, inputs: Float32Array, mix: Float32Array, target: Float32Array) -> float:
        return float(self._get_update_graph(target.shape[1])(inputs, mix, target))

    def predict(self, inputs: Float32Array, position_count: int = 1) -> Float32Array:
        forward = self._get_forward_graph(position_count)
        if self.device == "cuda" or isinstance(self._spec.options, LinearOptions):
            return forward(inputs)
        boundaries = range(_INFERENCE_BATCH_SIZE, len(inputs), _INFERENCE_BATCH_SIZE)
        return np.concatenate([*map(forward, np.split(inputs, boundaries))])

    def describe(self) -> Mapping[str, str]:
        return {}

    def get_weights(self) -> Weights:
        return _read_variables(self._variables)

    def set_weights(self, weights: Weights) -> None:
        _write_variables(self._variables, weights)

    def get_optimizer_state(self) -> OptimizerState:
        moments = {name: _read_variables(variables) for name, variables in self._moments.items()}
        return OptimizerState(int(self._optimizer.iterations.numpy()), moments)

    def set_optimizer_state(self, state: OptimizerState) -> None:
        self._optimizer.iterations.assign(state.step_count)
        for name, variables in self._moments.items():
            _write_variables(variables, state.moments[name])

    def _trace_update(self, output_count: int) -> Callable[..., Float32Array]:
        inputs_shape = (None, None, *self._spec.input_shape)
        mix_shape, target_shape = (None, None, output_count), (None, output_count)
        rate = self._spec.training.get_learning_rate(output_count // self._spec.task.horizon)

        def run_step(*batch: tf.Tensor) -> tf.Tensor:
            self._optimizer.learning_rate.assign(rate)
            return self._step(*batch)

        return self._trace_graph(run_step, inputs_shape, mix_shape, target_shape)

    def _trace_forward(self, position_count: int) -> Callable[..., Float32Array]:
        forward = partial(self._model.forward, position_count=position_count)
        return self._trace_graph(forward, (None, *self._spec.input_shape))

    def _trace_graph(
        self, function: Callable[..., tf.Tensor], *shapes: tuple[int | None, ...]
    ) -> Callable[..., Float32Array]:
        """Return `function` as a graph over arrays of `shapes`, in which None is any length."""
        with tf.device(self._device_name):
            traced = tf.function(function, autograph=False)
            graph = traced.get_concrete_function(*map(tf.TensorSpec, shapes))
        return partial(_run_graph, graph, self._device_name, self._executor)


def _build_model(spec: NetworkSpec, weights: Weights) -> LinearModel:
    if not spec.is_portable:
        return NativeModel(spec)
    match spec.options:
        case TCNOptions():
            return ConvolutionModel(spec, weights, spec.options)
        case RecurrentOptions():
            return RecurrentModel(spec, weights, spec.options)
        case TransformerOptions():
            return AttentionModel(spec, weights, spec.options)
        case LinearOptions():
            return LinearModel(spec, weights)
    raise NahasError(f"Keras has no implementation of the network {spec.architecture.name}.")


def _run_graph(
    graph: Callable[..., tf.Tensor], device_name: str, executor: str, *arrays: Float32Array
) -> Float32Array:
    with tf.device(device_name), tf.experimental.function_executor_type(executor):
        return np.asarray(graph(*map(tf.constant, arrays)))


def _read_variables(variables: Variables) -> Weights:
    return {name: np.array(variable.numpy()) for name, variable in variables.items()}


def _write_variables(variables: Variables, arrays: Weights) -> None:
    for name, variable in variables.items():
        variable.assign(arrays[name])

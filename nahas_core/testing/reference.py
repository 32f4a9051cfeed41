"""The networks and update rules of docs/models.md in plain NumPy, to check frameworks against."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, ndtr, softmax

from nahas_core.contracts import networks
from nahas_core.contracts.arrays import Array
from nahas_core.contracts.heads import compute_head_losses
from nahas_core.contracts.networks import (
    NetworkSpec,
    RecurrentOptions,
    TCNOptions,
    TransformerOptions,
    Weights,
)
from nahas_core.models.networks.heads import get_numpy_ops, mix_views


def compute_forward_pass(
    spec: NetworkSpec, weights: Weights, inputs: Array, position_count: int = 1
) -> Array:
    """Map inputs[batch, time, channel] to outputs[batch, position × output], without dropout."""
    values, head_inputs = np.split(inputs.astype(np.float64), [len(spec.task.channels)], axis=2)
    options = spec.options
    if isinstance(options, RecurrentOptions):
        apply_layer = _apply_lstm if options.cell == "lstm" else _apply_gru
        for index in range(len(options.layers)):
            name = f"{options.cell}{index}"
            direction_states = [apply_layer(weights, f"{name}.forward", values)]
            final_states = [direction_states[0][:, -position_count:]]
            if options.bidirectional:
                direction_states.append(
                    apply_layer(weights, f"{name}.backward", values[:, ::-1])[:, ::-1]
                )
                final_states.append(direction_states[1][:, :1])
            values = np.concatenate(direction_states, axis=-1)
        features = np.concatenate(final_states, axis=-1)
    elif isinstance(options, TCNOptions):
        values = _apply_dense(weights, "embedding", values)
        for index in range(options.blocks):
            lags = np.arange(options.kernel_size)[::-1] * 2**index
            rows = np.arange(spec.task.window)[:, None] - lags
            taps = values[:, rows.clip(0)] * (rows >= 0)[..., None]
            taps = taps.reshape(*values.shape[:2], -1)
            hidden = _apply_dense(weights, f"block{index}.convolution", taps)
            values = values + _apply_dense(weights, f"block{index}.output", hidden * ndtr(hidden))
        features = values[:, -position_count:]
    elif isinstance(options, TransformerOptions):
        values = _apply_dense(weights, "embedding", values) + networks.compute_positional_encoding(
            spec.task.window, options.width
        )
        bias = np.zeros((options.heads, 1, 1))
        if spec.is_causal:
            bias = bias + networks.compute_attention_bias(spec.task.window, options.heads)
        for index in range(options.blocks):
            values = _apply_block(weights, f"block{index}", values, bias)
        features = _apply_norm(weights, "norm", values[:, -position_count:])
    else:
        features = values.reshape(len(values), 1, -1)
    if spec.head_input_count:
        head_inputs = head_inputs[:, -position_count:]
        hidden = _apply_dense(weights, "head_hidden", head_inputs)
        features = np.concatenate([features, head_inputs, hidden * ndtr(hidden)], axis=-1)
    return _apply_dense(weights, "head", features).reshape(len(inputs), -1)


def _apply_dense(weights: Weights, name: str, values: Array) -> Array:
    return np.asarray(values @ weights[f"{name}.kernel"] + weights.get(f"{name}.bias", 0))


def _apply_norm(weights: Weights, name: str, values: Array) -> Array:
    standard_deviation = np.sqrt(values.var(axis=-1, keepdims=True) + networks.NORM_EPSILON)
    standardized = (values - values.mean(axis=-1, keepdims=True)) / standard_deviation
    return np.asarray(standardized * weights[f"{name}.gain"] + weights[f"{name}.bias"])


def _apply_lstm(weights: Weights, name: str, values: Array) -> Array:
    recurrent = weights[f"{name}.recurrent"]
    state = cell = np.zeros((len(values), len(recurrent)))
    states = []
    for projected in _apply_dense(weights, name, values).swapaxes(0, 1):
        input_gate, forget_gate, candidate, output_gate = np.split(
            projected + state @ recurrent, 4, axis=-1
        )
        cell = expit(forget_gate) * cell + expit(input_gate) * np.tanh(candidate)
        state = expit(output_gate) * np.tanh(cell)
        states.append(state)
    return np.stack(states, axis=1)


def _apply_gru(weights: Weights, name: str, values: Array) -> Array:
    recurrent = weights[f"{name}.recurrent"]
    states = [np.zeros((len(values), len(recurrent)))]
    for projected in _apply_dense(weights, name, values).swapaxes(0, 1):
        inputs, hidden = np.split(projected, 3, -1), np.split(states[-1] @ recurrent, 3, -1)
        reset_gate, update_gate = expit(inputs[0] + hidden[0]), expit(inputs[1] + hidden[1])
        candidate = np.tanh(inputs[2] + reset_gate * hidden[2])
        states.append(update_gate * states[-1] + (1 - update_gate) * candidate)
    return np.stack(states[1:], axis=1)


def _apply_block(weights: Weights, name: str, values: Array, bias: Array) -> Array:
    normalized = _apply_norm(weights, f"{name}.attention_norm", values)
    query, key, value = (
        _apply_dense(weights, f"{name}.{projection}", normalized).reshape(
            *values.shape[:2], len(bias), -1
        )
        for projection in ("query", "key", "value")
    )
    scores = np.einsum("bqhd,bkhd->bhqk", query, key) / query.shape[-1] ** 0.5
    attention = softmax(scores + bias, axis=-1)
    attended = np.einsum("bhqk,bkhd->bqhd", attention, value).reshape(values.shape)
    values = values + _apply_dense(weights, f"{name}.output", attended)
    hidden = _apply_dense(
        weights, f"{name}.expand", _apply_norm(weights, f"{name}.feedforward_norm", values)
    )
    return np.asarray(values + _apply_dense(weights, f"{name}.contract", hidden * ndtr(hidden)))


@dataclass
class ReferenceLearner:
    """An optimizer whose gradients are finite differences. Only practical for tiny networks."""

    spec: NetworkSpec
    weights: dict[str, Array]
    step_count: int = 0
    first_moments: dict[str, Array] = field(default_factory=dict)
    second_moments: dict[str, Array] = field(default_factory=dict)

    def compute_loss(self, inputs: Array, mix: Array, target: Array) -> float:
        outputs = compute_forward_pass(
            self.spec,
            self.weights,
            np.concatenate(list(inputs)),
            target.shape[1] // self.spec.task.horizon,
        )
        parameters = mix_views(mix, outputs)
        if (head := self.spec.options.head) != "point":
            losses = compute_head_losses(head, parameters, target, get_numpy_ops())
            return float((losses * mix.sum(axis=1)).mean())
        error, delta = np.abs(parameters[..., 0] - target), networks.HUBER_DELTA
        huber = np.where(error < delta, error**2 / 2, delta * (error - delta / 2))
        return float(
            {"mse": error**2, "mae": error, "huber": huber}[self.spec.training.loss].mean()
        )

    def update(self, *batch: Array) -> None:
        gradients = {name: self._compute_gradient(name, batch) for name in self.weights}
        norm = np.sqrt(sum((gradient**2).sum() for gradient in gradients.values()))
        max_norm = self.spec.training.clip_norm or np.inf
        learning_rate = self.spec.training.get_learning_rate(
            batch[2].shape[1] // self.spec.task.horizon
        )
        self.step_count += 1
        for name, gradient in gradients.items():
            self._apply_gradient(name, gradient * min(1, max_norm / norm), learning_rate)

    def _compute_gradient(self, name: str, batch: tuple[Array, ...]) -> Array:
        values = self.weights[name] = self.weights[name].astype(np.float64)
        gradient = np.zeros_like(values)
        for index in np.ndindex(values.shape):
            original = values[index]
            for sign in (1, -1):
                values[index] = original + sign * 1e-6
                gradient[index] += sign * self.compute_loss(*batch) / 2e-6
            values[index] = original
        if values.ndim == 2:
            gradient += self.spec.options.l1 * np.sign(values)
            gradient += self.spec.options.l2 * 2 * values
        return gradient

    def _apply_gradient(self, name: str, gradient: Array, learning_rate: float) -> None:
        training, values = self.spec.training, self.weights[name]
        epsilon = networks.OPTIMIZER_EPSILON
        first_moment, second_moment = (
            self.first_moments.get(name, 0),
            self.second_moments.get(name, 0),
        )
        if training.optimizer == "sgd":
            self.first_moments[name] = training.momentum * first_moment - learning_rate * gradient
            values += self.first_moments[name]
        elif training.optimizer == "rmsprop":
            rho = networks.RMSPROP_RHO
            self.second_moments[name] = rho * second_moment + (1 - rho) * gradient**2
            values -= learning_rate * gradient / np.sqrt(self.second_moments[name] + epsilon)
        else:
            if training.optimizer == "adamw" and values.ndim == 2:
                values *= 1 - learning_rate * training.weight_decay
            beta1, beta2 = networks.ADAM_BETAS
            self.first_moments[name] = beta1 * first_moment + (1 - beta1) * gradient
            self.second_moments[name] = beta2 * second_moment + (1 - beta2) * gradient**2
            learning_rate *= np.sqrt(1 - beta2**self.step_count) / (1 - beta1**self.step_count)
            values -= (
                learning_rate
                * self.first_moments[name]
                / (np.sqrt(self.second_moments[name]) + epsilon)
            )

"""The size limit, memory estimate and seeded initial values of a network's weights."""

from collections.abc import Callable
from math import prod

import numpy as np

from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.heads import HEAD_PARAMETER_COUNTS
from nahas_core.contracts.networks import (
    NetworkOptions,
    NetworkSpec,
    WeightLayout,
    Weights,
    WeightShapes,
)
from nahas_core.contracts.samples import Task

MAX_PARAMETERS = 200_000_000
_HEAD_WIDTH = 32


def get_dense_shapes(name: str, input_count: int, output_count: int) -> WeightShapes:
    """Return the kernel and bias shapes of the dense layer `name`."""
    return {f"{name}.kernel": (input_count, output_count), f"{name}.bias": (output_count,)}


def count_weights(shapes: WeightShapes) -> int:
    """Return the total element count of `shapes`. Raise if it exceeds `MAX_PARAMETERS`."""
    weight_count = sum(prod(shape) for shape in shapes.values())
    if weight_count > MAX_PARAMETERS:
        raise NahasError(
            f"This network has {weight_count:,} weights and the limit is {MAX_PARAMETERS:,}. "
            "Reduce the model size, window.size or window.horizon."
        )
    return weight_count


def estimate_training_bytes(
    build_layout: Callable[..., WeightLayout], options: NetworkOptions, task: Task
) -> int:
    """Estimate the memory of one update of a portable network. docs/studies.md has the formula."""
    layout = build_layout(options, task)
    output_count = task.horizon * HEAD_PARAMETER_COUNTS[options.head]
    output_shapes = get_dense_shapes("head", layout.feature_count, output_count)
    weight_count = count_weights({**layout.shapes, **output_shapes})
    floats_per_window = task.window * (len(task.channels) + layout.activations_per_bar)
    return 4 * (8 * weight_count + task.training.batch_size * floats_per_window)


def create_initial_weights(spec: NetworkSpec) -> Weights:
    """Return the initial weights of a portable network.

    Matrices are Glorot-uniform, gains are one, and biases and the output layer are zero.
    """
    layout = spec.architecture.load()(spec.options, spec.task)
    if not isinstance(layout, WeightLayout):
        raise NahasError(
            f"The network {spec.architecture.name} builds a {type(layout).__name__} but declares "
            'no framework. Register it with environment="torch" or environment="keras".'
        )
    return _draw_weights(spec, {**layout.shapes, **_get_head_shapes(spec, layout.feature_count)})


def create_head_weights(spec: NetworkSpec, feature_count: int) -> Weights:
    """Return the initial weights of the head of a native module with `feature_count` features."""
    return _draw_weights(spec, _get_head_shapes(spec, feature_count))


def _draw_weights(spec: NetworkSpec, shapes: WeightShapes) -> Weights:
    count_weights(shapes)
    rng = np.random.default_rng([spec.training.seed, 0])
    weights = {}
    for name, shape in shapes.items():
        if len(shape) == 2 and not name.startswith("head."):
            limit = np.sqrt(6 / sum(shape))
            weights[name] = rng.uniform(-limit, limit, shape).astype(np.float32)
        else:
            weights[name] = np.full(shape, 1 if name.endswith(".gain") else 0, np.float32)
    return weights


def _get_head_shapes(spec: NetworkSpec, feature_count: int) -> WeightShapes:
    if not (input_count := spec.head_input_count):
        return get_dense_shapes("head", feature_count, spec.output_count)
    return {
        **get_dense_shapes("head_hidden", input_count, _HEAD_WIDTH),
        **get_dense_shapes("head", feature_count + input_count + _HEAD_WIDTH, spec.output_count),
    }

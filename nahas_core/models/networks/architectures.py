"""The portable architectures: their weight layouts, which every backend implements."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nahas_core.contracts.components import Component
from nahas_core.contracts.networks import (
    GRUOptions,
    LinearOptions,
    LSTMOptions,
    NetworkOptions,
    RecurrentOptions,
    TCNOptions,
    TransformerOptions,
    WeightLayout,
    WeightShapes,
)
from nahas_core.contracts.samples import Task
from nahas_core.models.networks.weights import estimate_training_bytes, get_dense_shapes


def build_linear_layout(options: LinearOptions, task: Task) -> WeightLayout:
    """Return the layout whose features are the flattened window."""
    return WeightLayout(shapes={}, feature_count=task.window * len(task.channels))


def build_recurrent_layout(options: RecurrentOptions, task: Task) -> WeightLayout:
    """Return the layout of stacked LSTM or GRU layers, with all gates in one matrix."""
    directions = ("forward", "backward") if options.bidirectional else ("forward",)
    shapes: dict[str, tuple[int, ...]] = {}
    feature_count = len(task.channels)
    for index, unit_count in enumerate(options.layers):
        for direction in directions:
            name = f"{options.cell}{index}.{direction}"
            shapes.update(get_dense_shapes(name, feature_count, options.gate_count * unit_count))
            shapes[f"{name}.recurrent"] = (unit_count, options.gate_count * unit_count)
        feature_count = unit_count * len(directions)
    return WeightLayout(
        shapes=shapes,
        feature_count=feature_count,
        activations_per_bar=4 * options.gate_count * sum(options.layers) * len(directions),
    )


def build_tcn_layout(options: TCNOptions, task: Task) -> WeightLayout:
    """Return the layout of an embedding and residual blocks. A convolution is one matrix."""
    width, tap_width = options.width, options.kernel_size * options.width
    shapes = dict(get_dense_shapes("embedding", len(task.channels), width))
    for index in range(options.blocks):
        shapes.update(get_dense_shapes(f"block{index}.convolution", tap_width, width))
        shapes.update(get_dense_shapes(f"block{index}.output", width, width))
    activation_count = options.blocks * (2 * tap_width + 6 * width)
    return WeightLayout(shapes=shapes, feature_count=width, activations_per_bar=activation_count)


def build_transformer_layout(options: TransformerOptions, task: Task) -> WeightLayout:
    """Return the layout of an embedding, pre-norm encoder blocks and a final norm."""
    width = options.width
    shapes = dict(get_dense_shapes("embedding", len(task.channels), width))
    for index in range(options.blocks):
        shapes.update(_get_block_shapes(f"block{index}", width, options.feedforward))
    shapes.update(_get_norm_shapes("norm", width))
    block_activations = 12 * width + 3 * options.feedforward + 3 * options.heads * task.window
    return WeightLayout(
        shapes=shapes, feature_count=width, activations_per_bar=options.blocks * block_activations
    )


def _get_block_shapes(name: str, width: int, hidden_width: int) -> WeightShapes:
    return {
        **_get_norm_shapes(f"{name}.attention_norm", width),
        **get_dense_shapes(f"{name}.query", width, width),
        # A key bias cancels in the softmax, and a value bias is absorbed by the output bias.
        f"{name}.key.kernel": (width, width),
        f"{name}.value.kernel": (width, width),
        **get_dense_shapes(f"{name}.output", width, width),
        **_get_norm_shapes(f"{name}.feedforward_norm", width),
        **get_dense_shapes(f"{name}.expand", width, hidden_width),
        **get_dense_shapes(f"{name}.contract", hidden_width, width),
    }


def _get_norm_shapes(name: str, width: int) -> WeightShapes:
    return {f"{name}.gain": (width,), f"{name}.bias": (width,)}


def _create_component(
    name: str,
    build_layout: Callable[..., WeightLayout],
    schema: type[NetworkOptions],
    is_causal: Callable[[Any], bool] | None = None,
) -> Component:
    summary = (schema.__doc__ or "").rstrip(".")
    estimate_memory = partial(estimate_training_bytes, build_layout)
    return Component(
        name,
        build_layout,
        schema,
        summary,
        uses_gpu=True,
        estimate_memory=estimate_memory,
        is_causal=is_causal,
    )


ARCHITECTURES = [
    *(
        _create_component(
            schema.cell, build_recurrent_layout, schema, lambda options: not options.bidirectional
        )
        for schema in (LSTMOptions, GRUOptions)
    ),
    _create_component("tcn", build_tcn_layout, TCNOptions, lambda options: True),
    _create_component(
        "transformer", build_transformer_layout, TransformerOptions, lambda options: True
    ),
    _create_component("linear", build_linear_layout, LinearOptions),
]

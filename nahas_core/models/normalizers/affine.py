"""Validation of a normalizer's views, normalized targets, and the inverse transform."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from nahas_core.contracts.arrays import Floats, validate_array
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.models import Batch, CausalNormalizer, Normalizer, Views
from nahas_core.contracts.samples import SampleIndex, Samples, Task, Windows, get_return_unit


def compute_views(normalizer: Normalizer, windows: Windows, task: Task) -> Views:
    """Return the views of `windows` at their origins, validated and broadcast to full shape."""
    if task.training.supervision == "sequence":
        causal = cast(CausalNormalizer, normalizer).transform_causally(windows, 1)
        unit_weights = np.ones((len(windows.target), 1))
        views = Views(causal.inputs[:, None], causal.center, causal.scale, unit_weights)
    else:
        views = normalizer.transform(windows)
    owner = f"{type(normalizer).__name__}'s"
    batch_size = len(windows.target)
    view_count = np.shape(views.weights)[-1] if np.ndim(views.weights) else 1
    weights = validate_array(views.weights, (batch_size, view_count), f"{owner} weights")
    inputs = validate_array(
        views.inputs, (batch_size, view_count, task.window, len(task.channels)), f"{owner} inputs"
    )

    def broadcast_and_validate(values: Floats, name: str) -> Floats:
        shape = (batch_size, view_count, task.horizon)
        # Accept only rank 3 or a scalar: any other rank would broadcast along the wrong axis.
        is_broadcastable = np.size(values) == 1 or (
            np.ndim(values) == 3
            and all(
                actual in (1, expected)
                for actual, expected in zip(values.shape, shape, strict=True)
            )
        )
        return validate_array(
            np.broadcast_to(values, shape) if is_broadcastable else values, shape, f"{owner} {name}"
        )

    center, scale = (
        broadcast_and_validate(views.center, "center"),
        broadcast_and_validate(views.scale, "scale"),
    )
    if scale.min() < 0:
        raise NahasError(f"{owner} scale must not be negative.")
    if weights.min() < 0 or np.abs(weights.sum(axis=1) - 1).max() > 1e-6:
        raise NahasError(f"{owner} weights must not be negative, and must sum to one over views.")
    return Views(inputs, center, scale, weights)


def invert_outputs(views: Views, last: Floats, outputs: Floats | float) -> Floats:
    """Return the [batch, step] forecasts: Σ_view weights · (center + scale · outputs)."""
    # Summed as offsets from `last`, so that a forecast of no change is exactly persistence.
    offsets = views.center - last[:, None, None] + views.scale * outputs
    return np.asarray(last[:, None] + (views.weights[:, :, None] * offsets).sum(axis=1))


def compute_scale_floor(train: Samples) -> float:
    """Return the lower bound of the target's scale: 0.001 times the median absolute return."""
    return 1e-3 * train.compute_median_return()


@dataclass(frozen=True)
class NormalizedSamples:
    """The `Examples` that trainers learn from."""

    samples: Samples
    normalizer: Normalizer
    scale_floor: float

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Batch]:
        return map(self.batch, self.samples.chunks())

    def batch(self, indices: SampleIndex) -> Batch:
        task, windows = self.samples.task, self.samples.windows(indices)
        views = compute_views(self.normalizer, windows, task)
        weights = views.weights[:, :, None]
        weighted_scales = weights * views.scale
        total_scale = weighted_scales.sum(axis=1, keepdims=True)
        mix = np.where(
            total_scale > 0, weighted_scales / np.where(total_scale > 0, total_scale, 1), weights
        )
        floor = self.scale_floor * get_return_unit(windows.last, task.changes)[:, None]
        offsets = self.samples.outcomes(indices) - invert_outputs(views, windows.last, 0.0)
        return Batch(views.inputs, mix, offsets / np.maximum(total_scale[:, 0], floor))

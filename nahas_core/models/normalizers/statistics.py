"""Location and scale statistics along the last axis."""

from typing import Literal, TypeAlias

import numpy as np

from nahas_core.contracts.arrays import Floats

ScalerMode: TypeAlias = Literal["zscore", "minmax", "robust"]

#: A scale below this fraction of the level is rounding error.
FLAT_TOLERANCE = 1e-12


def compute_standard_deviation(values: Floats) -> Floats:
    centered = values - values.mean(axis=-1, keepdims=True)
    return np.asarray(np.sqrt(np.einsum("...t,...t->...", centered, centered) / values.shape[-1]))


def compute_expanding_mean(values: Floats) -> Floats:
    """Return, at each index of the last axis, the mean of `values` up to that index."""
    sums = np.cumsum(values, axis=-1)
    sums /= np.arange(1.0, values.shape[-1] + 1)
    return sums


def compute_center_and_scale(values: Floats, mode: ScalerMode) -> tuple[Floats, Floats]:
    if mode == "zscore":
        return values.mean(axis=-1), compute_standard_deviation(values)
    if mode == "minmax":
        return values.min(axis=-1), np.ptp(values, axis=-1)
    low, median, high = _compute_quartiles(values)
    # If most values are equal, the interquartile range is zero although the variance is not.
    return median, np.where(
        high - low > FLAT_TOLERANCE * np.abs(median), high - low, compute_standard_deviation(values)
    )


def _compute_quartiles(values: Floats) -> list[Floats]:
    # One vectorized sort is several times faster than np.quantile's repeated partitions.
    sorted_values = np.sort(values, axis=-1)
    quartiles = []
    for level in (0.25, 0.5, 0.75):
        index, fraction = divmod(level * (values.shape[-1] - 1), 1)
        below, above = (
            sorted_values[..., int(index)],
            sorted_values[..., int(index) + (fraction > 0)],
        )
        quartiles.append(below + fraction * (above - below))
    return quartiles


def invert_scale(scale: Floats, level: Floats) -> Floats:
    """Return 1 / `scale`, or 0 where `scale` is negligible relative to `level`."""
    return np.divide(
        1.0, scale, out=np.zeros_like(scale), where=scale > FLAT_TOLERANCE * np.abs(level)
    )

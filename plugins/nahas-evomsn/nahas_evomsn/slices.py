"""Per-period slices of an array's last axis, and their statistics."""

import numpy as np

from nahas_core.plugin import Floats

#: A standard deviation below this fraction of the absolute mean is treated as rounding error.
RELATIVE_TOLERANCE = 1e-12


def split_into_slices(values: Floats, period: int) -> Floats:
    """Return `values` as [..., slice, period], padded by repeating its last elements."""
    length = values.shape[-1]
    if padding := -length % period:
        tail_indices = np.arange(length - padding, length) % length
        values = np.concatenate([values, values[..., tail_indices]], axis=-1)
    return values.reshape(*values.shape[:-1], -1, period)


def _center_values(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the centered `values`, their mean and their standard deviation."""
    mean = values.mean(axis=-1)
    centered = values - mean[..., None]
    std = np.sqrt(np.einsum("...t,...t->...", centered, centered) / values.shape[-1])
    return centered, mean, np.where(std > RELATIVE_TOLERANCE * np.abs(mean), std, 0)


def compute_statistics(values: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of `values` along the last axis."""
    return _center_values(values)[1:]


def standardize(values: Floats) -> Floats:
    """Return the z-scores of `values` along the last axis, or zeros where it is constant."""
    centered, _, std = _center_values(values)
    centered /= np.where(std > 0, std, np.inf)[..., None]
    return centered

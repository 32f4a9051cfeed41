"""Array types, and validation of the arrays that plugins return."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nahas_core.contracts.errors import NahasError

Floats: TypeAlias = NDArray[np.float64]
Float32Array: TypeAlias = NDArray[np.float32]
Int64Array: TypeAlias = NDArray[np.int64]
BoolArray: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]


def validate_array(values: ArrayLike, shape: tuple[int, ...], description: str) -> Floats:
    """Return `values` as float64. Raise, naming `description`, unless finite and of `shape`."""
    array = np.asarray(values, dtype=np.float64)
    if array.shape != shape:
        raise NahasError(f"{description} must have shape {shape}; got {array.shape}.")
    if not np.isfinite(array).all():
        raise NahasError(f"{description} must be finite; got NaN or infinity.")
    return array

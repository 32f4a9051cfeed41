"""Large arrays in memory-mapped temporary files, so that only those in use are resident."""

import mmap
import os
import sys
import tempfile
import threading
from collections.abc import Iterable, Sequence
from math import prod
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike

from nahas_core.contracts.arrays import Array
from nahas_core.contracts.errors import NahasError

#: An array of at least this many bytes is mapped.
MIN_MAPPED_BYTES = 4 << 20

_mappings: WeakSet[mmap.mmap] = WeakSet()
_mappings_lock = threading.Lock()


def allocate_array(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Return an uninitialized array, which is mapped if it is large."""
    byte_count = prod(shape) * np.dtype(dtype).itemsize
    if byte_count < MIN_MAPPED_BYTES:
        return np.empty(shape, dtype)
    try:
        with tempfile.TemporaryFile() as file:
            file.truncate(byte_count)
            if sys.platform == "linux":  # Otherwise a full disk would raise SIGBUS on a write.
                os.posix_fallocate(file.fileno(), 0, byte_count)
            mapping = mmap.mmap(file.fileno(), byte_count)
    except OSError as error:
        raise NahasError(
            f"{byte_count >> 20:,} MB of forecasts cannot be written to {tempfile.gettempdir()}: "
            f"{error.strerror}. Free some space, or point TMPDIR at another disk."
        ) from None
    with _mappings_lock:
        _mappings.add(mapping)
    return np.frombuffer(mapping, dtype).reshape(shape)


def release_mapped_pages() -> None:
    """Remove every mapped array from resident memory. A later access reads it from its file."""
    with _mappings_lock:
        for mapping in _mappings:
            mapping.madvise(mmap.MADV_DONTNEED)


def concatenate_blocks(blocks: Iterable[Sequence[Array]], row_count: int) -> list[Array]:
    """Concatenate the i-th arrays of `blocks` to `row_count` rows, holding one block at a time."""
    outputs: list[Array] = []
    start_row = 0
    for arrays in blocks:
        outputs = outputs or [
            allocate_array((row_count, *array.shape[1:]), array.dtype) for array in arrays
        ]
        rows = slice(start_row, start_row := start_row + len(arrays[0]))
        for output, array in zip(outputs, arrays, strict=True):
            output[rows] = array
        release_mapped_pages()
    return outputs

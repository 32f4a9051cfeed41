"""Which windows an epoch trains and validates on, and a cache of their normalized arrays."""

from collections.abc import Iterator
from math import ceil, sqrt

import numpy as np

from nahas_core.contracts.arrays import Array, Int64Array
from nahas_core.contracts.models import Batch, Examples
from nahas_core.contracts.samples import SampleIndex, Task

# A sequence-supervised epoch repeats a short series until it has this many updates.
_MIN_BATCH_COUNT = 8
# Values per block of windows that are normalized together, and per cached split.
BLOCK_VALUE_COUNT = 1 << 17
_MAX_CACHED_VALUE_COUNT = 1 << 25


def get_windows_per_batch(task: Task) -> int:
    """Return `train.batch_size`, divided by the square root of the targets per window."""
    return max(1, round(task.training.batch_size / sqrt(task.position_count)))


def draw_epoch_order(sample_count: int, task: Task, rng: np.random.Generator) -> Int64Array:
    """Return the indices of the samples whose windows one epoch trains on, in batch order."""
    stride = task.position_count
    if stride == 1:
        return rng.permutation(sample_count)
    batch_size = get_windows_per_batch(task)
    window_count = batch_size * max(_MIN_BATCH_COUNT, ceil(sample_count / stride / batch_size))
    passes: list[Int64Array] = []
    while sum(map(len, passes)) < window_count:
        ends = np.arange(rng.integers(stride), sample_count + stride - 1, stride)
        passes.append(rng.permutation(np.minimum(ends, sample_count - 1)))
    return np.concatenate(passes)[:window_count]


def select_tiles(sample_count: int, task: Task) -> Int64Array:
    """Return the indices of the samples whose windows supervise each sample at most once."""
    return np.arange(sample_count - 1, -1, -task.position_count)[::-1]


def count_window_values(examples: Examples) -> int:
    """Return the number of values in the arrays of one sample of `examples`."""
    batch = examples.batch(slice(1))
    return batch.inputs.size + batch.mix.size + batch.target.size


class CachedExamples:
    """The samples of `examples` at `indices`. They are normalized once if they fit the cache."""

    def __init__(self, examples: Examples, indices: Int64Array) -> None:
        self._examples, self._indices = examples, indices
        value_count = count_window_values(examples)
        self._block_size = max(1, BLOCK_VALUE_COUNT // value_count)
        self._cache: list[Array] = []
        if len(indices) * value_count <= _MAX_CACHED_VALUE_COUNT:
            blocks = [batch.to_float32() for batch in self]
            self._cache = [np.concatenate(arrays) for arrays in zip(*blocks, strict=True)]

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Batch]:
        starts = range(0, len(self), self._block_size)
        return (self.batch(slice(start, start + self._block_size)) for start in starts)

    def batch(self, indices: SampleIndex) -> Batch:
        if self._cache:
            return Batch(*(array[indices] for array in self._cache))
        return self._examples.batch(self._indices[indices])

"""The normalized samples of several series, as one set of examples."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from nahas_core.contracts.models import Batch, Examples
from nahas_core.contracts.samples import SampleIndex


def concatenate_examples(parts: Sequence[Examples]) -> Examples:
    """Return the examples of each of `parts`, one series after another."""
    return parts[0] if len(parts) == 1 else _ConcatenatedExamples(parts)


class _ConcatenatedExamples:
    def __init__(self, parts: Sequence[Examples]) -> None:
        self._parts, self._offsets = parts, np.cumsum([0, *map(len, parts)])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def __iter__(self) -> Iterator[Batch]:
        return chain.from_iterable(self._parts)

    def batch(self, indices: SampleIndex) -> Batch:
        if isinstance(indices, slice):
            indices = np.arange(*indices.indices(len(self)))
        part_indices = np.searchsorted(self._offsets, indices, side="right") - 1
        batches = [
            self._parts[index].batch(indices[part_indices == index] - self._offsets[index])
            for index in np.unique(part_indices).tolist()
        ]
        order = np.argsort(np.argsort(part_indices, kind="stable"))
        arrays = zip(*((batch.inputs, batch.mix, batch.target) for batch in batches), strict=True)
        return Batch(*(np.concatenate(group)[order] for group in arrays))

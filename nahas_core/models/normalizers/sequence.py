"""Sequence supervision: a target at each of the last positions of a window."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from nahas_core.contracts.arrays import validate_array
from nahas_core.contracts.models import Batch, CausalNormalizer
from nahas_core.contracts.samples import SampleIndex, get_return_unit
from nahas_core.models.normalizers.affine import NormalizedSamples


@dataclass(frozen=True)
class SequenceSamples(NormalizedSamples):
    """`Examples` whose step axis holds every step of `task.position_count` positions.

    A position has a target only if its row is one of `samples.origins`. The splits have removed
    the origins in the embargo, before an outage or with an empty target, so those are masked.
    """

    def batch(self, indices: SampleIndex) -> Batch:
        samples, task = self.samples, self.samples.task
        normalizer, windows = cast(CausalNormalizer, self.normalizer), samples.windows(indices)
        views = normalizer.transform_causally(windows, task.position_count)
        rows = samples.origins[indices, None] + np.arange(1 - task.position_count, 1)
        is_origin = samples.origins[np.searchsorted(samples.origins, rows)] == rows
        outcomes = samples.series.target[rows[..., None] + np.arange(1, task.horizon + 1)]
        unit = get_return_unit(samples.series.target[rows], task.changes)[..., None]
        target = (outcomes - views.center) / np.maximum(views.scale, self.scale_floor * unit)
        mask = np.broadcast_to(is_origin[..., None], outcomes.shape)
        owner = f"{type(normalizer).__name__}'s"
        target = validate_array(np.where(mask, target, 0), outcomes.shape, f"{owner} targets")
        inputs = validate_array(views.inputs, windows.inputs.shape, f"{owner} inputs")
        mix = mask.reshape(len(rows), 1, -1).astype(np.float64)
        return Batch(inputs[:, None], mix, target.reshape(len(rows), -1))

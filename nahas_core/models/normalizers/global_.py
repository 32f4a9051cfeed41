"""One scaler per channel, fitted on the training rows."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from nahas_core.contracts.arrays import Array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.models import CausalViews, Views
from nahas_core.contracts.options import Options
from nahas_core.contracts.samples import Samples, Task, Windows
from nahas_core.models.normalizers.statistics import compute_center_and_scale, invert_scale


class GlobalOptions(Options):
    scaler: Literal["standard", "minmax", "robust"] = "standard"
    """standard, minmax or robust."""


class GlobalNormalizer:
    def __init__(self, options: GlobalOptions, task: Task) -> None:
        self._scaler = options.scaler
        # The stored keys "center" and "spread" have one entry per channel, then the target's.
        self._state: Mapping[str, Array] = {}

    def fit(self, train: Samples) -> None:
        rows = np.vstack([train.series.values[:, train.rows], train.series.target[train.rows]])
        mode = self._scaler
        center, scale = compute_center_and_scale(rows, "zscore" if mode == "standard" else mode)
        self._state = {"center": center, "spread": scale}

    def transform(self, windows: Windows) -> Views:
        center, scale = self._state["center"], self._state["spread"]
        inputs = windows.inputs - center[:-1]
        inputs *= invert_scale(scale, center)[:-1]
        return Views(inputs[:, None], center[-1:], scale[-1:], np.ones((len(inputs), 1)))

    def transform_causally(self, windows: Windows, position_count: int) -> CausalViews:
        views = self.transform(windows)
        return CausalViews(
            views.inputs[:, 0], views.center[:, None, None], views.scale[:, None, None]
        )

    def state(self) -> Bundle:
        return Bundle(self._state)

    def restore(self, state: Bundle) -> None:
        self._state = state.arrays

    def describe(self) -> Mapping[str, str]:
        center, scale = self._state["center"][-1], self._state["spread"][-1]
        return {"Target scaling": f"{self._scaler}: center {center:.6g}, scale {scale:.6g}"}

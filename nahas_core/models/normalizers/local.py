"""A normalizer that scales each window by its own statistics."""

from collections.abc import Mapping
from itertools import groupby
from typing import Literal

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.models import CausalViews, Views
from nahas_core.contracts.options import Options
from nahas_core.contracts.samples import (
    Samples,
    Task,
    Windows,
    compute_bar_returns,
    get_return_unit,
)
from nahas_core.models.normalizers.statistics import (
    compute_center_and_scale,
    compute_expanding_mean,
    compute_standard_deviation,
    invert_scale,
)

_MAX_SCORE = 8


class LocalOptions(Options):
    x: Literal["returns", "zscore", "minmax", "robust"] = "returns"
    """How inputs are scaled: returns, zscore, minmax or robust."""
    y: Literal["anchored", "relative_last", "zscore", "minmax", "robust"] = "anchored"
    """How the target is scaled: anchored, relative_last, zscore, minmax or robust."""

    def is_causal(self) -> bool:
        """The other modes are defined by statistics of the whole window."""
        return self.x == "returns" and self.y == "anchored"


def _is_stationary(values: Floats) -> bool:
    """Test whether `values` revert to their mean, by the Sargan-Bhargava statistic."""
    # For a random walk, the squared changes sum to about 10 variances; 30 is rare.
    return bool((np.diff(values) ** 2).sum() > 30 * values.var() > 0)


class LocalNormalizer:
    def __init__(self, options: LocalOptions, task: Task) -> None:
        self._options = options
        self._task = task
        self._scale_floor = 0.0
        # The index, training mean and standard deviation of each stationary covariate.
        self._covariate_moments: list[tuple[int, float, float]] = []
        # Adjacent channels of the same kind are scaled in one vectorized operation.
        self._channel_groups: list[tuple[str, slice]] = []
        for kind, group in groupby(
            range(len(task.channels)), lambda index: task.channels[index].kind
        ):
            indices = list(group)
            self._channel_groups.append((kind, slice(indices[0], indices[-1] + 1)))

    def fit(self, train: Samples) -> None:
        self._covariate_moments = [
            (index, float(values.mean()), float(values.std()))
            for index, channel in enumerate(self._task.channels)
            if channel.kind == "covariate"
            and _is_stationary(values := train.series.values[index, train.rows])
        ]
        volatilities = np.concatenate(
            [self._compute_volatility(train.get_target_windows(chunk)) for chunk in train.chunks()]
        )
        if not volatilities.any():  # window.size = 2: a single return has zero variance
            volatilities = np.abs(
                compute_bar_returns(train.series.target[train.rows], self._task.changes)
            )
        # If most windows are constant, use the median of the others.
        self._scale_floor = 0.1 * float(
            np.median(volatilities) or np.median(volatilities[volatilities > 0])
        )

    def transform(self, windows: Windows) -> Views:
        values = windows.inputs.transpose(0, 2, 1)
        inputs = np.empty(values.shape)
        for kind, group in self._channel_groups:
            self._scale_inputs(values[:, group], kind, inputs[:, group])
        self._scale_covariates(values, inputs)
        center, scale = self._scale_target(windows)
        return Views(
            inputs.transpose(0, 2, 1)[:, None],
            center[:, None, None],
            scale[:, None],
            np.ones((len(inputs), 1)),
        )

    def transform_causally(self, windows: Windows, position_count: int) -> CausalViews:
        """Like `transform`, but scale each bar by the bars of its window up to it."""
        values = windows.inputs.transpose(0, 2, 1)
        inputs = np.zeros(values.shape)
        for kind, group in self._channel_groups:
            self._scale_inputs_causally(values[:, group], kind, inputs[:, group])
        self._scale_covariates(values, inputs)
        returns = compute_bar_returns(windows.target, self._task.changes)
        volatility = np.sqrt(compute_expanding_mean(returns**2)[:, -position_count:])
        center = windows.target[:, -position_count:, None]
        unit = get_return_unit(center, self._task.changes)
        scale = unit * np.maximum(volatility, self._scale_floor)[..., None]
        root_steps = np.sqrt(np.arange(1, self._task.horizon + 1))
        return CausalViews(inputs.transpose(0, 2, 1), center, scale * root_steps)

    def _scale_covariates(self, values: Floats, out: Floats) -> None:
        """Scale stationary covariates globally: a window may hold only one of their values."""
        for index, mean, deviation in self._covariate_moments:
            out[:, index] = np.clip((values[:, index] - mean) / deviation, -_MAX_SCORE, _MAX_SCORE)

    def _scale_inputs_causally(self, values: Floats, kind: str, out: Floats) -> None:
        """Write the scaled `values` to `out[..., 1:]`; both are [batch, channel, time]."""
        if kind == "standardized":
            out[...] = values
            return
        is_relative = kind == "price" and self._task.changes == "relative"
        levels = np.log1p(values) if kind == "volume" else values
        if kind in ("covariate", "other"):
            offsets = values - values[..., :1]  # avoids cancellation in the variance
            mean = compute_expanding_mean(offsets)
            variance = np.maximum(compute_expanding_mean(offsets**2) - mean**2, 0)[..., 1:]
            deviations = (offsets - mean)[..., 1:]
        else:
            deviations = compute_bar_returns(levels, "relative" if is_relative else "absolute")
            variance = compute_expanding_mean(deviations**2)
        level = np.ones(1) if is_relative else levels[..., 1:]
        np.multiply(deviations, invert_scale(np.sqrt(variance), level), out=out[..., 1:])

    def _scale_inputs(self, values: Floats, kind: str, out: Floats) -> None:
        """Write the scaled `values` to `out`; both are [batch, channel, time]."""
        if kind == "standardized":
            out[...] = values
            return
        mode = self._options.x
        if mode != "returns" or kind in ("covariate", "other"):
            center, scale = compute_center_and_scale(
                values, "zscore" if mode == "returns" else mode
            )
            np.multiply(values - center[..., None], invert_scale(scale, center)[..., None], out=out)
            return
        is_relative = kind == "price" and self._task.changes == "relative"
        levels = np.log1p(values) if kind == "volume" else values
        changes = compute_bar_returns(levels, "relative" if is_relative else "absolute")
        # The changes of a linear trend have near-zero variance, so bound the scale by their mean.
        scale = np.maximum(compute_standard_deviation(changes), 0.1 * np.abs(changes.mean(axis=-1)))
        inverse_scale = invert_scale(scale, np.ones(1) if is_relative else levels[..., -1])
        out[..., 0] = 0  # the change into the first bar would need a bar outside the window
        np.multiply(changes, inverse_scale[..., None], out=out[..., 1:])

    def _scale_target(self, windows: Windows) -> tuple[Floats, Floats]:
        """Return center[batch] and scale[batch, step or 1]."""
        mode, last = self._options.y, windows.last
        unit = get_return_unit(last, self._task.changes)
        if mode == "anchored":
            volatility = unit * np.maximum(
                self._compute_volatility(windows.target), self._scale_floor
            )
            return last, np.outer(volatility, np.sqrt(np.arange(1, self._task.horizon + 1)))
        if mode == "relative_last":
            center, scale = last, np.abs(last)
        else:
            center, scale = compute_center_and_scale(windows.target, mode)
        return center, np.maximum(scale, unit * self._scale_floor)[:, None]

    def _compute_volatility(self, target: Floats) -> Floats:
        return compute_standard_deviation(compute_bar_returns(target, self._task.changes))

    def state(self) -> Bundle:
        return Bundle(info={"floor": self._scale_floor, "covariates": self._covariate_moments})

    def restore(self, state: Bundle) -> None:
        self._scale_floor = state.info["floor"]
        self._covariate_moments = state.info.get("covariates", [])

    def describe(self) -> Mapping[str, str]:
        return {"Floor of the target's scale": f"{self._scale_floor:.3g}, as a one-bar change"}

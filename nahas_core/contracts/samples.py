"""The inputs of a model: the task, the series, and its sliding windows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nahas_core.contracts.arrays import BoolArray, Floats, Int64Array
from nahas_core.contracts.training import TrainingSettings

Changes: TypeAlias = Literal["relative", "absolute"]
SampleIndex: TypeAlias = slice | Int64Array

# The number of values in one chunk of windows, small enough for the CPU cache.
_CHUNK_VALUE_COUNT = 1 << 17


@dataclass(frozen=True)
class Channel:
    name: str
    kind: Literal["price", "volume", "standardized", "covariate", "other"]


@dataclass(frozen=True)
class Task:
    """The data-independent description of a forecasting problem."""

    window: int
    horizon: int
    channels: tuple[Channel, ...]
    target: str
    changes: Changes
    training: TrainingSettings

    @property
    def position_count(self) -> int:
        """The number of positions at the end of a training window that have a target."""
        if self.training.supervision != "sequence":
            return 1
        # The first positions have too few bars before them to estimate a scale.
        return max(1, self.window - max(self.window // 3, 8))


@dataclass(frozen=True)
class Series:
    """The input channels and the target by row, with missing values forward-filled."""

    times: Int64Array
    values: Floats
    """[channel, row]; NaN only before the first window, while indicators warm up."""
    target: Floats
    learnable: BoolArray
    """[row]: whether the sample whose last outcome is this row has no outage or empty target."""

    def truncate_after(self, row: int) -> Self:
        """Return the rows up to and including `row`."""
        end = row + 1
        rows = self.times[:end], self.values[:, :end], self.target[:end], self.learnable[:end]
        return type(self)(*rows)

    def find_rows(self, times: Int64Array, stop_row: int) -> tuple[Int64Array, BoolArray]:
        """Return the rows before `stop_row` that have one of `times`, and a mask of those times."""
        rows = np.searchsorted(self.times[:stop_row], times)
        is_present = (rows < stop_row) & (self.times[rows] == times)
        return rows[is_present], is_present


@dataclass(frozen=True)
class Windows:
    """Input windows. The last bar of each window is its origin."""

    inputs: Floats
    """[batch, time, channel]"""
    target: Floats
    """[batch, time]: the target's own past, whether or not it is among the inputs."""

    @property
    def last(self) -> Floats:
        return self.target[:, -1]


@dataclass(frozen=True)
class Samples:
    """The windows that end at `origins`, sliced from the series on demand."""

    task: Task
    series: Series
    origins: Int64Array

    def __len__(self) -> int:
        return len(self.origins)

    @property
    def rows(self) -> slice:
        """The rows that these samples cover, from the first window to the last outcome."""
        return slice(
            int(self.origins[0]) - self.task.window + 1,
            int(self.origins[-1]) + self.task.horizon + 1,
        )

    @property
    def last(self) -> Floats:
        return self.series.target[self.origins]

    def compute_median_return(self) -> float:
        """Return the median absolute non-zero one-bar return. Only for samples passed to `fit`."""
        absolute_returns = np.abs(
            compute_bar_returns(self.series.target[self.rows], self.task.changes)
        )
        return float(np.median(absolute_returns[absolute_returns > 0]))

    def chunks(self) -> Iterator[slice]:
        """Yield consecutive slices that cover every sample, each of bounded size."""
        size = max(32, _CHUNK_VALUE_COUNT // (self.task.window * len(self.task.channels)))
        return (slice(start, start + size) for start in range(0, len(self), size))

    def get_target_windows(self, indices: SampleIndex = slice(None)) -> Floats:
        """Return the [batch, time] target windows of the samples at `indices`."""
        starts = self.origins[indices] - self.task.window + 1
        return np.asarray(sliding_window_view(self.series.target, self.task.window)[starts])

    def windows(self, pick: SampleIndex = slice(None)) -> Windows:
        """Return the windows of the samples that the slice or index array `pick` selects."""
        starts = self.origins[pick] - self.task.window + 1
        all_windows = sliding_window_view(self.series.values, self.task.window, axis=1)
        # Time stays innermost in memory, which makes statistics over a window fast.
        inputs = all_windows.transpose(1, 0, 2)[starts].transpose(0, 2, 1)
        return Windows(inputs, self.get_target_windows(pick))

    def outcomes(self, indices: SampleIndex = slice(None)) -> Floats:
        """Return the [batch, step] targets after each origin. Only for samples passed to `fit`."""
        rows: Int64Array = self.origins[indices, None] + np.arange(1, self.task.horizon + 1)
        return self.series.target[rows]


def get_return_unit(level: Floats, changes: Changes) -> Floats:
    """Return the divisor that converts a difference from `level` to a return."""
    return level if changes == "relative" else np.ones_like(level)


def compute_bar_returns(values: Floats, changes: Changes) -> Floats:
    """Return the one-bar returns along the last axis, whose length decreases by one."""
    differences: Floats = np.diff(values)
    if changes == "relative":
        differences /= values[..., :-1]
    return differences

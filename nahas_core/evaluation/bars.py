"""The distinct bars that a set of forecasts covers, and their causal volatility weights."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Self

import numpy as np

from nahas_core.contracts.arrays import BoolArray, Floats, Int64Array
from nahas_core.contracts.samples import Changes, get_return_unit
from nahas_core.evaluation.forecasts import Forecasts

_FAST_SPAN, _SLOW_SPAN, _FAST_EXPONENT, _VARIANCE_FLOOR = 24, 168, 0.75, 0.05
# A variance estimated from fewer non-zero returns can give one bar most of the total weight.
_WARM_UP_COUNT = 8


@dataclass(frozen=True, kw_only=True)
class ScoredBars:
    """Each forecast bar once, in time order. Arrays are [bar] unless stated otherwise."""

    times: Int64Array
    indices: Int64Array
    """[sample, step]: the bar that each forecast is for."""
    previous_levels: Floats
    levels: Floats
    is_contiguous: BoolArray
    """Whether the bar starts where the preceding scored bar ends."""
    changes: Changes

    @classmethod
    def from_forecasts(cls, forecasts: Forecasts) -> Self:
        # Equivalent to `np.unique` with indices, in a third of its memory.
        times = np.unique(forecasts.times)
        indices = np.searchsorted(times, forecasts.times)
        first_indices = np.full(len(times), indices.size)
        np.minimum.at(first_indices, indices.ravel(), np.arange(indices.size))
        samples, steps = np.unravel_index(first_indices, forecasts.times.shape)
        previous_times = np.where(
            steps, forecasts.times[samples, steps - 1], forecasts.origins[samples]
        )
        return cls(
            times=times,
            indices=indices,
            previous_levels=np.where(
                steps, forecasts.actual[samples, steps - 1], forecasts.last[samples]
            ),
            levels=forecasts.actual[samples, steps],
            is_contiguous=np.append(False, previous_times[1:] == times[:-1]),
            changes=forecasts.changes,
        )

    @cached_property
    def units(self) -> Floats:
        """The divisor that converts each bar's change of level to a return."""
        return get_return_unit(self.previous_levels, self.changes)

    @cached_property
    def returns(self) -> Floats:
        return (self.levels - self.previous_levels) / self.units

    @cached_property
    def weights(self) -> Floats:
        """1/σ², from the returns of earlier bars only; zero during the warm-up."""
        squares = self.returns[:-1] ** 2
        variances = np.maximum(
            _compute_ewma(squares, _FAST_SPAN) ** _FAST_EXPONENT
            * _compute_ewma(squares, _SLOW_SPAN) ** (1 - _FAST_EXPONENT),
            _VARIANCE_FLOOR * np.cumsum(squares) / np.arange(1, len(squares) + 1),
        )
        is_warm = np.cumsum(squares > 0) >= _WARM_UP_COUNT
        return np.append(0.0, 1 / np.where(is_warm, variances, np.inf))

    def sum_by_bar(self, values: Floats) -> Floats:
        """Return the [bar] sums of the [sample, step] `values`."""
        return np.bincount(self.indices.ravel(), values.ravel(), len(self.times)).astype(float)

    def compute_causal_mean(self, values: Floats) -> Floats:
        """Return, for each bar, the weighted mean of the [bar] `values` of earlier bars."""
        weighted_sums, weight_sums = np.cumsum(self.weights * values), np.cumsum(self.weights)
        return np.append(0.0, weighted_sums / np.where(weight_sums > 0, weight_sums, 1))[:-1]


def _compute_ewma(values: Floats, span: int) -> Floats:
    """Return the exponentially weighted mean of `values` up to and including each one."""
    decay = 1 - 2 / (span + 1)
    terms: list[float] = values.tolist()
    sums = np.array(list(accumulate(terms, lambda total, value: decay * total + value)))
    return np.asarray(sums * (1 - decay) / (1 - decay ** np.arange(1, len(values) + 1)))

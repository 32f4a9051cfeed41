"""Adaptive conformal intervals (Gibbs and Candès 2021) on a fixed grid of quantile levels."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from nahas_core.contracts.arrays import Array, Floats, Int64Array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.distributions import (
    compute_normal_density,
    compute_normal_scores,
    compute_returns,
)
from nahas_core.contracts.options import Options
from nahas_core.contracts.samples import Samples, Task
from nahas_core.models.quantile_distribution import QuantileDistribution, interpolate_linear

_LOWER_LEVELS = np.array([0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.4])
_LEVELS = np.concatenate([_LOWER_LEVELS, [0.5], 1 - _LOWER_LEVELS[::-1]])
_NORMAL_SCORES = compute_normal_scores(_LEVELS)
_DECAY_WEIGHTS = 0.95 ** np.arange(200)


class ConformalOptions(Options):
    rate: float = Field(default=0.002, ge=0, le=0.1)
    """Step size of the coverage adaptation; 0 keeps the intervals as calibrated."""

    def history(self) -> int:
        return len(_DECAY_WEIGHTS)


class ConformalErrorModel:
    """Ranks volatility-scaled errors against those of the calibration split.

    `around` updates the state, so it must receive every origin once, in time order.
    """

    def __init__(self, options: ConformalOptions, task: Task) -> None:
        self._task = task
        # Levels adapt as normal scores, so they never reach 0 or 1. The step is smaller beyond
        # the 1% tails, where misses are rare, and at long horizons, where misses are correlated.
        level_factors = 1 / compute_normal_density(np.minimum(np.abs(_NORMAL_SCORES), 2.33))
        self._step_sizes = options.rate * level_factors / np.arange(1, task.horizon + 1)[:, None]
        self._state: dict[str, Array] = {}

    def fit(self, held_out: Samples, centers: Floats) -> None:
        volatility = self._compute_volatility(held_out)
        floor = 0.1 * volatility.mean() or 1e-8 * np.abs(held_out.series.target).mean()
        errors = self._compute_errors(held_out, held_out.origins, centers)
        errors /= np.maximum(volatility, floor)[:, None]
        error_quantiles = np.quantile(errors, _LEVELS, axis=0, method="weibull").T
        # A minimum slope keeps tied quantiles apart, and gives normal tails at the levels that
        # the sample is too short to estimate.
        is_estimable = np.minimum(_LEVELS, 1 - _LEVELS) * (len(errors) + 1) >= 1
        min_slopes = np.outer(
            np.maximum(errors.std(axis=0), 0.1),
            np.where(is_estimable[1:] & is_estimable[:-1], 0.02, 1),
        )
        widths = np.maximum(np.diff(error_quantiles), min_slopes * np.diff(_NORMAL_SCORES))
        knots = np.cumsum(np.pad(widths, ((0, 0), (1, 0))), axis=1)
        self._state = {
            "floor": np.array([floor]),
            "knots": knots + (error_quantiles - knots)[:, len(_LOWER_LEVELS), None],
            "aims": np.tile(_NORMAL_SCORES, (self._task.horizon, 1)),
            # The forecasts whose outcomes are pending.
            "times": np.empty(0, np.int64),
            "centers": centers[:0],
            "scales": np.empty(0),
        }

    def _compute_volatility(self, samples: Samples) -> Floats:
        start_row = max(0, int(samples.origins[0]) - len(_DECAY_WEIGHTS))
        target = samples.series.target[start_row : samples.origins[-1] + 1]
        absolute_returns = np.abs(compute_returns(target[:-1], target[1:], self._task.changes))
        indices = samples.origins - start_row - 1
        weights = np.cumsum(_DECAY_WEIGHTS)[np.minimum(indices, len(_DECAY_WEIGHTS) - 1)]
        return np.asarray(np.convolve(absolute_returns, _DECAY_WEIGHTS)[indices] / weights)

    def _compute_errors(self, samples: Samples, rows: Int64Array, centers: Floats) -> Floats:
        subset = Samples(self._task, samples.series, rows)
        return (
            compute_returns(subset.last[:, None], subset.outcomes(), self._task.changes) - centers
        )

    def around(self, samples: Samples, centers: Floats) -> QuantileDistribution:
        state, series, horizon = self._state, samples.series, self._task.horizon
        scales = np.maximum(self._compute_volatility(samples), state["floor"])
        pending_rows, is_present = series.find_rows(state["times"], samples.origins[0])
        rows = np.concatenate([pending_rows, samples.origins])
        all_centers = np.vstack([state["centers"][is_present], centers])
        all_scales = np.concatenate([state["scales"][is_present], scales])
        # The number of forecasts whose outcomes are complete at each origin.
        resolved_counts = np.searchsorted(rows + horizon, samples.origins, side="right").tolist()
        resolved = slice(resolved_counts[-1])
        errors = (
            self._compute_errors(samples, rows[resolved], all_centers[resolved])
            / all_scales[resolved, None]
        )
        ranks = interpolate_linear(
            errors[..., None], state["knots"][None], _NORMAL_SCORES[None, None]
        )[0]
        is_learnable = series.learnable[rows[resolved] + horizon].tolist()

        adapted_scores, origin_scores = (
            state["aims"].copy(),
            np.empty((len(samples), *self._step_sizes.shape)),
        )
        for index, (start, stop) in enumerate(
            zip([0, *resolved_counts], resolved_counts, strict=False)
        ):
            for forecast_index in range(start, stop):
                if is_learnable[forecast_index]:
                    adapted_scores += self._step_sizes * (
                        _LEVELS - (ranks[forecast_index] <= adapted_scores)
                    )
            origin_scores[index] = adapted_scores
        pending = slice(resolved_counts[-1], None)
        self._state = state | {
            "aims": adapted_scores,
            "times": series.times[rows[pending]],
            "centers": all_centers[pending],
            "scales": all_scales[pending],
        }
        # Sort crossed levels, and keep them strictly increasing.
        origin_scores = 0.98 * np.sort(origin_scores, axis=-1) + 0.02 * _NORMAL_SCORES
        knots = interpolate_linear(origin_scores, _NORMAL_SCORES[None, None], state["knots"][None])[
            0
        ]
        return QuantileDistribution(
            centers[..., None] + scales[:, None, None] * knots, _NORMAL_SCORES
        )

    def state(self) -> Bundle:
        return Bundle(self._state)

    def restore(self, state: Bundle) -> None:
        self._state = dict(state.arrays)

    def describe(self) -> Mapping[str, str]:
        return {}

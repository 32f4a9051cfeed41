"""Causal recalibration of any forecast distribution (Kuleshov, Fenner and Ermon 2018).

Each level is replaced by the corresponding quantile of the latest out-of-sample values of the
probability integral transform (PIT). Their distribution is estimated by a smoothed histogram.
"""

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np

from nahas_core.contracts.arrays import Array, Floats, Int64Array, validate_array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.distributions import Distribution, compute_returns, select_fitted_steps
from nahas_core.contracts.samples import Samples, Series, Task
from nahas_core.data.intervals import is_intraday
from nahas_core.models.quantile_distribution import QuantileDistribution

# The edges of the histogram's bins, as normal scores and as levels. The outer bins are unbounded.
_SPACING = 0.25
_NORMAL_SCORES = _SPACING * np.arange(-20, 21, dtype=np.float64)
_LEVELS = np.array([NormalDist().cdf(score) for score in _NORMAL_SCORES])
_BIN_PROBABILITIES = np.diff(_LEVELS, prepend=0, append=1)
_BIN_COUNT = len(_BIN_PROBABILITIES)

_INTRADAY_WINDOW, _DAILY_WINDOW = 2000, 1000
# The prior, in pseudo-observations of a calibrated forecast: in total, and in each bin with fewer
# outcomes than expected. The second keeps the tails that the window is too short to observe.
_PRIOR_COUNT, _BIN_PRIOR_COUNT = 100, 0.5


class Recalibrator:
    """Holds the latest PIT bins, and the forecasts whose outcomes are pending.

    `recalibrate` updates the state, so it must receive every origin once, in time order. It
    replaces `_state` and never mutates it, so a shallow copy is independent.
    """

    def __init__(self, task: Task) -> None:
        self._task, self._steps = task, select_fitted_steps(task.horizon)
        log_distances = np.log(np.arange(1, task.horizon + 1)[:, None] / self._steps)
        self._nearest_step_indices = np.abs(log_distances).argmin(axis=1)
        self._state: Mapping[str, Array] = {
            "bins": np.empty((0, len(self._steps)), np.uint8),
            "pending_times": np.empty(0, np.int64),
            "pending_knots": np.empty((0, len(self._steps), len(_LEVELS))),
        }

    def recalibrate(self, samples: Samples, distribution: Distribution) -> QuantileDistribution:
        """Return `distribution` corrected by the outcomes known at each origin of `samples`."""
        from scipy.special import ndtri

        shape = len(samples), self._task.horizon, len(_LEVELS)
        knots = validate_array(distribution.quantiles(_LEVELS), shape, "The quantiles")
        counts = self._update_counts(samples, knots[:, self._steps - 1])
        # The recalibrated normal score of each knot, and from it the fractional knot index of each
        # of `_NORMAL_SCORES`.
        scores = ndtri(self._estimate_levels(counts))
        lower = _find_segments(scores)
        low, high = (np.take_along_axis(scores, lower + offset, -1) for offset in (0, 1))
        fractions = ((_NORMAL_SCORES - low) / (high - low))[:, self._nearest_step_indices]
        row_starts = np.arange(0, knots.size, len(_LEVELS)).reshape(*shape[:2], 1)
        flat_indices = row_starts + lower[:, self._nearest_step_indices]
        low, high = knots.take(flat_indices), knots.take(flat_indices + 1)
        return QuantileDistribution.from_quantiles(low + fractions * (high - low), _NORMAL_SCORES)

    def _update_counts(self, samples: Samples, knots: Floats) -> Int64Array:
        """Return the [sample, fitted step, bin] histogram at each origin, and advance the state."""
        state, series, origins = self._state, samples.series, samples.origins
        window_size = self._get_window_size(series, int(origins[0]))
        pending_rows, is_present = series.find_rows(state["pending_times"], origins[0])
        rows = np.concatenate([pending_rows, origins])
        knots = np.concatenate([state["pending_knots"][is_present], knots])
        end_rows = rows + self._task.horizon
        is_pending = end_rows > origins[-1]
        is_scored = ~is_pending
        is_scored[is_scored] = series.learnable[end_rows[is_scored]]
        scored_rows = rows[is_scored, None]
        outcomes = compute_returns(
            series.target[scored_rows], series.target[scored_rows + self._steps], self._task.changes
        )
        # An outcome that equals a knot, as a zero return equals the median, counts half each side.
        is_odd = series.times[scored_rows, None] // 1000 % 7919 % 2 == 1
        scored_knots, outcomes = knots[is_scored], outcomes[..., None]
        is_tied = np.abs(scored_knots - outcomes) <= 1e-9 * np.ptp(scored_knots, -1, keepdims=True)
        new_bins = np.where(is_tied, is_odd, scored_knots < outcomes).sum(axis=-1, dtype=np.uint8)
        bins = np.concatenate([state["bins"], new_bins])
        self._state = {
            "window_size": np.array([window_size]),
            "bins": bins[-window_size:],
            "pending_times": series.times[rows[is_pending]],
            "pending_knots": knots[is_pending],
        }
        stops = len(state["bins"]) + np.searchsorted(end_rows[is_scored], origins, side="right")
        return _count_prefixes(bins, stops) - _count_prefixes(bins, (stops - window_size).clip(0))

    def _estimate_levels(self, counts: Int64Array) -> Floats:
        """Return [sample, fitted step, knot]: the estimated probability below each knot."""
        steps = self._steps[:, None]
        # Outcomes overlap, so each has weight 1 / step. An asymmetry at a long step is mostly the
        # window's realized drift, which does not persist, so it is shrunk further.
        asymmetry = (counts - counts[..., ::-1]) / 2
        observed = (counts - (1 - steps**-0.5) * asymmetry) / steps
        expected = counts.sum(axis=-1, keepdims=True) / steps * _BIN_PROBABILITIES
        observed, expected = (
            _smooth_bins(values) + _PRIOR_COUNT * _BIN_PROBABILITIES
            for values in (observed, expected)
        )
        bin_prior = _BIN_PRIOR_COUNT * (observed < expected)
        ratios = (observed + bin_prior) / (expected + bin_prior)
        cumulative = np.cumsum(ratios * _BIN_PROBABILITIES, axis=-1)
        return np.asarray(cumulative[..., :-1] / cumulative[..., -1:])

    def _get_window_size(self, series: Series, origin: int) -> int:
        if "window_size" in self._state:
            return int(self._state["window_size"][0])
        return _INTRADAY_WINDOW if is_intraday(series.times[: origin + 1]) else _DAILY_WINDOW

    def find_first_relevant_origin(self, series: Series, origin: int) -> int:
        """Return the earliest row whose forecast can affect the distribution at row `origin`."""
        window_size = self._get_window_size(series, origin)
        end_rows = np.flatnonzero(series.learnable[: origin + 1])
        return (
            int(end_rows[-window_size]) - self._task.horizon if len(end_rows) > window_size else 0
        )

    def discard_pending(self) -> None:
        """Drop the forecasts whose outcomes are pending, before a jump to later origins."""
        pending_keys = "pending_times", "pending_knots"
        self._state = {**self._state, **{key: self._state[key][:0] for key in pending_keys}}

    def state(self) -> Bundle:
        return Bundle(self._state)

    def restore(self, state: Bundle) -> None:
        self._state = state.arrays


def _count_prefixes(bins: Array, stops: Int64Array) -> Int64Array:
    """Return [stop, step, bin]: the histogram of `bins[:stop, step]`. `stops` is ascending."""
    step_count = bins.shape[1]
    segments = np.searchsorted(stops, np.arange(stops[-1]), side="right")
    cells = (segments[:, None] * step_count + np.arange(step_count)) * _BIN_COUNT
    counts = np.bincount(
        (cells + bins[: stops[-1]]).ravel(), minlength=len(stops) * step_count * _BIN_COUNT
    )
    return counts.reshape(len(stops), step_count, _BIN_COUNT).cumsum(axis=0, dtype=np.int64)


def _smooth_bins(counts: Floats) -> Floats:
    """Convolve the last axis of `counts` with the kernel (1, 2, 1) / 4."""
    smoothed = counts / 2
    smoothed[..., 1:] += counts[..., :-1] / 4
    smoothed[..., :-1] += counts[..., 1:] / 4
    return smoothed


def _find_segments(scores: Floats) -> Int64Array:
    """Return, for each of `_NORMAL_SCORES`, the index of its segment in each row of `scores`."""
    knot_count = len(_NORMAL_SCORES)
    ranks = np.searchsorted(_NORMAL_SCORES, scores).reshape(-1, knot_count)
    cells = ranks + (knot_count + 1) * np.arange(len(ranks))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(ranks) * (knot_count + 1))
    indices = counts.reshape(len(ranks), -1).cumsum(axis=1)[:, :-1] - 1
    return np.asarray(indices.clip(0, knot_count - 2).reshape(scores.shape))

"""A distribution that is defined by its quantiles at fixed levels."""

from dataclasses import dataclass

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.distributions import compute_normal_scores


def interpolate_linear(x: Floats, x_knots: Floats, y_knots: Floats) -> tuple[Floats, Floats]:
    """Return the piecewise-linear value and slope at x[..., m], extrapolating beyond the knots."""
    upper = np.clip((x_knots[..., None, :] < x[..., None]).sum(axis=-1), 1, x_knots.shape[-1] - 1)
    x0, x1, y0, y1 = (
        np.take_along_axis(array, indices, -1)
        for array in (x_knots, y_knots)
        for indices in (upper - 1, upper)
    )
    slope = (y1 - y0) / (x1 - x0)
    return y0 + slope * (x - x0), slope


@dataclass(frozen=True)
class QuantileDistribution:
    """A distribution whose quantiles are piecewise linear in the normal score between `knots`."""

    knots: Floats
    """[sample, step, level]: the quantiles, strictly increasing along the last axis."""
    normal_scores: Floats
    """[level]: the standard normal quantile of each level."""

    @classmethod
    def from_quantiles(cls, quantiles: Floats, normal_scores: Floats) -> "QuantileDistribution":
        """Build it from [sample, step, level] `quantiles` that may be tied or crossed."""
        knots = np.sort(quantiles, axis=-1)
        magnitude = np.maximum(np.abs(knots[..., :1]), np.abs(knots[..., -1:]))
        knots += (1e-12 * magnitude + 1e-100) * normal_scores
        return cls(knots, normal_scores)

    def _compute_normal_scores(self, values: Floats) -> tuple[Floats, Floats]:
        score, slope = interpolate_linear(
            values[..., None], self.knots, self.normal_scores[None, None]
        )
        return score[..., 0], slope[..., 0]

    def cdf(self, values: Floats) -> Floats:
        from scipy.special import ndtr

        return np.asarray(ndtr(self._compute_normal_scores(values)[0]))

    def log_density(self, values: Floats) -> Floats:
        score, slope = self._compute_normal_scores(values)
        return np.asarray(np.log(slope / np.sqrt(2 * np.pi)) - score**2 / 2)

    def quantiles(self, levels: Floats) -> Floats:
        scores, knot_scores = compute_normal_scores(levels), self.normal_scores
        upper = np.clip(np.searchsorted(knot_scores, scores), 1, len(knot_scores) - 1)
        low, high = (self.knots.take(indices, axis=-1) for indices in (upper - 1, upper))
        slope = (high - low) / np.diff(knot_scores)[upper - 1]
        return np.asarray(low + slope * (scores - knot_scores[upper - 1]))

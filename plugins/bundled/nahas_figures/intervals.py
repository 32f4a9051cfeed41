"""Confidence intervals of return R², and an axis range that is robust to diverged candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nahas_core.application import Forecasts, safe_divide
from nahas_study.api import compute_standard_error

# A candidate whose interval is this many times further from zero than typical is off the axis.
_MAX_EXTENT_RATIO = 8
# Persistence-like candidates have intervals of almost no width, and must not set the scale.
_MIN_TYPICAL_EXTENT = 0.5


@dataclass(frozen=True, kw_only=True)
class ScoreInterval:
    """A return R² and the half width of its 95% interval, in percent."""

    name: str
    value: float
    half_width: float


def compute_score_interval(name: str, test: Forecasts) -> ScoreInterval:
    """Return the return R² of `test`, with a delta-method interval for its ratio of sums."""
    loss, naive_loss = test.squared_errors.mean(axis=1), test.loss(0.0)
    ratio = safe_divide(loss.sum(), naive_loss.sum())
    origin_indices = np.unique(test.origins, return_inverse=True)[1]
    residuals = np.bincount(origin_indices, loss - ratio * naive_loss)
    standard_error = compute_standard_error(residuals, test.actual.shape[1]) * len(residuals)
    half_width = 196 * safe_divide(standard_error, naive_loss.sum())
    return ScoreInterval(name=name, value=100 * (1 - ratio), half_width=half_width)


def compute_axis_limits(intervals: Sequence[ScoreInterval]) -> tuple[float, float]:
    """Return limits that contain zero and all `intervals`, except negative outliers."""
    values = np.nan_to_num([row.value for row in intervals])
    half_widths = np.nan_to_num([row.half_width for row in intervals])
    extents = np.abs(values) + half_widths
    # A return R² below −100% is diverged, even if most candidates have one.
    regular_extents = extents[values > -100] if values.max() > -100 else extents
    typical_extent = max(_MIN_TYPICAL_EXTENT, np.quantile(regular_extents, 0.5, method="lower"))
    is_shown = (values >= 0) | (extents <= _MAX_EXTENT_RATIO * typical_extent)
    low = (values - half_widths)[is_shown].min(initial=0)
    high = (values + half_widths)[is_shown].max(initial=0)
    margin = 0.06 * (high - low) or 1
    return float(low - margin * (1 if is_shown.all() else 4)), float(high + margin)

"""The parameters and losses of the distribution heads, in any array library.

`ops` is a namespace with `cumsum`, `erf`, `exp`, `lgamma`, `log`, `log1p`, `sigmoid` and `tanh`,
such as `torch` or `tf.math`. Zero outputs give a median of 0 and a standard deviation of about 1.
"""

from math import pi, sqrt
from typing import Any, Literal, TypeAlias

Head: TypeAlias = Literal["point", "student_t", "quantile"]

#: The number of bars before an origin that its volatility features depend on.
VOLATILITY_LOOKBACK_BARS = 8992
#: The normal scores of the levels of the `quantile` head are `_SCORE_SPACING` apart.
_SCORE_SPACING, _MEDIAN_INDEX = 0.5, 6
QUANTILE_SCORES = [_SCORE_SPACING * index for index in range(-_MEDIAN_INDEX, _MEDIAN_INDEX + 1)]
#: Outputs per step, by head. The first is the median.
HEAD_PARAMETER_COUNTS = {"point": 1, "student_t": 3, "quantile": 2 + len(QUANTILE_SCORES)}
# Bounds each log scale, because the likelihood of a price that seldom changes has no maximum.
_MAX_LOG_SCALE = 3


def _compute_scale(outputs: Any, ops: Any) -> Any:
    return ops.exp(_MAX_LOG_SCALE * ops.tanh(outputs / _MAX_LOG_SCALE))


def compute_student_t_parameters(outputs: Any, ops: Any) -> tuple[Any, Any, Any]:
    """Map outputs[..., parameter] to the location, scale and degrees of freedom."""
    scale = 0.75 * _compute_scale(outputs[..., 1], ops)
    return outputs[..., 0], scale, 2.1 + 50 * ops.sigmoid(outputs[..., 2] - 3)


def compute_head_quantiles(outputs: Any, ops: Any) -> Any:
    """Map outputs[..., parameter] to quantiles[..., level], which increase with the level."""
    # A quantile is the midpoint of its level's interval. All widths share one scale.
    widths = _SCORE_SPACING * _compute_scale(outputs[..., 1:2] + outputs[..., 2:], ops)
    midpoints = ops.cumsum(widths, -1) - widths / 2
    return outputs[..., :1] + (midpoints - midpoints[..., _MEDIAN_INDEX, None])


def compute_head_losses(head: Head, outputs: Any, target: Any, ops: Any) -> Any:
    """Return the loss of each of `target[...]` under `outputs[..., parameter]`.

    It is the negative log density for `student_t`, and the summed pinball loss for `quantile`.
    """
    if head == "student_t":
        location, scale, nu = compute_student_t_parameters(outputs, ops)
        kernel = (nu + 1) / 2 * ops.log1p(((target - location) / scale) ** 2 / nu)
        log_gamma_ratio = ops.lgamma(nu / 2) - ops.lgamma((nu + 1) / 2)
        return kernel + log_gamma_ratio + ops.log(scale) + ops.log(pi * nu) / 2
    errors = target[..., None] - compute_head_quantiles(outputs, ops)
    # The levels derive from a tensor, so that they are on its device.
    scores = _SCORE_SPACING * (ops.cumsum(0 * errors + 1, -1) - 1 - _MEDIAN_INDEX)
    return ops.cumsum(abs(errors) + ops.erf(scores / sqrt(2)) * errors, -1)[..., -1] / 2

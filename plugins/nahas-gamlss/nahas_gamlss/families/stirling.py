"""The remainder of Stirling's formula, which avoids cancellation in ratios of gamma functions.

A fit can approach a limiting distribution, such as the normal for a t or the Poisson for a negative
binomial. The arguments then reach 1e9, where rounding error dominates differences of `gammaln`.
"""

import numpy as np
from scipy import special

from nahas_core.plugin import Floats
from nahas_gamlss.domains import Values

LOG_ROOT_2PI = float(np.log(2 * np.pi) / 2)
_SERIES_THRESHOLD = 30.0


def stirling_error(x: Values) -> Floats:
    """Return log Γ(x) − (x − ½)·log x + x − ½·log 2π."""
    inverse_square = 1 / np.square(x)
    series = (
        1 / 12 - inverse_square * (1 / 360 - inverse_square * (1 / 1260 - inverse_square / 1680))
    ) / x
    direct = special.gammaln(x) - (x - 0.5) * np.log(x) + x - LOG_ROOT_2PI
    return np.where(x > _SERIES_THRESHOLD, series, direct)


def stirling_error_derivative(x: Values) -> Floats:
    """Return the derivative of `stirling_error` at `x`."""
    inverse_square = 1 / np.square(x)
    series = -inverse_square * (
        1 / 12 - inverse_square * (1 / 120 - inverse_square * (1 / 252 - inverse_square / 240))
    )
    return np.where(x > _SERIES_THRESHOLD, series, special.digamma(x) - np.log(x) + 0.5 / x)

"""Causal rolling statistics.

Each reads a fixed number of past rows and combines them in a fixed order, so the result for a row
with a full window does not depend on where the series starts or ends.
"""

import numpy as np

from nahas_core.contracts.arrays import Floats, Int64Array


def get_ewma_length(span: int) -> int:
    """Return the window length of `compute_ewma`. The truncated weight is below 0.3%."""
    return 1 << (3 * span - 1).bit_length() if span > 1 else 1


def compute_ewma(values: Floats, span: int) -> Floats:
    """Return the exponentially weighted moving average over `get_ewma_length(span)` rows."""
    decay, window_length = 1 - 2 / (span + 1), get_ewma_length(span)
    ewma = values.copy()
    for lag in (1 << power for power in range(window_length.bit_length() - 1)):
        ewma[lag:] += decay**lag * ewma[:-lag]
    weight_sums = np.cumsum(decay ** np.arange(min(window_length, len(values))))
    ewma[: len(weight_sums)] /= weight_sums
    ewma[len(weight_sums) :] /= weight_sums[-1]
    return ewma


def compute_rolling_max(values: Floats, window_length: int) -> Floats:
    """Return the maximum of the last `window_length` rows at each row."""
    maxima, current_length = values.copy(), 1
    while current_length < window_length:
        lag = min(current_length, window_length - current_length)
        maxima[lag:] = np.maximum(maxima[lag:], maxima[:-lag])
        current_length += lag
    return maxima


def compute_forward_means(cumulative_sums: Floats, rows: Int64Array, steps: Int64Array) -> Floats:
    """Return [row, step]: the mean of the `step` values after each row, from `cumulative_sums`.

    Entries that extend past the last value are invalid; `compute_trailing_means` never reads them.
    """
    end_indices = np.minimum(rows[:, None] + steps, len(cumulative_sums) - 1)
    return np.asarray((cumulative_sums[end_indices] - cumulative_sums[rows, None]) / steps)


def compute_trailing_means(
    values: Floats, rows: Int64Array, origins: Int64Array, steps: Int64Array, lookback_bars: int
) -> Floats:
    """Return [origin, step]: the mean of `values[row, step]` over the last `lookback_bars` bars.

    A value becomes available `step` bars after its row. Two pseudo-observations of zero shrink the
    mean of a small sample.
    """
    cumulative_sums = np.vstack([np.zeros(len(steps)), values.cumsum(axis=0)])
    starts = np.searchsorted(rows, origins - lookback_bars)[:, None]
    stops = np.maximum(starts, np.searchsorted(rows, origins[:, None] - steps, "right"))
    columns = np.arange(len(steps))
    return np.asarray(
        (cumulative_sums[stops, columns] - cumulative_sums[starts, columns]) / (stops - starts + 2)
    )

"""Forecast comparisons with a correction for multiple testing."""

from collections.abc import Sequence

import numpy as np

from nahas_core.application import compute_hac_standard_error
from nahas_core.plugin import Floats

_MAX_BLOCKS = 250
# With 37 blocks, StepM had twice the nominal false positive rate.
_MIN_BLOCKS = 80
_MAX_RANGE_STATISTIC_MODELS = 64
_BOOTSTRAP_OPTIONS = {"size": 0.05, "reps": 1000, "block_size": 3, "seed": 0}


def sum_blocks(loss: Floats, horizon: int) -> Floats:
    """Sum `loss` over contiguous blocks of at least `horizon` samples.

    Block sums preserve the mean and its variance, and make the cost of the bootstrap independent of
    the sample count.
    """
    block_count = max(1, min(_MAX_BLOCKS, len(loss) // horizon))
    return np.add.reduceat(loss, np.arange(block_count) * len(loss) // block_count)


def run_corrected_tests(
    benchmark: Floats, losses: Floats
) -> tuple[list[bool | None], list[bool | None]]:
    """Return, per row of `losses`, whether it beats `benchmark` and whether it is in the MCS.

    `benchmark` is [block] and `losses` is [model, block]. The tests are Romano and Wolf's StepM and
    Hansen, Lunde and Nason's model confidence set (MCS), both at the 5% level. All results are None
    if there are too few blocks to resample.
    """
    if len(benchmark) < _MIN_BLOCKS or not benchmark.any():
        return [None] * len(losses), [None] * len(losses)
    from arch.bootstrap import MCS, StepM

    # The tests divide by the standard deviation of loss differences, so deduplicate the rows.
    scaled_losses = np.round(np.vstack([benchmark, losses]) / benchmark.mean(), 12)
    distinct, inverse = np.unique(scaled_losses, axis=0, return_inverse=True)
    model_indices = np.delete(np.arange(len(distinct)), inverse[0])
    superior_indices, mcs_indices = set(), set(inverse.tolist())
    if len(model_indices):
        stepwise = StepM(distinct[inverse[0]], distinct[model_indices].T, **_BOOTSTRAP_OPTIONS)  # type: ignore[arg-type]
        stepwise.compute()
        superior_indices = set(model_indices[np.array(stepwise.superior_models, dtype=int)])
        # An outlier row reduces the max statistic's power; the range statistic needs O(n²) memory.
        method = "R" if len(distinct) <= _MAX_RANGE_STATISTIC_MODELS else "max"
        confidence_set = MCS(distinct.T, method=method, **_BOOTSTRAP_OPTIONS)  # type: ignore[arg-type]
        confidence_set.compute()
        mcs_indices = set(confidence_set.included)
    return [row in superior_indices for row in inverse[1:]], [
        row in mcs_indices for row in inverse[1:]
    ]


def compute_holm_divisors(p_values: Sequence[float], level: float) -> list[int]:
    """Return the divisor of `level` for each of `p_values` in Holm's step-down procedure.

    A hypothesis is rejected exactly if its p-value is below `level` divided by its divisor.
    """
    divisors, remaining_count = [0] * len(p_values), len(p_values)
    for index in np.argsort(p_values).tolist():
        divisors[index] = remaining_count
        if p_values[index] < level / remaining_count:
            remaining_count -= 1
    return divisors


def adjust_p_values(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted `p_values`, in the same order."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return [min(1.0, float(p_value)) for p_value in adjusted]


def extend_horizon(horizon: int) -> int:
    """Return the horizon to give a HAC estimator for losses that overlap by `horizon` − 1 bars.

    Bartlett weights over only that many lags lose a third of the variance.
    """
    return 5 * horizon - 4


def compute_standard_error(values: Floats, horizon: int) -> float:
    """Return the HAC standard error of the mean of the per-origin `values`; NaN if too few."""
    return compute_hac_standard_error(values, extend_horizon(horizon))[0]

"""Backtests of value at risk and expected shortfall, one step ahead."""

import numpy as np
import scipy

from nahas_core.contracts.arrays import Floats
from nahas_core.evaluation.metrics import safe_divide
from nahas_core.evaluation.results import Significance, VarBacktest


def _compute_log_likelihood(
    exceedance_count: float, sample_count: float, rate: float | None = None
) -> float:
    """Return the Bernoulli log-likelihood at `rate`, by default the observed exceedance rate."""
    rate = (exceedance_count / sample_count if sample_count else 0) if rate is None else rate
    return float(
        scipy.special.xlogy(exceedance_count, rate)
        + scipy.special.xlogy(sample_count - exceedance_count, 1 - rate)
    )


def _run_chi_square_test(statistic: float, degrees_of_freedom: int) -> Significance:
    statistic = max(statistic, 0)
    return Significance(
        statistic=statistic, p_value=float(scipy.special.chdtrc(degrees_of_freedom, statistic))
    )


def backtest_value_at_risk(
    level: float, pit: Floats, shortfall: Floats, outcomes: Floats
) -> VarBacktest:
    """Backtest value at risk at the tail probability `level`. Counts are means over seeds.

    `pit` and the expected `shortfall` are [seed, sample]; `outcomes` is [sample].
    """
    is_exceedance, (seed_count, sample_count) = pit < level, pit.shape
    exceedance_count = is_exceedance.sum() / seed_count
    kupiec = 2 * (
        _compute_log_likelihood(exceedance_count, sample_count)
        - _compute_log_likelihood(exceedance_count, sample_count, level)
    )
    previous, current = is_exceedance[:, :-1], is_exceedance[:, 1:]
    markov_log_likelihood = sum(
        _compute_log_likelihood((current & state).sum() / seed_count, state.sum() / seed_count)
        for state in (previous, ~previous)
    )
    independence = 2 * (
        markov_log_likelihood
        - _compute_log_likelihood(current.sum() / seed_count, sample_count - 1)
    )
    # Du and Escanciano (2017): under the null, the PIT of an exceedance is uniform on [0, level].
    cumulative_violation = (np.maximum(level - pit, 0) / level).mean()
    z_score = (cumulative_violation - level / 2) / np.sqrt(
        level * (1 / 3 - level / 4) / sample_count
    )
    return VarBacktest(
        exceedances=exceedance_count,
        rate=exceedance_count / sample_count,
        kupiec=_run_chi_square_test(kupiec, 1),
        independence=_run_chi_square_test(independence, 1),
        christoffersen=_run_chi_square_test(kupiec + independence, 2),
        expected_shortfall=safe_divide((shortfall * is_exceedance).sum(), is_exceedance.sum()),
        realized_shortfall=safe_divide((outcomes * is_exceedance).sum(), is_exceedance.sum()),
        du_escanciano=Significance(
            statistic=z_score, p_value=2 * scipy.special.ndtr(-abs(z_score))
        ),
    )

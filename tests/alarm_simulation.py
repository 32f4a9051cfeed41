"""Runs the live alarms on many simulated markets at once. Arrays are [market, bar]."""

import numpy as np

from nahas_live.alarms import CLAIMED_FRACTIONS, GarchBaseline, ReturnScale
from nahas_live.e_process import (
    THRESHOLD,
    EProcess,
    compute_crps_factors,
    compute_point_factors,
    compute_var_factors,
)

LEVELS = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])


def find_alarm_delays(bar_factors):
    """Return the number of bars until each market's alarm, or infinity."""
    process, delays = EProcess(), np.inf
    for factors in bar_factors:
        process.apply_factors(factors)
        delays = np.fmin(delays, np.where(process.e_value >= THRESHOLD, process.bar_count, np.inf))
    return delays


def simulate_point_alarms(predictions, returns, warm_up_bars=100):
    """Return the delays of each point alarm, by name, counted from the end of the warm-up."""
    scales = []
    for market_returns in returns:
        scale, states = ReturnScale.from_returns(market_returns[:warm_up_bars]), []
        for realized in market_returns[warm_up_bars:].tolist():
            states += scale.variance, scale.return_bound
            scale.observe_return(realized)
        scales.append(np.reshape(states, (-1, 2)))
    columns = predictions.T[warm_up_bars:], returns.T[warm_up_bars:], *np.transpose(scales)
    return {
        name: find_alarm_delays(
            compute_point_factors(*bar, fraction) for bar in zip(*columns, strict=True)
        )
        for name, fraction in CLAIMED_FRACTIONS.items()
    }


def fit_baselines(returns, warm_up_bars):
    """Return the baselines' volatilities after the warm-up, and their [market, level] shapes."""
    fits = [vars(GarchBaseline.fit_returns(row[:warm_up_bars], LEVELS)) for row in returns]
    baseline = GarchBaseline(**{key: np.array([fit[key] for fit in fits]) for key in fits[0]})
    variances = []
    for realized in returns.T[warm_up_bars:]:
        variances.append(baseline.variance)
        baseline.observe_return(realized)
    return np.sqrt(variances).T, baseline.standardized_quantiles


def simulate_var_alarm(volatilities, shape, returns):
    """Return the delays of a model whose quantiles are `volatilities` times `shape`."""
    return find_alarm_delays(
        compute_var_factors(LEVELS[:2], volatility[:, None] * shape[..., :2], realized)
        for volatility, realized in zip(volatilities.T, returns.T, strict=True)
    )


def simulate_crps_alarm(volatilities, shape, returns, baseline_volatilities, baseline_shape):
    """The same for the CRPS alarm."""
    columns = volatilities.T, baseline_volatilities.T, returns.T
    return find_alarm_delays(
        compute_crps_factors(
            LEVELS, model[:, None] * shape, baseline[:, None] * baseline_shape, baseline, realized
        )
        for model, baseline, realized in zip(*columns, strict=True)
    )


def simulate_garch(rng, market_count, bar_count):
    """Return GARCH(1,1) returns with t(4) shocks, and their true volatilities."""
    shocks = rng.standard_t(4, (bar_count, market_count)) / np.sqrt(2)
    variances = np.ones_like(shocks)
    for bar in range(1, bar_count):
        variances[bar] = 0.02 + (0.08 * shocks[bar - 1] ** 2 + 0.9) * variances[bar - 1]
    return (np.sqrt(variances) * shocks).T, np.sqrt(variances).T

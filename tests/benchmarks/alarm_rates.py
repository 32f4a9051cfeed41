"""The false alarm rate, detection rate and delay of each live alarm, when checked at every bar."""

import sys
from pathlib import Path

import numpy as np
from harness import print_table
from scipy import stats

sys.path.append(str(Path(__file__).parent.parent))

from alarm_simulation import (
    LEVELS,
    fit_baselines,
    simulate_crps_alarm,
    simulate_garch,
    simulate_point_alarms,
    simulate_var_alarm,
)

from nahas_live.e_process import VAR_TOLERANCE

MARKET_COUNT, WARM_UP_BARS, BAR_COUNT = 400, 1000, 1000 + 8760
POINT_CASES = [
    ("As good as it predicts", 0.1, 0.1),
    ("As good as it predicts", 0.3, 0.3),
    ("As good as it predicts, through jumps", 0.1, 0.1),
    ("As accurate as naive", 0.1, 0.05),
    ("As accurate as naive", 0.3, 0.15),
    ("As accurate as naive, through jumps", 0.2, 0.1),
    ("Signal gone", 0.03, 0),
    ("Signal gone", 0.05, 0),
    ("Signal gone", 0.1, 0),
    ("Signal gone", 0.3, 0),
    ("Signal reversed", 0.1, -0.1),
]


def format_delays(delays):
    median_delay = np.quantile(delays, 0.5, method="lower")
    median_text = f"{median_delay:,.0f}" if median_delay < np.inf else "–"
    return [f"{np.isfinite(delays).mean():.1%}", median_text]


def measure_point_case(name, forecast_scale, signal_scale):
    """Simulate t(4) returns. Both scales are in standard deviations of the noise."""
    rng, shape = np.random.default_rng(0), (MARKET_COUNT, BAR_COUNT)
    volatility = np.exp(np.cumsum(rng.normal(0, 0.02, shape), axis=1))
    signal, noise = rng.normal(size=shape), rng.standard_t(4, shape) / np.sqrt(2)
    if "jumps" in name:  # a constant forecast, whose only gain comes from the jumps
        signal, noise = 1, rng.normal(size=shape) + 20 * ((rng.random(shape) < 0.01) - 0.01)
    returns = (signal_scale * signal + noise) * volatility
    delays = simulate_point_alarms(forecast_scale * signal * volatility, returns, WARM_UP_BARS)
    cells = [cell for values in delays.values() for cell in format_delays(values)]
    return [name, f"{forecast_scale:g}", f"{signal_scale:g}", *cells]


def measure_distribution_cases():
    returns, volatilities = simulate_garch(np.random.default_rng(0), MARKET_COUNT, BAR_COUNT)
    baseline = fit_baselines(returns, WARM_UP_BARS)
    returns, volatilities = returns[:, WARM_UP_BARS:], volatilities[:, WARM_UP_BARS:]
    shock = stats.t(4, scale=1 / np.sqrt(2))
    shape = shock.ppf(LEVELS)
    boundary_shape = shock.ppf(np.where(LEVELS <= 0.05, VAR_TOLERANCE * LEVELS, LEVELS))
    cases = {
        "The true distribution": (volatilities, shape),
        "VaR exceeded at the tolerated rate": (volatilities, boundary_shape),
        "Volatility 20% too low": (0.8 * volatilities, shape),
        "Volatility 40% too low": (0.6 * volatilities, shape),
        "Volatility 50% too high": (1.5 * volatilities, shape),
        "Constant volatility": (np.ones_like(volatilities), shape),
    }
    for name, model in cases.items():
        var_delays = simulate_var_alarm(*model, returns)
        crps_delays = simulate_crps_alarm(*model, returns, *baseline)
        yield [name, *format_delays(var_delays), *format_delays(crps_delays)]
    # The boundary of the CRPS alarm's null: both forecasts err independently by the same amount.
    rng = np.random.default_rng(1)
    model, other = volatilities * np.exp(rng.normal(0, 0.3, (2, *volatilities.shape)))
    crps_delays = simulate_crps_alarm(model, shape, returns, other, shape)
    yield ["As noisy as a noisy baseline", "", "", *format_delays(crps_delays)]


if __name__ == "__main__":
    header = ["Model", "`var`", "Median bars", "`crps`", "Median bars"]
    print_table("The distribution alarms", header, list(measure_distribution_cases()))
    header = ["Model", "Forecast", "True signal", "`decay`", "Median bars"]
    rows = [measure_point_case(*case) for case in POINT_CASES]
    print_table("The point alarms", [*header, "`early_decay`", "Median bars"], rows)

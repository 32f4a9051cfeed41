"""Simulated candles with a known data-generating process."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Literal

import numpy as np
from pydantic import Field

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.options import Options
from nahas_core.data.intervals import INTERVAL_PATTERN, get_duration

_START_TIME = 1_577_836_800_000  # 2020-01-01
_ALPHA, _BETA, _DEGREES_OF_FREEDOM = 0.08, 0.90, 5


class SimulatedOptions(Options):
    process: Literal["random_walk", "garch", "ar1"] = "random_walk"
    """random_walk, garch (GARCH(1,1) with Student t shocks) or ar1 (a planted signal)."""
    bars: int = Field(default=20_000, ge=2, le=20_000_000)
    """Length of the series."""
    seed: int = Field(default=0, ge=0)
    """Seed of the random number generator."""
    phi: float = Field(default=0.15, gt=-1, lt=1)
    """Lag-1 autocorrelation of the returns; ar1 only."""
    volatility: float = Field(default=0.005, gt=0, le=0.1)
    """Standard deviation of one bar's return."""
    drift: float = Field(default=0.0, ge=-0.1, le=0.1)
    """Mean of one bar's return."""
    price: float = Field(default=100.0, gt=0)
    """The first bar's open."""
    interval: str = Field(default="1h", pattern=INTERVAL_PATTERN)
    """Time between bars."""


def simulate_market(options: SimulatedOptions, columns: Sequence[str] = ()) -> Candles:
    """Simulate `options.bars` candles whose wicks and volume do not predict the next return."""
    bars = options.bars
    shock_rng, high_rng, low_rng, volume_rng = np.random.default_rng(options.seed).spawn(4)
    standardized_returns = _draw_standardized_returns(options, shock_rng)
    # Simple returns, so that without drift the price is a martingale.
    returns = np.clip(options.drift + options.volatility * standardized_returns, -0.9, 0.9)
    with np.errstate(over="ignore"):
        close = options.price * np.cumprod(1 + returns)
    if not 1e-100 < close.min() <= close.max() < 1e100:
        raise NahasError(
            "The simulated price leaves (1e-100, 1e100). Lower data.drift or data.volatility."
        )
    opens = np.concatenate([[options.price], close[:-1]])
    wick = options.volatility / 2
    return Candles(
        _START_TIME + get_duration(options.interval) * np.arange(bars),
        {
            "open": opens,
            "high": np.maximum(opens, close) * np.exp(wick * np.abs(high_rng.normal(size=bars))),
            "low": np.minimum(opens, close) / np.exp(wick * np.abs(low_rng.normal(size=bars))),
            "close": close,
            "volume": 1000
            * (1 + np.abs(standardized_returns))
            * volume_rng.lognormal(0, 0.5, bars),
        },
    )


def _draw_standardized_returns(options: SimulatedOptions, rng: np.random.Generator) -> Floats:
    """Draw returns with zero mean and unit variance."""
    if options.process == "garch":
        shocks = rng.standard_t(_DEGREES_OF_FREEDOM, options.bars) * np.sqrt(
            1 - 2 / _DEGREES_OF_FREEDOM
        )
        growth = (_ALPHA * shocks[:-1] ** 2 + _BETA).tolist()
        variances = accumulate(
            growth, lambda variance, factor: 1 - _ALPHA - _BETA + variance * factor, initial=1.0
        )
        return np.asarray(shocks * np.sqrt(np.fromiter(variances, float)))
    shocks = rng.standard_normal(options.bars)
    if options.process == "random_walk":
        return shocks
    phi = options.phi
    innovations: list[float] = (shocks * np.sqrt(1 - phi**2)).tolist()
    returns = accumulate(innovations, lambda previous, innovation: phi * previous + innovation)
    return np.fromiter(returns, np.float64)


def compute_expected_returns(
    options: SimulatedOptions, last_returns: Floats, horizon: int
) -> Floats:
    """Return the true model's expected cumulative returns, with shape [sample, `horizon`].

    `last_returns` holds each sample's return at its origin.
    """
    phi = options.phi if options.process == "ar1" else 0.0
    step_returns = options.drift + np.outer(
        last_returns - options.drift, phi ** (np.arange(horizon) + 1)
    )
    return np.asarray(np.cumprod(1 + step_returns, axis=1) - 1)

"""The simulated markets of the self-test. Only `garch_signal` has a tradeable signal."""

from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from nahas_core.application import SimulatedOptions, simulate_market
from nahas_core.plugin import Candles, Floats, Registry

_VOLATILITY, _START_PRICE, _START_TIME, _HOUR = 0.005, 100.0, 1_577_836_800_000, 3_600_000
_TICKS_PER_BAR, _BLOCK_SIZE = 12, 720


def simulate_case_market(process: str, bars: int, seed: int, **options: Any) -> Candles:
    """Return `bars` candles of `process`, one of this module's or of the `simulated` source."""
    if process in _SIMULATORS:
        return _SIMULATORS[process](np.random.default_rng(seed), bars, **options)
    return simulate_market(
        SimulatedOptions.model_validate({"process": process, "bars": bars, "seed": seed, **options})
    )


def _build_candles(opens: Floats, closes: Floats, **extremes: Floats) -> Candles:
    columns = {"high": np.maximum(opens, closes), "low": np.minimum(opens, closes), **extremes}
    times = _START_TIME + _HOUR * np.arange(len(closes))
    return Candles(times, {"open": opens, **columns, "close": closes})


def _compound_returns(returns: Floats) -> Candles:
    prices = _START_PRICE * np.cumprod(np.append(1.0, 1 + np.clip(returns, -0.9, 0.9)))
    return _build_candles(prices[:-1], prices[1:])


def _simulate_drift_change(rng: np.random.Generator, bars: int) -> Candles:
    """The drift goes from 0 to 5 bp a bar just before the default test split."""
    return _compound_returns(rng.normal(5e-4 * (np.arange(bars) > 0.84 * bars), _VOLATILITY))


def _simulate_bid_ask_bounce(rng: np.random.Generator, bars: int) -> Candles:
    """Each open and close is at the bid or the ask, 20 bp from a random-walk midpoint."""
    midpoints = _compound_returns(rng.normal(0, _VOLATILITY, bars)).columns
    opens, closes = (
        midpoints[name] * (1 + rng.choice([-0.002, 0.002], bars)) for name in ("open", "close")
    )
    return _build_candles(opens, closes)


def _simulate_averaged_prices(rng: np.random.Generator, bars: int) -> Candles:
    """The close is the mean of the bar's ticks, which follow a random walk."""
    tick_returns = rng.normal(0, _VOLATILITY / np.sqrt(_TICKS_PER_BAR), bars * _TICKS_PER_BAR)
    ticks = _START_PRICE * np.cumprod(1 + tick_returns).reshape(bars, _TICKS_PER_BAR)
    return _build_candles(
        ticks[:, 0], ticks.mean(axis=1), high=ticks.max(axis=1), low=ticks.min(axis=1)
    )


def _simulate_bad_ticks(rng: np.random.Generator, bars: int) -> Candles:
    """0.4% of the closes are wrong by 10%, and each open repeats the close before it."""
    closes = _compound_returns(rng.normal(0, _VOLATILITY, bars)).columns["close"]
    closes = closes * (1 + rng.choice([-0.1, 0, 0.1], bars, p=[0.002, 0.996, 0.002]))
    return _build_candles(np.append(_START_PRICE, closes[:-1]), closes)


def _simulate_skew(rng: np.random.Generator, bars: int) -> Candles:
    """Returns have mean zero and skewness −2, so their median is positive."""
    return _compound_returns(_VOLATILITY * (1 - rng.exponential(size=bars)))


def _simulate_jumps(rng: np.random.Generator, bars: int) -> Candles:
    """One bar in 200 falls by 10 standard deviations, and the others make up for it on average."""
    jumps = -10 * ((rng.random(bars) < 0.005) - 0.005)
    return _compound_returns(_VOLATILITY * (rng.standard_normal(bars) + jumps))


@cache
def _load_sample_returns() -> Floats:
    source = Registry().get("data_source", "sample")
    closes = source.load()(source.options(), ["close"]).columns["close"]
    return np.asarray(np.diff(closes) / closes[:-1])


def _simulate_random_signs(rng: np.random.Generator, bars: int) -> Candles:
    """Blocks of daily S&P 500 returns, each return with a random sign."""
    returns = _load_sample_returns()
    starts = rng.integers(len(returns) - _BLOCK_SIZE, size=bars // _BLOCK_SIZE + 1)
    indices = (starts[:, None] + np.arange(_BLOCK_SIZE)).ravel()[:bars]
    return _compound_returns(returns[indices] * rng.choice([-1, 1], bars))


def _simulate_garch_signal(rng: np.random.Generator, bars: int, phi: float) -> Candles:
    """AR(1) returns with coefficient `phi` and GARCH-t innovations."""
    options = SimulatedOptions(process="garch", bars=bars, seed=int(rng.integers(2**62)))
    prices = simulate_market(options).columns
    innovations: list[float] = (prices["close"] / prices["open"] - 1).tolist()
    returns = list(accumulate(innovations, lambda last, value: phi * last + value))
    return _compound_returns(np.array(returns))


_SIMULATORS: dict[str, Callable[..., Candles]] = {
    "drift_change": _simulate_drift_change,
    "bid_ask_bounce": _simulate_bid_ask_bounce,
    "averaged_prices": _simulate_averaged_prices,
    "bad_ticks": _simulate_bad_ticks,
    "skew": _simulate_skew,
    "jumps": _simulate_jumps,
    "random_signs": _simulate_random_signs,
    "garch_signal": _simulate_garch_signal,
}

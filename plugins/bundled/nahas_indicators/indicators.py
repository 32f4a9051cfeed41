"""The built-in indicators. Each maps its options and the candle columns to named series."""

from collections.abc import Mapping
from typing import Annotated, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from nahas_core.plugin import DAY, Component, Floats, NahasError, Options

Columns: TypeAlias = Mapping[str, Floats]
BarCount: TypeAlias = Annotated[int, Field(ge=2, le=100_000)]

_EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday.
_RETRACEMENTS = (0.236, 0.382, 0.5, 0.618, 0.786)
# After this many time constants, a recursive average's initial value has weight e^-30.
_WARMUP_TIME_CONSTANTS = 30


class AverageOptions(Options):
    period: BarCount = 20
    """Bars averaged."""

    def history(self) -> int:
        return self.period


class EmaOptions(AverageOptions):
    def history(self) -> int:
        return _WARMUP_TIME_CONSTANTS * self.period // 2


class WilderOptions(Options):
    period: BarCount = 14
    """Bars of Wilder's smoothing."""

    def history(self) -> int:
        return _WARMUP_TIME_CONSTANTS * self.period


class EnvelopeOptions(AverageOptions):
    percent: float = Field(default=2.5, gt=0, lt=100)
    """Distance of each line from the average."""


class BollingerOptions(AverageOptions):
    deviations: float = Field(default=2.0, gt=0, le=100)
    """Distance of each band from the average."""


class MacdOptions(Options):
    fast: BarCount = 12
    """Period of the fast average."""
    slow: BarCount = 26
    """Period of the slow average."""
    signal: BarCount = 9
    """Period of the signal line."""

    def history(self) -> int:
        return _WARMUP_TIME_CONSTANTS * (self.slow + self.signal) // 2

    @model_validator(mode="after")
    def _validate_periods(self) -> Self:
        if self.fast >= self.slow:
            raise ValueError(f"fast must be shorter than slow; got {self.fast} and {self.slow}")
        return self


class StochasticOptions(Options):
    period: BarCount = 14
    """Bars in the high-low range."""
    smooth: int = Field(default=3, ge=1, le=100_000)
    """Bars averaged for %K."""
    signal: int = Field(default=3, ge=1, le=100_000)
    """Bars averaged for %D."""

    def history(self) -> int:
        return self.period + self.smooth + self.signal


class FibonacciOptions(Options):
    period: BarCount = 100
    """Bars in the high-low range that is retraced."""

    def history(self) -> int:
        return self.period


class TrailingOptions(Options):
    period: int = Field(default=24, ge=1, le=100_000)
    """Bars summed."""

    def history(self) -> int:
        return self.period + 1


class ClockOptions(Options):
    def history(self) -> int:
        return 1


def _call_talib(
    function_name: str,
    columns: Columns,
    input_names: str,
    *arguments: float,
    has_price_unit: bool = True,
) -> list[Floats]:
    """Call TA-Lib's `function_name` on the space-separated `input_names` of `columns`.

    `has_price_unit` says whether the outputs scale with the price.
    """
    import talib

    series = [columns[name] for name in input_names.split()]
    # TA-Lib treats values below a fixed epsilon as zero, which flattens very low prices.
    # Dividing by a power of two near the first price is exact, and has no look-ahead.
    scale = np.ldexp(1.0, np.frexp(series[0][0])[1])
    outputs = getattr(talib, function_name)(*(values / scale for values in series), *arguments)
    return [output * scale if has_price_unit else output for output in np.atleast_2d(outputs)]


def compute_sma(options: AverageOptions, columns: Columns) -> Columns:
    return {"": _call_talib("SMA", columns, "close", options.period)[0]}


def compute_ema(options: EmaOptions, columns: Columns) -> Columns:
    return {"": _call_talib("EMA", columns, "close", options.period)[0]}


def compute_envelopes(options: EnvelopeOptions, columns: Columns) -> Columns:
    average, width = compute_sma(options, columns)[""], options.percent / 100
    return {"upper": average * (1 + width), "lower": average * (1 - width)}


def compute_rsi(options: WilderOptions, columns: Columns) -> Columns:
    return {"": _call_talib("RSI", columns, "close", options.period, has_price_unit=False)[0]}


def compute_macd(options: MacdOptions, columns: Columns) -> Columns:
    lines = _call_talib("MACD", columns, "close", options.fast, options.slow, options.signal)
    return dict(zip(("line", "signal", "histogram"), lines, strict=True))


def compute_bollinger(options: BollingerOptions, columns: Columns) -> Columns:
    width = options.deviations
    lines = _call_talib("BBANDS", columns, "close", options.period, width, width)
    return dict(zip(("upper", "middle", "lower"), lines, strict=True))


def compute_atr(options: WilderOptions, columns: Columns) -> Columns:
    return {"": _call_talib("ATR", columns, "high low close", options.period)[0]}


def compute_adx(options: WilderOptions, columns: Columns) -> Columns:
    return {
        "": _call_talib("ADX", columns, "high low close", options.period, has_price_unit=False)[0]
    }


def compute_stochastic(options: StochasticOptions, columns: Columns) -> Columns:
    simple_average = 0
    periods = options.period, options.smooth, simple_average, options.signal, simple_average
    lines = _call_talib("STOCH", columns, "high low close", *periods, has_price_unit=False)
    return dict(zip(("k", "d"), lines, strict=True))


def compute_fibonacci(options: FibonacciOptions, columns: Columns) -> Columns:
    (high,) = _call_talib("MAX", columns, "high", options.period)
    (low,) = _call_talib("MIN", columns, "low", options.period)
    return {f"{100 * fraction:g}": high - fraction * (high - low) for fraction in _RETRACEMENTS}


def _compute_trailing_sum(values: Floats, period: int) -> Floats:
    # A running sum would carry the rounding error of earlier, larger values.
    sums = np.full(len(values), np.nan)
    if len(values) >= period:
        sums[period - 1 :] = np.convolve(values, np.ones(period), "valid")
    return sums


def compute_taker_imbalance(options: TrailingOptions, columns: Columns) -> Columns:
    bought, total = (
        _compute_trailing_sum(columns[name], options.period)
        for name in ("taker_buy_volume", "volume")
    )
    return {"": (2 * bought - total) / np.where(total == 0, np.inf, total)}


def compute_realized_volatility(options: TrailingOptions, columns: Columns) -> Columns:
    variances = columns.get("realized_variance")
    if variances is None:
        if (columns["close"] <= 0).any():
            raise NahasError("realized_volatility needs a positive close, or data.resample.")
        variances = np.diff(np.log(columns["close"]), prepend=np.nan) ** 2
    return {"": np.sqrt(_compute_trailing_sum(variances, options.period) / options.period)}


def _encode_cycle(fractions: Floats) -> Columns:
    return {"sin": np.sin(2 * np.pi * fractions), "cos": np.cos(2 * np.pi * fractions)}


def compute_time_of_day(options: ClockOptions, columns: Columns) -> Columns:
    return _encode_cycle(columns["time"] % DAY / DAY)


def compute_day_of_week(options: ClockOptions, columns: Columns) -> Columns:
    return _encode_cycle((columns["time"] // DAY + _EPOCH_WEEKDAY) % 7 / 7)


INDICATORS = [
    Component("sma", compute_sma, AverageOptions, "Simple moving average"),
    Component("ema", compute_ema, EmaOptions, "Exponential moving average"),
    Component(
        "envelopes",
        compute_envelopes,
        EnvelopeOptions,
        "Lines at a fixed percentage around the SMA",
    ),
    Component("rsi", compute_rsi, WilderOptions, "Relative strength index"),
    Component("macd", compute_macd, MacdOptions, "Moving average convergence divergence"),
    Component("bollinger", compute_bollinger, BollingerOptions, "Bollinger bands"),
    Component("atr", compute_atr, WilderOptions, "Average true range"),
    Component("adx", compute_adx, WilderOptions, "Average directional index"),
    Component("stochastic", compute_stochastic, StochasticOptions, "Slow stochastic oscillator"),
    Component(
        "fibonacci", compute_fibonacci, FibonacciOptions, "Retracement levels of the trailing range"
    ),
    Component(
        "taker_imbalance",
        compute_taker_imbalance,
        TrailingOptions,
        "Taker buys minus taker sells, as a fraction of volume",
    ),
    Component(
        "realized_volatility",
        compute_realized_volatility,
        TrailingOptions,
        "Root mean square of the log returns",
    ),
    Component(
        "time_of_day",
        compute_time_of_day,
        ClockOptions,
        "Sine and cosine of the UTC time",
        is_standardized=True,
    ),
    Component(
        "day_of_week",
        compute_day_of_week,
        ClockOptions,
        "Sine and cosine of the UTC day",
        is_standardized=True,
    ),
]

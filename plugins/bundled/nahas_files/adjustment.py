"""Adjust prices and volumes for the stock splits that an adjusted close reveals."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from nahas_core.plugin import PRICE_COLUMNS, Candles, SuspectBars, format_timestamp

#: The key of the adjusted close among the parsed columns. It is not a valid header.
ADJUSTED_CLOSE = "\0adjusted close"

# Smaller steps of the adjustment factor are dividends or rounding. A 6:5 split is 0.18.
_MIN_LOG_RATIO = 0.15
_SHARE_COUNT_COLUMNS = ("volume", "taker_buy_volume")


def adjust_splits(candles: Candles) -> Candles:
    """Return `candles` in the share units of their last bar, without `ADJUSTED_CLOSE`."""
    columns = dict(candles.columns)
    adjusted = columns.pop(ADJUSTED_CLOSE, None)
    if adjusted is None:
        return candles
    rows = np.flatnonzero((adjusted > 0) & (columns["close"] > 0))
    returns, adjusted_returns = (
        np.diff(np.log(values[rows])) for values in (columns["close"], adjusted)
    )
    log_ratios = adjusted_returns - returns
    is_split = (np.abs(log_ratios) > _MIN_LOG_RATIO) & (np.abs(returns) > np.abs(adjusted_returns))
    if not is_split.any():
        return replace(candles, columns=columns)
    split_rows, ratios = rows[1:][is_split], np.ones(len(candles))
    ratios[split_rows - 1] = [*map(_round_split_ratio, np.exp(log_ratios[is_split]))]
    factors = np.cumprod(ratios[::-1])[::-1]
    for name in columns.keys() & PRICE_COLUMNS:
        columns[name] = columns[name] / factors
    for name in columns.keys() & _SHARE_COUNT_COLUMNS:
        columns[name] = columns[name] * factors
    note = ", ".join(
        f"{ratios[row - 1]:.4g}:1 at {format_timestamp(candles.times[row])}"
        for row in split_rows[:10]
    )
    return replace(
        candles,
        columns=columns,
        notes={**candles.notes, "Splits, adjusted": note},
        quality={"adjusted_splits": SuspectBars.from_times(candles.times[split_rows])},
    )


def _round_split_ratio(ratio: float) -> float:
    """Return the nearest simple fraction within 1%, which removes rounding and dividends."""
    fraction = Fraction(max(ratio, 1 / ratio)).limit_denominator(4)
    rounded = float(fraction if ratio > 1 else 1 / fraction)
    return rounded if abs(rounded / ratio - 1) < 0.01 else ratio

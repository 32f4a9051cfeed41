"""What a target column holds: a traded price, returns, or another series."""

import re

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.candles import PRICE_COLUMNS, Candles
from nahas_core.contracts.errors import NahasError

#: The error hint for a target that is declared a price and holds returns.
RETURNS_HINT = 'If it holds returns, set data.changes = "returns".'

_ACTIVITY_NAME = re.compile(
    r"volume|trades|turnover|(?<!dis)(?<!ac)count|varian|volatil|(?<!p)interest", re.IGNORECASE
)
# Returns over two bars, sampled at every bar, have a lag-1 autocorrelation of 0.5.
_MAX_RETURN_AUTOCORRELATION = 0.4


def has_activity_name(column: str) -> bool:
    """Return whether the name `column` denotes market activity, such as volume, and not a price."""
    return bool(_ACTIVITY_NAME.search(column))


def is_price_column(candles: Candles, column: str) -> bool:
    """Return whether the positive `column` is a price, by its name and its relation to `close`."""
    if column in PRICE_COLUMNS:
        return True
    if has_activity_name(column):
        return False
    if "close" not in candles.columns:
        return True
    changes = [np.diff(candles.columns[name]) for name in (column, "close")]
    agreement = np.sign(changes[0] * changes[1])
    return bool((agreement > 0).sum() > 1.5 * (agreement < 0).sum())


def get_opening_prices(candles: Candles, column: str) -> Floats | None:
    """Return the opens of `candles`, or None if they are on another scale than `column`."""
    opens, target = candles.columns.get("open"), candles.columns[column]
    if opens is None or column in PRICE_COLUMNS:
        return opens
    gaps, changes = opens[1:] - target[:-1], np.diff(target)
    is_valid = ~np.isnan(gaps + changes)
    return opens if np.abs(gaps[is_valid]).sum() < 2 * np.abs(changes[is_valid]).sum() else None


def check_single_bar_returns(returns: Floats, subject: str) -> None:
    """Raise if `returns` overlap or are levels: they would be autocorrelated."""
    deviations = returns[~np.isnan(returns)]
    deviations = deviations - deviations.mean()
    limit = max(_MAX_RETURN_AUTOCORRELATION, 4 / np.sqrt(len(deviations)))
    covariance, variance = deviations[1:] @ deviations[:-1], deviations @ deviations
    if covariance > limit * variance:
        raise NahasError(
            f"{subject} has a lag-1 autocorrelation of {covariance / variance:.2f}, so it holds "
            'levels or overlapping returns. data.changes = "returns" needs each bar\'s own '
            "return; for longer returns, forecast several steps."
        )

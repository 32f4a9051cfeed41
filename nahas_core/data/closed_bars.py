"""Which trailing rows of a source are closed bars. `predict`, `live` and `data import` share it."""

import logging
from dataclasses import dataclass

import numpy as np

from nahas_core.contracts.candles import Candles
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.data.intervals import DAY, find_gaps, get_close_time, get_duration

_logger = logging.getLogger("nahas")


@dataclass(frozen=True)
class ClosedBars:
    candles: Candles
    is_provisional: bool
    """Whether the last bar may still be revised. It is a forecast origin, but not an outcome."""
    forming_time: int | None
    """The open time (ms) of the row that was excluded because it was written before its close."""


def select_closed_bars(
    candles: Candles, target: str, interval: str, has_sessions: bool, current_time: int
) -> ClosedBars:
    """Exclude the trailing rows of `candles` that are empty, misdated or still forming.

    Args:
        candles: At least one row.
        target: The column that a bar must have a value in.
        interval: The length of a bar.
        has_sessions: Whether the market has regular closures.
        current_time: The clock, in epoch milliseconds.
    """
    candles = _drop_misdated_rows(candles, interval, current_time)
    candles = candles[: find_last_observed_row(candles, target) + 1]
    open_time = int(candles.times[-1])
    write_time = min(candles.write_time or current_time, current_time)
    if get_close_time(open_time, interval) <= write_time:
        return ClosedBars(candles, False, None)
    # The close time is unknown for daily bars of a market with trading sessions, and for
    # timestamps ahead of the clock.
    is_session_bar = has_sessions and get_duration(interval) >= DAY
    if is_session_bar or open_time > write_time or len(candles) == 1:
        return ClosedBars(candles, True, None)
    # Any other row written before its close is incomplete, regardless of the file's age.
    return ClosedBars(candles[:-1], False, open_time)


def find_last_observed_row(candles: Candles, target: str) -> int:
    """Return the index of the last non-empty `target`. A forward-filled row is never an origin."""
    prices = candles.columns.get(target, np.zeros(len(candles)))
    return len(candles) - 1 - int(np.isnan(prices[::-1]).argmin())


def _drop_misdated_rows(candles: Candles, interval: str, current_time: int) -> Candles:
    """Exclude the trailing rows that open after `current_time` and after an irregular gap."""
    times = candles.times
    past_count = int(np.searchsorted(times, current_time, side="right"))
    if past_count < 2:
        return candles
    gap_indices = past_count + np.flatnonzero(find_gaps(times[past_count - 1 :], interval))
    for index in gap_indices.tolist():
        # Several rows after a usual closure are a session in a time zone east of UTC.
        is_longest_gap = times[index] - times[index - 1] > np.diff(times[:index]).max() + DAY
        if index == len(times) - 1 or is_longest_gap:
            _logger.warning(
                "Ignoring the row at %s, which is dated in the future.",
                format_timestamp(candles.times[index]),
            )
            return candles[:index]
    return candles

"""Data quality checks on candles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nahas_core.contracts.arrays import BoolArray, Floats, Int64Array
from nahas_core.contracts.candles import PRICE_COLUMNS, Candles, SuspectBars
from nahas_core.data.intervals import DAY, HOUR

_SPIKE_THRESHOLD, _MIN_REVERSAL, _MAD_WINDOW = 8, 0.75, 169
_NORMAL_MAD_FACTOR = 1.4826
_MAX_UNIT_SPIKE_LENGTH = 5
_SPLIT_RATIOS = np.log([1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])


def find_impossible_bars(columns: Mapping[str, Floats]) -> BoolArray:
    """Return a mask of the rows of `columns` with a price outside [low, high] or volume < 0."""
    is_invalid = np.zeros(len(next(iter(columns.values()))), dtype=bool)
    for name in columns.keys() & PRICE_COLUMNS:
        is_invalid |= columns[name] > columns.get("high", np.inf)
        is_invalid |= columns[name] < columns.get("low", -np.inf)
    return np.asarray(is_invalid | (columns.get("volume", 0) < 0))


def compute_rolling_mad(returns: Floats) -> Floats:
    """Return a robust standard deviation at each of `returns`, from a centered window.

    It is the scaled median absolute value of the non-zero returns, and 0 where a return is zero.
    The window includes later bars, so the result must not be an input of a forecast.
    """
    from scipy.ndimage import median_filter

    scales, is_nonzero = np.zeros(len(returns)), returns != 0
    if window_size := min(_MAD_WINDOW, int(is_nonzero.sum())):
        scales[is_nonzero] = median_filter(np.abs(returns[is_nonzero]), window_size, mode="reflect")
    return _NORMAL_MAD_FACTOR * scales


def find_reversing_spikes(
    returns: Floats,
    max_length: int = 1,
    threshold: float = _SPIKE_THRESHOLD,
    scales: Floats | None = None,
) -> BoolArray:
    """Return a mask of the bars whose level is a spike, such as a misprint.

    `returns` holds each bar's finite log return (or difference) from the bar before. A spike starts
    with a return of over `threshold` rolling MADs, of which 75% is reversed after at most
    `max_length` bars. The mask covers the bars from its start to the last one before the reversal.
    `scales` replaces the rolling MADs.
    """
    is_spike = np.zeros(len(returns), dtype=bool)
    scales = compute_rolling_mad(returns) if scales is None else scales
    starts = np.flatnonzero(np.abs(returns) > threshold * scales)
    levels = np.cumsum(returns)
    for length in range(1, max_length + 1):
        starts = starts[(starts + length < len(returns)) & ~is_spike[starts]]
        is_reversed = (levels[starts] - levels[starts + length]) / returns[starts] >= _MIN_REVERSAL
        is_spike[starts[is_reversed, None] + np.arange(length)] = True
    return is_spike


def find_padding(columns: Mapping[str, Floats]) -> BoolArray:
    """Return a mask of the rows with no volume and every price equal to the preceding close."""
    if not columns.keys() >= {"high", "low", "close", "volume"}:
        return np.zeros(len(next(iter(columns.values()))), dtype=bool)
    close, is_flat = columns["close"], columns["volume"] == 0
    for name in columns.keys() & PRICE_COLUMNS:
        is_flat &= columns[name] == close
    # A fund's net asset value is flat and has no volume in every row.
    return np.asarray(is_flat & np.append(True, close[1:] == close[:-1]) & ~is_flat.all())


def has_live_quote(times: Int64Array) -> bool:
    """Return whether the last of `times` follows its predecessor sooner than any bar has."""
    steps = np.diff(times[-500:])
    if len(steps) < 10:
        return False
    min_step = steps[:-1].min()
    # Holidays, daylight saving and month lengths shorten a step too, but by whole hours.
    is_off_grid = any(steps[-1] % unit and not (steps[:-1] % unit).any() for unit in (HOUR, 60_000))
    tolerance = min(min_step / 6, 2 * DAY) if min_step >= DAY - HOUR else min_step
    return bool(steps[-1] < min_step - (0 if is_off_grid else tolerance))


def check_quality(candles: Candles, target: str, is_price: bool) -> tuple[Candles, BoolArray]:
    """Return `candles` with `quality` filled in, and a mask of the rows that are real bars.

    Spikes and splits are sought in the column `target`, if it exists and `is_price`.
    """
    times, columns = candles.times, candles.columns
    masks = {"padding": find_padding(columns), "live_quotes": np.zeros(len(times), dtype=bool)}
    masks["live_quotes"][-1] = has_live_quote(times)
    is_bar = ~(masks["padding"] | masks["live_quotes"])
    masks["impossible_bars"] = find_impossible_bars(columns)
    suspect_times = {kind: times[mask] for kind, mask in masks.items()}
    if is_price and target in columns:
        is_valid = is_bar & (columns[target] > 0)
        rows = slice(None) if is_valid.all() else is_valid
        opens = columns["open"][rows] if "open" in columns and target == "close" else None
        jumps = _find_price_jumps(columns[target][rows], opens)
        suspect_times |= {kind: times[rows][1:][indices] for kind, indices in jumps.items()}
    quality = {
        kind: SuspectBars.from_times(rows) for kind, rows in suspect_times.items() if len(rows)
    }
    empty_cells = [
        {"empty_cells": SuspectBars.from_times(times[is_empty], name)}
        for name, values in columns.items()
        if (is_empty := np.isnan(values)).any()
    ]
    return replace(candles, quality=merge_quality([candles.quality, quality, *empty_cells])), is_bar


def merge_quality(findings: Sequence[Mapping[str, SuspectBars]]) -> dict[str, SuspectBars]:
    """Return the total count and the earliest bar of each kind in `findings`."""
    merged: dict[str, SuspectBars] = {}
    for kind, bars in (item for quality in findings for item in quality.items()):
        earliest = min(merged.get(kind, bars), bars, key=lambda item: item.first)
        count = bars.count + (merged[kind].count if kind in merged else 0)
        merged[kind] = earliest.model_copy(update={"count": count})
    return merged


def _find_price_jumps(prices: Floats, opens: Floats | None) -> dict[str, Int64Array]:
    """Return the indices of the returns of `prices` that end in each kind of suspect bar."""
    returns = np.diff(np.log(prices))
    if len(returns) < 2:
        return {}
    sizes, is_unit_spike = np.abs(returns), np.zeros(len(returns), dtype=bool)
    scales = _compute_block_mad(sizes)
    if sizes.max() > (min_unit_size := np.log(8)):
        is_unit_spike = find_reversing_spikes(
            returns, _MAX_UNIT_SPIKE_LENGTH, 1, np.maximum(_SPIKE_THRESHOLD * scales, min_unit_size)
        )
    is_tick = find_reversing_spikes(returns, scales=scales) & ~is_unit_spike
    # A split is a lasting jump by a simple ratio, which happens between two bars.
    splits = np.flatnonzero(sizes > _SPLIT_RATIOS[0] - 0.05)
    is_split = np.abs(sizes[splits, None] - _SPLIT_RATIOS).min(axis=1) < 0.05
    is_split &= sizes[splits] > _SPIKE_THRESHOLD * scales[splits]
    for neighbours in (splits, splits - 1):
        is_split &= ~(is_tick[neighbours] | is_unit_spike[neighbours])
    if opens is not None:
        is_split &= ~(np.abs(opens[splits + 1] - prices[splits + 1]) > 0.2 * prices[splits + 1])
    return {
        "unit_spikes": np.flatnonzero(is_unit_spike),
        "bad_ticks": np.flatnonzero(is_tick),
        "unadjusted_splits": splits[is_split],
    }


def _compute_block_mad(sizes: Floats) -> Floats:
    """Approximate `compute_rolling_mad` of the absolute returns `sizes`, from disjoint blocks."""
    block_size = min(_MAD_WINDOW, len(sizes))
    padding = -len(sizes) % block_size
    blocks = np.sort(np.pad(sizes, (0, padding), "reflect").reshape(-1, block_size))
    middles = (block_size - 1 + (blocks == 0).sum(axis=1)) // 2
    medians = blocks[np.arange(len(blocks)), middles]
    return np.repeat(_NORMAL_MAD_FACTOR * medians, block_size)[: len(sizes)]


def resembles_returns(values: Floats) -> bool:
    """Return whether `values` are plainly returns: of both signs, and with no persistent level."""
    values = values[~np.isnan(values) & (values != 0)]
    is_positive = values > 0
    return len(values) > 10 and bool(np.mean(is_positive[1:] != is_positive[:-1]) > 0.25)

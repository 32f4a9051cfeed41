"""Divides the samples into training, validation and test splits."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from nahas_core.config.settings import Settings, SplitSettings, resolve_time
from nahas_core.contracts.arrays import BoolArray, Int64Array
from nahas_core.contracts.candles import Candles, Panel
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.data.dataset import Dataset
from nahas_core.data.intervals import detect_closures, find_gaps, infer_interval

GapRule: TypeAlias = Literal["outages", "consecutive"]
#: The start times (ms) of the validation and test splits, where they are set.
SplitTimes: TypeAlias = tuple[int | None, int | None]

#: The minimum number of samples in a split.
MIN_SAMPLES = 20


@dataclass(frozen=True)
class Splits:
    """The forecast origins of each split, as row indices of the dataset."""

    train: Int64Array
    validation: Int64Array
    test: Int64Array
    interval: str
    gap_rule: GapRule
    gaps: int
    across_gaps: int
    """Number of samples dropped because a gap lies between their origin and a target."""
    filled_targets: int
    """Number of samples dropped because the target is missing, or a covariate is stale."""
    calibration: Int64Array | None = None
    """Origins held out from the end of the training split, to fit an error model."""
    follows_parent: bool = False
    """Whether the splits cover only the bars that the parent run has not seen."""


def split_by_fraction(dataset: Dataset, settings: Settings, after: int | None = None) -> Splits:
    """Split `dataset` chronologically by the fractions or dates in `settings.split`.

    With `after`, a timestamp in milliseconds, use only samples whose targets are all later.
    """
    start_index = dataset.first_origin
    if after is not None:
        start_index = max(
            start_index, int(np.searchsorted(dataset.series.times, after, side="right")) - 1
        )
    sample_count = max(0, len(dataset.series.times) - dataset.task.horizon - start_index)
    split, embargo = settings.split, settings.embargo
    start_times = find_split_times(dataset.candles, settings, after)
    if start_times != (None, None):
        stop_index = start_index + sample_count
        indices = locate_splits(
            dataset.series.times, split, start_times, start_index, stop_index, embargo
        )
        splits = split_at_boundaries(dataset, (start_index, *indices, stop_index), embargo)
        return replace(splits, follows_parent=after is not None)

    def has_enough_samples(total: int) -> bool:
        train_size, validation_size = _compute_split_sizes(total, split)
        test_size = total * (1 - Fraction(str(split.train)) - Fraction(str(split.validation)))
        return min(train_size - embargo, validation_size - embargo, int(test_size)) >= MIN_SAMPLES

    if not has_enough_samples(sample_count):
        min_count = bisect_left(range(2**62), True, key=has_enough_samples)
        if after is not None:
            raise NahasError(
                f"Too few new rows: the parent has seen the data up to {format_timestamp(after)}, "
                f"which leaves {sample_count:,} samples, and {min_count:,} are needed. Use "
                "more data, or increase split.validation."
            )
        row_count = (
            len(dataset.series.times)
            + dataset.warm_up_rows
            - (start_index - dataset.task.window + 1)
        )
        min_rows = min_count + settings.window.overlap + dataset.warm_up_rows
        warm_up_note = (
            f", after {dataset.warm_up_rows:,} to warm up" if dataset.warm_up_rows else ""
        )
        raise NahasError(
            f"Too few rows: the data has {row_count:,}, and at least {min_rows:,} are needed "
            f"for a window of {dataset.task.window}, a horizon of {dataset.task.horizon} and an "
            f"embargo of {embargo}{warm_up_note}. Use more data or a smaller window.size."
            + dataset.late_start_hint
        )
    train_size, validation_size = _compute_split_sizes(sample_count, split)
    boundaries = (
        start_index,
        start_index + train_size,
        start_index + train_size + validation_size,
        start_index + sample_count,
    )
    return replace(
        split_at_boundaries(dataset, boundaries, embargo), follows_parent=after is not None
    )


def find_split_times(
    data: Candles | Panel, settings: Settings, after: int | None = None
) -> SplitTimes:
    """Return `split.validation_start` and `split.test_start` in milliseconds.

    Each is None if it is unset, or if it is inherited from a parent that has seen up to `after`.
    """
    candles = data if isinstance(data, Candles) else max(data.members.values(), key=len)
    zone = ZoneInfo(settings.data.options.get("timezone") or "UTC")
    # The parent's test split starts an embargo after the last bar that it has seen.
    seen_count = 0 if after is None else np.searchsorted(data.times, after, side="right")
    min_index = seen_count and seen_count + settings.embargo + 1

    def resolve_split_time(text: str | None) -> int | None:
        time = None if text is None else resolve_time(text, candles, zone)
        return None if time is None or np.searchsorted(data.times, time) < min_index else time

    split = settings.split
    return resolve_split_time(split.validation_start), resolve_split_time(split.test_start)


def locate_splits(
    times: Int64Array,
    split: SplitSettings,
    start_times: SplitTimes,
    start_index: int,
    stop_index: int,
    embargo: int = 0,
) -> tuple[int, int]:
    """Return the first validation and test origins among the rows `start_index:stop_index`.

    The first bar that a split forecasts is the first at or after its time in `start_times`. A
    split without a time keeps its proportion to the adjacent one.
    """
    validation_index, test_index = (
        None if time is None else int(np.searchsorted(times, time)) - 1 for time in start_times
    )
    if test_index is None:
        assert validation_index is not None
        fraction = split.validation / (1 - split.train)
        test_index = validation_index + int((stop_index - validation_index) * fraction)
    if validation_index is None:
        fraction = split.validation / (split.train + split.validation)
        validation_index = test_index - int((test_index - start_index) * fraction)
    sizes = np.diff([start_index, validation_index, test_index, stop_index]) - [embargo, embargo, 0]
    if sizes.min() < MIN_SAMPLES:
        raise NahasError(
            f"split.validation_start ({split.validation_start}) and split.test_start "
            f"({split.test_start}) leave {max(sizes.min(), 0)} "
            f"{('training', 'validation', 'test')[sizes.argmin()]} samples, and {MIN_SAMPLES} are "
            f"needed. The data runs from {format_timestamp(times[0])} to "
            f"{format_timestamp(times[-1])}."
        )
    return validation_index, test_index


def add_calibration_split(splits: Splits, fraction: float, embargo: int) -> Splits:
    """Hold out the last `fraction` of `splits.train`, after an embargo of `embargo` samples."""
    cut_index = len(splits.train) - max(MIN_SAMPLES, int(fraction * len(splits.train)))
    train = splits.train[splits.train < splits.train[max(cut_index, 0)] - embargo]
    if len(train) < MIN_SAMPLES:
        raise NahasError(
            f"Only {len(train)} training samples are left after the calibration split is "
            f"held out, and {MIN_SAMPLES} are needed. Use more data, or lower "
            "distribution.calibration."
        )
    return replace(splits, train=train, calibration=splits.train[cut_index:])


def _compute_split_sizes(sample_count: int, split: SplitSettings) -> tuple[int, int]:
    # In exact arithmetic: as floats, 0.7 × 90 is just under 63.
    train_size, validation_size = (
        sample_count * Fraction(str(fraction)) for fraction in (split.train, split.validation)
    )
    return int(train_size), int(validation_size)


def split_at_boundaries(
    dataset: Dataset,
    boundaries: tuple[int, int, int, int],
    embargo: int,
    may_end_early: bool = False,
) -> Splits:
    """Split `dataset`, dropping `embargo` samples between splits and any that cannot be scored.

    `boundaries` holds the first origin index of the training, validation and test splits, and the
    exclusive end of the test split. With `may_end_early`, a later split that has too few samples is
    empty, as are those after it.
    """
    start_index, validation_index, test_index, stop_index = boundaries
    task, times = dataset.task, dataset.series.times
    candidate_origins = {
        "training": np.arange(start_index, validation_index - embargo),
        "validation": np.arange(validation_index, test_index - embargo),
        "test": np.arange(test_index, stop_index),
    }
    # The interval and the gap rule are estimates, so only training rows may determine them.
    train_rows = slice(start_index - task.window + 1, validation_index - embargo + task.horizon)
    interval = infer_interval(times[train_rows])
    assert interval is not None
    is_gap = find_gaps(times, interval)
    gaps_are_outages = not detect_closures(times[train_rows], interval)
    crosses_gap, has_filled_target = _find_unusable_origins(dataset, is_gap & gaps_are_outages)

    valid_origins: list[Int64Array] = []
    for name, origins in candidate_origins.items():
        valid_origins.append(origins[~(crosses_gap | has_filled_target)[origins]])
        sample_count = len(valid_origins[-1])
        if may_end_early and name != "training" and min(map(len, valid_origins)) < MIN_SAMPLES:
            valid_origins[-1] = origins[:0]
        elif sample_count < MIN_SAMPLES:
            raise NahasError(
                f"Only {sample_count} {name} samples are left once those with gaps or empty "
                f"targets are dropped, and {MIN_SAMPLES} are needed. Use more or cleaner data."
                + dataset.empty_cell_hint
            )
    if np.ptp(dataset.series.target[train_rows]) == 0:
        raise NahasError(
            f"{task.target} is constant ({dataset.series.target[start_index]:g}) over the "
            "training rows, so there is nothing to learn. Check data.target, data.start and "
            "data.end."
        )
    all_origins = np.concatenate(list(candidate_origins.values()))
    return Splits(
        valid_origins[0],
        valid_origins[1],
        valid_origins[2],
        interval=interval,
        gap_rule="outages" if gaps_are_outages else "consecutive",
        gaps=int(is_gap[train_rows.start : stop_index + task.horizon - 1].sum()),
        across_gaps=int(crosses_gap[all_origins].sum()),
        filled_targets=int(has_filled_target[all_origins].sum()),
    )


def mark_learnable_samples(dataset: Dataset, interval: str, gap_rule: GapRule) -> Dataset:
    """Return `dataset` with `series.learnable` set: the samples valid for online updates."""
    crosses_gap, has_filled_target = _find_unusable_origins(
        dataset, find_gaps(dataset.series.times, interval) & (gap_rule == "outages")
    )
    learnable = np.zeros(len(dataset.observed), dtype=bool)
    learnable[dataset.task.horizon :] = ~(crosses_gap | has_filled_target)
    return replace(dataset, series=replace(dataset.series, learnable=learnable))


def _find_unusable_origins(dataset: Dataset, is_outage: BoolArray) -> tuple[BoolArray, BoolArray]:
    """Return masks of the origins that cross an outage, and of the rest with a missing value."""
    crosses_gap = _find_flags_within_horizon(is_outage, dataset.task.horizon)
    # A filled origin is included: its bar's high and low would leak the return since `last`.
    has_filled_target = _find_flags_within_horizon(~dataset.observed, dataset.task.horizon + 1)
    has_filled_target |= dataset.is_stale[: len(crosses_gap)]
    return crosses_gap, has_filled_target & ~crosses_gap


def _find_flags_within_horizon(flags: BoolArray, horizon: int) -> BoolArray:
    """Return, for each origin, whether any of the next `horizon` entries of `flags` is set."""
    total = np.concatenate([[0], np.cumsum(flags)])
    return np.asarray(total[horizon:] > total[:-horizon])

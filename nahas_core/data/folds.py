"""Walk-forward folds, defined by timestamps so that all configurations share their test bars."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from nahas_core.config.settings import Settings, SplitSettings
from nahas_core.contracts.arrays import Int64Array
from nahas_core.contracts.errors import NahasError
from nahas_core.data.dataset import Dataset
from nahas_core.data.splits import (
    MIN_SAMPLES,
    Splits,
    SplitTimes,
    locate_splits,
    split_at_boundaries,
)

# The rows beyond the window and the embargo that a symbol needs to be trained on.
_MIN_LISTED_ROWS = 5 * MIN_SAMPLES


class NotListedError(NahasError):
    """A symbol of a panel has too few bars in a fold's training split."""


@dataclass(frozen=True)
class Fold:
    """The boundaries of one fold, as timestamps in milliseconds. `number` starts at 1."""

    number: int
    first_row: int
    validation_origin: int
    test_origin: int
    last_origin: int

    def serialize(self) -> dict[str, int]:
        """Return the JSON form. Its keys are hashed into job ids, so they must never change."""
        return {
            "number": self.number,
            "first_row": self.first_row,
            "validation_origin": self.validation_origin,
            "test_origin": self.test_origin,
            "last_origin": self.last_origin,
        }

    @classmethod
    def deserialize(cls, values: Mapping[str, int]) -> Self:
        """Return the fold whose `serialize` produced `values`."""
        return cls(
            number=values["number"],
            first_row=values["first_row"],
            validation_origin=values["validation_origin"],
            test_origin=values["test_origin"],
            last_origin=values["last_origin"],
        )


def create_folds(
    times: Int64Array, split: SplitSettings, horizon: int, start_times: SplitTimes = (None, None)
) -> list[Fold]:
    """Return `split.folds` folds over `times` (ms) for forecasts of `horizon` bars.

    The test splits are adjacent and end with the data. Each follows its own validation split.
    `start_times`, from `find_split_times`, sets the first fold's splits in place of fractions.
    """
    origin_count = len(times) - horizon
    test_fraction = round(1 - split.train - split.validation, 9)
    test_size = split.test_size or int(test_fraction * origin_count) // split.folds
    first_test_index = origin_count - split.folds * test_size
    validation_size = int(first_test_index * split.validation / (split.train + split.validation))
    if start_times != (None, None):
        validation_index, first_test_index = locate_splits(
            times, split, start_times, 0, origin_count
        )
        validation_size = first_test_index - validation_index
        test_size = (origin_count - first_test_index) // split.folds
    if min(test_size, validation_size, first_test_index - validation_size) < MIN_SAMPLES:
        raise NahasError(
            f"{len(times):,} rows are too few for {split.folds} folds of {test_size:,} test "
            f"bars: each split needs {MIN_SAMPLES} samples. Change split.folds or "
            "split.test_size, or use more data."
        )
    folds = []
    for index in range(split.folds):
        test_index = first_test_index + index * test_size
        start_index = index * test_size if split.scheme == "rolling" else 0
        rows = start_index, test_index - validation_size, test_index, test_index + test_size - 1
        if index == split.folds - 1:
            rows = *rows[:3], origin_count - 1
        folds.append(Fold(index + 1, *(int(times[row]) for row in rows)))
    return folds


def check_listed(times: Int64Array, fold: Fold, settings: Settings) -> None:
    """Raise `NotListedError` if too few of `times` are in the training split of `fold`."""
    start_index, stop_index = np.searchsorted(times, (fold.first_row, fold.validation_origin))
    if stop_index - start_index < settings.window.size + settings.embargo + _MIN_LISTED_ROWS:
        raise NotListedError(f"Too few rows are in the training split of fold {fold.number}.")


def split_by_fold(
    dataset: Dataset, fold: Fold, embargo: int, may_end_early: bool = False
) -> Splits:
    """Split `dataset` at the boundaries of `fold`, with an embargo of `embargo` samples.

    With `may_end_early`, the series may be delisted: its later splits are then empty.
    """
    timestamps = fold.first_row, fold.validation_origin, fold.test_origin, fold.last_origin
    start_index, validation_index, test_index, last_index = np.searchsorted(
        dataset.series.times, timestamps
    ).tolist()
    if may_end_early:
        stop_index = len(dataset.series.times) - dataset.task.horizon
        last_index = int(np.searchsorted(dataset.series.times, fold.last_origin, side="right")) - 1
        last_index = min(last_index, stop_index - 1)
        validation_index, test_index = (
            min(validation_index, stop_index),
            min(test_index, stop_index),
        )
    train_index = max(dataset.first_origin, start_index + dataset.task.window - 1)
    for name, sample_count in (
        ("training", validation_index - train_index),
        ("validation", test_index - validation_index),
    ):
        if sample_count - embargo < MIN_SAMPLES and (name == "training" or not may_end_early):
            raise (NotListedError if may_end_early else NahasError)(
                f"Fold {fold.number} leaves {max(0, sample_count - embargo)} {name} samples "
                f"after an embargo of {embargo}, and {MIN_SAMPLES} are needed. Use more data, "
                "a smaller window.size, or fewer test bars."
            )
    return split_at_boundaries(
        dataset, (train_index, validation_index, test_index, last_index + 1), embargo, may_end_early
    )

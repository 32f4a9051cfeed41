"""Parameter grids, and the parameters that define separate comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, TypeAlias

from nahas_core.application import flatten_config

#: The value of each grid parameter, by dotted config key.
Point: TypeAlias = dict[str, Any]

_INPUT_KEYS = (
    "data.columns",
    "data.covariates",
    "data.indicators",
    "data.include_target_channel",
    "data.pool",
)
_SCORED_DATA_KEYS = (
    "window.horizon",
    "split.folds",
    "split.test_size",
    "split.test_start",
    "split.validation_start",
    "split.train",
    "split.validation",
)


def defines_comparison(key: str) -> bool:
    """Return whether `key` changes the scored data, which rules out selection across its values."""
    is_data = key.startswith("data.") and key not in _INPUT_KEYS
    return is_data or key in _SCORED_DATA_KEYS or key.startswith("costs.")


def iterate_grid(grid: Mapping[str, Sequence[Any]]) -> Iterator[Point]:
    """Yield the Cartesian product of `grid`. A value that is a table sets several keys."""
    for values in product(*grid.values()):
        yield flatten_config(dict(zip(grid, values, strict=True)))

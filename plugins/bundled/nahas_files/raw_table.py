"""The unparsed table that every format reader returns, and helpers for its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nahas_core.plugin import BoolArray, Int64Array, NahasError

#: A pyarrow array of text, numbers or timestamps.
Cells: TypeAlias = Any

_NULL_TOKENS = "nan null none na n/a #n/a #n/d #nv n/d nd n.a. nat - -- – — ? ."
_NULL_VARIANTS = {""} | {
    case(word) for word in _NULL_TOKENS.split() for case in (str.lower, str.upper, str.title)
}
EMPTY_CELLS = sorted(_NULL_VARIANTS | {"NaN", "NaT"})


class AmbiguousFormatError(NahasError):
    """The file has two valid interpretations, and a config key must select one."""


@dataclass(frozen=True)
class RawTable:
    """A file's header and unparsed columns. `name` labels error messages."""

    name: str
    header: list[str] | None
    columns: list[Cells]
    line_numbers: Int64Array
    """Each row's one-based position in the file."""
    location_unit: str = "row"
    point_is_decimal: bool = True
    """Whether `1.234` is a fraction when no other number shows the decimal mark."""
    notes: dict[str, str] = field(default_factory=dict)
    preamble: str = ""
    """The text before the data, which may name a time zone."""
    path: str = ""
    """The path of the file or archive, joined with `name`."""
    symbol: str | None = None
    """The symbol that the file's metadata or a preceding split gives."""

    @property
    def labels(self) -> list[str]:
        """The headers, or the positions of columns that have none."""
        header = self.header or [""] * len(self.columns)
        return [label or str(index + 1) for index, label in enumerate(header)]

    def format_location(self, row: int | np.integer) -> str:
        """Return the file name and line number of `row`, for error messages."""
        return f"{self.name}, {self.location_unit} {self.line_numbers[row]}"

    def filter_rows(self, row_mask: BoolArray) -> Self:
        """Return a table of the rows where `row_mask` is true."""
        return self.take_rows(np.flatnonzero(row_mask))

    def take_rows(self, rows: Int64Array) -> Self:
        """Return a table of the rows at the indices `rows`."""
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, line_numbers=self.line_numbers[rows])


def is_text(cells: Cells) -> bool:
    """Return whether `cells` has the string type."""
    return bool(pa.types.is_string(cells.type))


def clean_cells(cells: Cells) -> Cells:
    """Strip padding and spreadsheet quoting from `cells`, and replace null tokens with null."""
    if not is_text(cells):
        return cells
    text = pc.utf8_trim(cells, " \t\u00a0\u202f\u200b\u200e\ufeff\"'=")
    return pc.if_else(pc.is_in(text, pa.array(EMPTY_CELLS)), None, text)


def sample_cells(cells: Cells, sample_size: int = 60) -> list[Any]:
    """Return up to `sample_size` non-empty values, evenly spaced along `cells`."""
    non_null = cells.drop_null()
    indices = np.unique(
        np.linspace(0, len(non_null) - 1, min(sample_size, len(non_null)), dtype=np.int64)
    )
    return list(clean_cells(non_null.take(indices)).drop_null().to_pylist())


def to_bool_array(cells: Cells) -> BoolArray:
    """Convert Arrow booleans to a NumPy array, with null as false."""
    return np.asarray(cells.fill_null(False).to_numpy(zero_copy_only=False))


def format_cell(value: object) -> str:
    """Format `value` as text that parses identically under either decimal mark."""
    if isinstance(value, float) and np.isfinite(value):
        return str(int(value)) if value.is_integer() else f"{value:.17e}"
    if isinstance(value, date | time):
        return value.isoformat()
    return "" if value is None else str(value)


def build_text_cells(values: Sequence[object]) -> Cells:
    """Return `values` as an Arrow string array."""
    return pa.array([format_cell(value) for value in values], pa.string())

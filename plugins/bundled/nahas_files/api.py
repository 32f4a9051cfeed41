"""The interface for other plugins: open any supported file, and parse columns of your choice.

Every other module of `nahas_files` is internal to the file source.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from nahas_core.plugin import Floats, Int64Array, NahasError
from nahas_files import column_mapping, numbers
from nahas_files.aliases import match_header, normalize_text
from nahas_files.options import FileOptions
from nahas_files.raw_table import RawTable, clean_cells, sample_cells
from nahas_files.reading import read_raw_tables
from nahas_files.rows import find_timestamped_rows
from nahas_files.symbols import find_symbol_column, select_symbol_rows, split_by_symbol
from nahas_files.timestamps import ParsedTimes, parse_times
from nahas_files.timezones import convert_to_utc

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["FileOptions", "TableReader", "normalize_text", "open_tables"]


def open_tables(options: FileOptions, frame: "pd.DataFrame | None" = None) -> "list[TableReader]":
    """Return a reader for `frame`, or if it is None, for each file that `options.path` matches."""
    if frame is None:
        return [TableReader(table, options) for table in read_raw_tables(options)]
    from nahas_files.typed_formats import convert_frame

    return [TableReader(convert_frame("The DataFrame", frame), options)]


@dataclass(frozen=True)
class TableReader:
    """Parses one table's columns as `options` specify. `index` is a zero-based column index."""

    _table: RawTable
    options: FileOptions

    @property
    def name(self) -> str:
        """The file name, for error messages."""
        return self._table.name

    @property
    def header(self) -> list[str]:
        """The header cells; empty if the table has no header."""
        return self._table.header or []

    @property
    def labels(self) -> list[str]:
        """Each column's header, or its one-based position if it has none."""
        return self._table.labels

    @property
    def row_count(self) -> int:
        return len(self._table.line_numbers)

    def find_column(self, name: str, key: str) -> int:
        """Return the index of the header or one-based position `name`. Errors cite `key`."""
        return column_mapping.find_column(self._table, name, key)

    def find_role_columns(self, role: str) -> list[int]:
        """Return the indices of the headers that name `role`, such as "close", best first."""
        return [index for _, index in column_mapping.find_role_columns(self._table, role)]

    def has_candle_role(self, index: int) -> bool:
        """Return whether the header names a time, a symbol or an OHLCV column."""
        return match_header(self.labels[index]) is not None

    def is_numeric(self, index: int) -> bool:
        """Return whether the column mostly holds numbers."""
        return numbers.is_numeric(self._table.columns[index])

    def split_by_symbol(self) -> dict[str, Self]:
        """Return a reader for each symbol; none if the table has no symbol column."""
        if (index := find_symbol_column(self._table)) is None:
            return {}
        has_symbol = np.asarray(self._table.columns[index].is_valid())
        tables = split_by_symbol(self._table, index, has_symbol)
        return {symbol: replace(self, _table=table) for symbol, table in tables}

    def select_data_rows(self, time_index: int, value_indices: Sequence[int]) -> Self:
        """Return a reader of the rows of `options.symbol` that have a time in `time_index`.

        Raise if a row has a number in `value_indices` and no valid time. The new reader applies
        the date order of the time column to every column.
        """
        times = self._parse_times(time_index)
        has_time = find_timestamped_rows(self._table, times, time_index, None, list(value_indices))
        row_mask, _ = select_symbol_rows(
            self._table, has_time, self.options.symbol, find_symbol_column(self._table)
        )
        options = self.options.model_copy(update={"date_order": times.date_order})
        return replace(self, _table=self._table.filter_rows(row_mask), options=options)

    def read_times(self, index: int) -> Int64Array:
        """Return the column as UTC epoch milliseconds. Raise on a cell that is not a time."""
        times = self._parse_times(index)
        if (is_invalid := np.isnan(times.milliseconds)).any():
            location = self._table.format_location(is_invalid.argmax())
            raise NahasError(f"{location}: {self.labels[index]} is not a date or time. Correct it.")
        return convert_to_utc(self._table, times, self.options.timezone)

    def read_numbers(self, index: int) -> Floats:
        """Return the column as float64, with NaN for empty cells. Raise on an infinite value."""
        decimal = self.options.decimal or numbers.infer_decimal_mark(self._table, index) or "."
        values = numbers.parse_numbers(self._table, index, decimal)
        if (is_infinite := np.isinf(values)).any():
            location = self._table.format_location(is_infinite.argmax())
            raise NahasError(f"{location}: {self.labels[index]} is infinite. Correct or empty it.")
        return values

    def read_first_text(self, index: int) -> str | None:
        """Return the column's first non-null cell as text, or None if that is absent or blank."""
        cells = sample_cells(self._table.columns[index], 1)
        return str(cells[0]) if cells else None

    def _parse_times(self, index: int) -> ParsedTimes:
        cells = clean_cells(self._table.columns[index])
        return parse_times(self._table, cells, None, self.options.date_order)

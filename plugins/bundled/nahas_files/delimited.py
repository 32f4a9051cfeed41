"""Read delimited text: CSV, TSV and similar formats."""

import csv
import io
import re
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from nahas_core.plugin import NahasError
from nahas_files.archives import check_size
from nahas_files.layout import HEAD_ROWS, Layout, find_layout, is_data_row
from nahas_files.numbers import is_number
from nahas_files.raw_table import EMPTY_CELLS, RawTable

_SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space"}
_HEAD_BYTES = 1 << 20


def decode_text(content: bytes) -> str:
    """Decode `content` by its byte-order mark, else as UTF-8, else as Windows-1252."""
    return UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""


def read_delimited(name: str, text: str) -> RawTable:
    """Split `text`, the content of file `name`, into string columns. Detect its dialect."""
    lines = list(islice(io.StringIO(text[:_HEAD_BYTES], newline=""), HEAD_ROWS))
    separator, layout, preamble_line_count = _detect_dialect(name, lines)
    preamble = "".join(lines[:preamble_line_count])
    if separator == " ":
        preamble, text = "", text.removeprefix(preamble)
        text = re.sub(r" +", " ", re.sub(r"(?m)^ +|(?<! ) +(?=\r?$)", "", text))
    elif separator + ' "' in "".join(lines):
        preamble, text = "", text.removeprefix(preamble).replace(separator + ' "', separator + '"')
    header = layout.header and (layout.header + [""] * layout.width)[: layout.width]
    if layout.header and any(layout.header[layout.width :]):
        raise NahasError(
            f"{name}: the header has {len(layout.header)} cells and the rows have {layout.width}. "
            "Give both the same cell count."
        )
    body = pa.py_buffer(text.encode()).slice(len(preamble.encode()))
    arrow_table, line_numbers = _parse_csv(
        name, body, separator, layout.width, preamble_line_count, '"' in text
    )
    columns = [column.combine_chunks() for column in arrow_table.columns]
    if layout.header and any(
        column.null_count < len(column) for column in columns[len(layout.header) :]
    ):
        raise NahasError(
            f"{name}: the header has {len(layout.header)} cells and the rows have {layout.width}. "
            "Name every column, and quote numbers that contain the separator."
        )
    notes = {"Separator": _SEPARATORS[separator]}
    return RawTable(
        name,
        header,
        columns,
        line_numbers,
        "line",
        separator in ", ",
        notes,
        "".join(lines[:preamble_line_count]),
    )


def _detect_dialect(name: str, lines: list[str]) -> tuple[str, Layout, int]:
    """Return the separator, the layout, and the number of lines before the data."""
    candidates = []
    for separator in _SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        trimmed = (line.strip(" \r\n") + "\n" for line in lines)
        reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True)
        try:
            records = [(row, reader.line_num) for row in reader]
        except csv.Error:
            continue
        rows = [row for row, _ in records]
        if layout := find_layout(rows):
            preamble_line_count = records[layout.start_index - 1][1] if layout.start_index else 0
            candidates.append((sum(map(is_data_row, rows)), separator, layout, preamble_line_count))
            if candidates[-1][0] > len(rows) / 2:
                break
    if not candidates:
        raise NahasError(
            f"{name} has no row with a date and a number in its first {HEAD_ROWS} lines. "
            "A price file needs a time column and at least a close."
        )
    return max(candidates, key=lambda candidate: candidate[0])[1:]


def _parse_csv(
    name: str,
    content: Any,
    separator: str,
    column_count: int,
    preamble_line_count: int,
    has_quotes: bool,
) -> tuple[Any, Any]:
    """Return an Arrow table of strings, and each row's one-based line number."""
    skipped_lines: list[int] = []
    error_messages: list[str] = []

    def handle_invalid_row(row: Any) -> str:
        cells = next(csv.reader([row.text[:10_000].partition("\n")[0]], delimiter=separator), [])
        if not (is_data_row(cells) or sum(map(is_number, cells)) > 2 or "\n" in row.text.strip()):
            skipped_lines.append(row.number)  # a footer, a comment or a blank
            return "skip"
        error_messages.append(
            f"{name}, line {preamble_line_count + row.number} has {row.actual_columns} cells; "
            f"the other rows have {column_count}. Complete or remove it, and check its quotes."
        )
        return "error"

    column_names = list(map(str, range(column_count)))
    try:
        arrow_table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            # Arrow passes line numbers to the handler only in single-threaded mode.
            pyarrow.csv.ReadOptions(
                column_names=column_names, use_threads=False, block_size=1 << 24
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=handle_invalid_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(column_names, pa.string()),
                null_values=EMPTY_CELLS,
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid as error:
        fallback = f"{name} is not a valid table ({error!s:.100}). Check its quotes."
        raise NahasError(error_messages[0] if error_messages else fallback) from None
    check_size(name, 0, len(arrow_table))
    line_numbers = np.delete(
        np.arange(len(arrow_table) + len(skipped_lines)), np.array(skipped_lines, dtype=int) - 1
    )
    return arrow_table, line_numbers + preamble_line_count + 1

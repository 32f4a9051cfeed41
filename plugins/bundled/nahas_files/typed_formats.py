"""Read formats with typed cells: DataFrames, Parquet, Feather, JSON and workbooks."""

import io
import json
import re
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nahas_core.plugin import NahasError, suggest_name
from nahas_files.archives import check_size
from nahas_files.layout import HEAD_ROWS, find_layout, get_header_roles
from nahas_files.raw_table import Cells, RawTable, build_text_cells, format_cell


def convert_frame(name: str, frame: pd.DataFrame) -> RawTable:
    """Convert `frame` to a table named `name`, with its index levels as leading columns."""
    check_size(name, 0, len(frame))
    levels = [frame.columns.get_level_values(i) for i in range(frame.columns.nlevels)]
    labels = max(
        ([str(label) for label in level] for level in levels),
        key=lambda row: len(get_header_roles(row)),
    )
    columns = [_convert_series(frame.iloc[:, index]) for index in range(frame.shape[1])]
    is_unnamed = labels == [*map(str, range(len(labels)))]
    if not isinstance(frame.index, pd.RangeIndex):
        index = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
        # Drop an unnamed integer index: it holds row numbers, not times.
        index = [
            level
            for level in index
            if level.name or level.dtype.kind not in "iu" or level.max() > 1e8
        ]
        labels = [str(level.name or "") for level in index] + labels
        columns = [_convert_series(level.to_series()) for level in index] + columns
    return RawTable(name, None if is_unnamed else labels, columns, np.arange(1, len(frame) + 1))


def _convert_series(column: "pd.Series[Any]") -> Cells:
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    try:
        cells = pa.chunked_array(pa.array(column, from_pandas=True)).combine_chunks()
    except (pa.ArrowException, OverflowError, TypeError):  # cells of several types
        return build_text_cells(column.astype(object).where(column.notna(), None).tolist())
    cell_type, types = cells.type, pa.types
    if types.is_integer(cell_type) or types.is_floating(cell_type) or types.is_timestamp(cell_type):
        return cells
    if types.is_string(cell_type) or types.is_large_string(cell_type):
        return cells.cast(pa.string())
    if types.is_decimal(cell_type):
        return cells.cast(pa.string()).cast(pa.float64())
    return build_text_cells(cells.to_pylist())


def read_columnar(name: str, content: bytes) -> RawTable:
    """Read `content` as Parquet or Feather. `name` labels errors."""
    import pyarrow.dataset as ds

    file_format = ds.ParquetFileFormat() if content.startswith(b"PAR1") else ds.IpcFileFormat()
    try:
        fragment = file_format.make_fragment(pa.py_buffer(content))
        row_count = fragment.count_rows()
        check_size(name, 8 * row_count * len(fragment.physical_schema), row_count)
        frame = fragment.to_table().to_pandas()
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise NahasError(f"{name} is corrupt ({error!s:.100}). Export it again.") from None
    return convert_frame(name, frame)


def read_json(name: str, text: str) -> RawTable:
    """Read `text` as JSON or JSON Lines that holds one table. `name` labels errors."""
    try:
        try:
            value = json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            value = [json.loads(line) for line in text.splitlines() if line.strip()]
        if isinstance(value, dict) and isinstance(value.get("chart"), dict):
            return _convert_yahoo_chart(name, value["chart"])
        tables = _find_json_tables(value, "")
    except (
        LookupError,
        AttributeError,
        ValueError,
        TypeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise NahasError(
            f"{name} is not a table in JSON ({error!s:.100}). Export it again."
        ) from None
    if "prices" in tables:
        return convert_frame(name, tables["prices"])
    if len(tables) != 1:
        description = f"several tables ({', '.join(tables):.80})" if tables else "no table"
        raise NahasError(f"{name} holds {description}. Save one list of candles in it.")
    zone = re.search(r'(?i)time.?zone"\s*:\s*"[^"]*', text[:5000])
    return replace(convert_frame(name, tables.popitem()[1]), preamble=zone[0] if zone else "")


def _convert_yahoo_chart(name: str, chart: dict[str, Any]) -> RawTable:
    """Convert a response of Yahoo's chart API, whose times and prices are in separate objects."""
    if not chart.get("result") or "timestamp" not in chart["result"][0]:
        raise NahasError(f"{name} holds no bars ({chart.get('error')!s:.150}). Download it again.")
    result = chart["result"][0]
    meta, indicators = result.get("meta", {}), result["indicators"]
    epochs = np.array(result["timestamp"], dtype=np.float64)
    milliseconds = np.where(np.abs(epochs) < 1e11, 1000 * epochs, epochs)
    times = pd.to_datetime(
        np.where(np.abs(milliseconds) < 7e12, milliseconds, np.nan), unit="ms", utc=True
    )
    columns = {
        "timestamp": times.tz_convert(meta.get("exchangeTimezoneName", "UTC")),
        **indicators["quote"][0],
        **indicators.get("adjclose", [{}])[0],
    }
    return replace(convert_frame(name, pd.DataFrame(columns)), symbol=meta.get("symbol"))


def _find_json_tables(value: Any, key: str) -> dict[str, pd.DataFrame]:
    """Return the tables in the JSON `value`, by the key that holds each."""
    if isinstance(value, list):
        rows = [row for row in value if row]
        if rows and all(isinstance(row, dict) for row in rows):
            wrapped = _find_json_tables(rows[0], key) if len(rows) == 1 else {}
            return wrapped or {key: pd.DataFrame(rows)}
        if rows and all(isinstance(row, list) for row in rows):
            header = [*map(format_cell, rows[0])]
            has_header = len(get_header_roles(header)) > 1
            return {
                key: pd.DataFrame(rows[1:], columns=header) if has_header else pd.DataFrame(rows)
            }
    if not isinstance(value, dict) or not value:
        return {}
    if {"columns", "data"} <= value.keys():
        return {key: pd.DataFrame(value["data"], value.get("index"), [*map(str, value["columns"])])}
    columns = {
        child_key: child
        for child_key, child in value.items()
        if isinstance(child, list | dict) and len(child) > 1
    }
    if "close" in get_header_roles(list(columns)):
        return {key: pd.DataFrame(columns)}
    if len(columns) == len(value) and all(
        "close" in _get_record_roles(row) for row in columns.values()
    ):
        return {key: pd.DataFrame.from_dict(value, orient="index")}
    children = ((child_key, child) for child_key, child in value.items() if child_key != "schema")
    return {
        f"{child_key}{suffix}": frame
        for child_key, child in children
        for suffix, frame in _find_json_tables(child, "").items()
    }


def _get_record_roles(row: object) -> set[str]:
    is_flat = isinstance(row, dict) and not any(
        isinstance(value, list | dict) for value in row.values()
    )
    return get_header_roles(list(row)) if isinstance(row, dict) and is_flat else set()


def read_workbook(name: str, content: bytes, sheet_name: str | None) -> RawTable:
    """Read worksheet `sheet_name` of `content`; if it is None, the only one with prices."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet_name is not None and sheet_name not in workbook.sheet_names:
            hint = suggest_name(sheet_name, workbook.sheet_names)
            raise NahasError(f"{name} has no sheet {sheet_name!r}. {hint}")
        grids = {
            title: workbook.get_sheet_by_name(title, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for title in (workbook.sheet_names if sheet_name is None else [sheet_name])
        }
    except CalamineError as error:
        raise NahasError(f"{name} is not a readable workbook ({error}). Save it again.") from None
    leading_rows = {
        title: [[*map(format_cell, row)] for row in grid[:HEAD_ROWS]]
        for title, grid in grids.items()
    }
    layouts = {
        title: layout for title, rows in leading_rows.items() if (layout := find_layout(rows))
    }
    # A sheet of notes may hold a date and a number, but names no close.
    price_layouts = {
        title: layout
        for title, layout in layouts.items()
        if "close" in get_header_roles(layout.header or [])
    }
    layouts = price_layouts or layouts
    if not layouts:
        raise NahasError(f"{name} has no sheet with a column of dates and one of prices.")
    if len(layouts) > 1:
        raise NahasError(f"{name} has prices on {', '.join(layouts)}. Choose with data.sheet.")
    title, layout = layouts.popitem()
    rows = grids[title][layout.start_index :]
    columns = [build_text_cells(column) for column in zip_longest(*rows)]
    preamble = " ".join(cell for row in leading_rows[title][: layout.start_index] for cell in row)
    line_numbers = np.arange(len(rows)) + layout.start_index + 1
    return RawTable(
        name, layout.header, columns, line_numbers, "row", False, {"Sheet": title}, preamble
    )

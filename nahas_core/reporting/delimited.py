"""Tables as CSV and as JSON records."""

import csv
import io
from collections.abc import Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_BLOCK_ROW_COUNT = 100_000


def escape_formula(text: str) -> str:
    """Escape `text` so that a spreadsheet does not evaluate it as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def _format_field(text: str) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerow([escape_formula(text), ""])
    return buffer.getvalue().removesuffix(",\r\n")


def _convert_to_arrow(frame: pd.DataFrame) -> Any:
    """Convert `frame` to an Arrow table, with null for NaN and ISO 8601 strings for timestamps."""
    # A grid parameter can mix numbers and strings, which one Arrow column cannot.
    dtypes = {name: pd.api.types.infer_dtype(column) for name, column in frame.items()}
    frame = frame.astype({name: "string" for name, dtype in dtypes.items() if "mixed" in dtype})
    table = pa.Table.from_pandas(frame, preserve_index=False)
    for index, column in enumerate(table.columns):
        if pa.types.is_timestamp(column.type):
            has_fractions = pc.any(pc.not_equal(pc.millisecond(column), 0)).as_py()
            text = column.cast(pa.timestamp("ms" if has_fractions else "s")).cast(pa.string())
            text = pc.binary_join_element_wise(pc.replace_substring(text, " ", "T"), "Z", "")
            table = table.set_column(index, table.column_names[index], text)
    return table


def iterate_csv_blocks(frame: pd.DataFrame) -> Iterator[str]:
    """Yield `frame` as CSV text in blocks of rows, with numbers at full precision."""
    yield ",".join(_format_field(str(name)) for name in frame.columns) + "\n"
    text_columns = frame.select_dtypes(exclude=["number", "bool", "datetimetz"])
    quoted = {
        str(name): column.map(
            {value: _format_field(str(value)) for value in column.dropna().unique()}
        )
        for name, column in text_columns.items()
    }
    for block in _convert_to_arrow(frame.assign(**quoted)).to_batches(_BLOCK_ROW_COUNT):
        cells = [column.cast(pa.string()).fill_null("") for column in block.columns]
        yield "\n".join(pc.binary_join_element_wise(*cells, ",").to_pylist()) + "\n"


def convert_to_records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of `frame` as JSON-serializable dictionaries."""
    return list(_convert_to_arrow(frame).to_pylist())

"""Parse localized numbers: either decimal mark, digit grouping, currencies and suffixes."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nahas_core.plugin import Floats, NahasError
from nahas_files.options import DecimalMark
from nahas_files.raw_table import (
    AmbiguousFormatError,
    Cells,
    RawTable,
    clean_cells,
    is_text,
    sample_cells,
    to_bool_array,
)

# Rewrites that leave only a sign, digits, marks and an exponent. Valid in both re and RE2.
_REWRITES = (
    ("(?i)[ \u00a0\u202f\u2009'’€£¥₿₹₽]|[a-z]{0,2}\\$|usd[tc]?|eur|brl|gbp|chf|btc", ""),
    ("−", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^([\d.,]+)-$", r"-\1"),
    (r"(?i)(\d)(k|mil|tsd\.?)$", r"\1e3"),
    (r"(?i)(\d)(m|mi|mio\.?)$", r"\1e6"),
    (r"(?i)(\d)(b|bi|bn|mld|md|mrd\.?)$", r"\1e9"),
    (r"(\d)T$", r"\1e12"),
    (r"(\d)%$", r"\1e-2"),
)
_EXPONENT = r"([eE][-+]?\d+)?$"
_SCIENTIFIC = r"^-?\d\.\d+[eE][-+]\d\d+$"
_NUMBER_PATTERNS: dict[DecimalMark, str] = {
    ".": rf"^[-+]?((\d+|[1-9]\d{{0,2}}(,\d\d)*(,\d{{3}})+)(\.\d*)?|\.\d+){_EXPONENT}",
    ",": rf"^[-+]?((\d+|[1-9]\d{{0,2}}(\.\d{{3}})+)(,\d*)?|,\d+){_EXPONENT}|{_SCIENTIFIC}",
}


def _normalize_number(text: str) -> str:
    if not text.strip("0123456789.,"):
        return text
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return text


def get_valid_decimal_marks(text: str) -> set[DecimalMark]:
    """Return the decimal marks under which `text` is a valid number."""
    if len(text) > 64:
        return set()
    normalized = _normalize_number(text.strip("\"'=\t "))
    return {
        mark
        for mark, pattern in _NUMBER_PATTERNS.items()
        if re.match(pattern, normalized, re.ASCII)
    }


def is_number(text: str) -> bool:
    """Return whether `text` is a number under either decimal mark."""
    return bool(get_valid_decimal_marks(text))


def is_numeric(cells: Cells) -> bool:
    """Return whether more than half of a sample of `cells` are numbers."""
    if not is_text(cells):
        return not pa.types.is_timestamp(cells.type) and cells.null_count < len(cells)
    texts = sample_cells(cells)
    return sum(map(is_number, texts)) > len(texts) / 2


def _get_unambiguous_marks(texts: Iterable[str]) -> list[DecimalMark]:
    """Return the decimal mark of each text that is valid under exactly one mark."""
    return [marks.pop() for marks in map(get_valid_decimal_marks, texts) if len(marks) == 1]


def _normalize_number_cells(cells: Cells) -> Cells:
    text = clean_cells(cells)
    for pattern, replacement in _REWRITES:
        if pc.any(pc.match_substring_regex(text, pattern)).as_py():
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def infer_decimal_mark(table: RawTable, index: int) -> DecimalMark | None:
    """Infer the decimal mark of column `index` from its cells, else from the other columns.

    Return None if the mark does not affect the values. Raise `AmbiguousFormatError` if it does and
    cannot be inferred.
    """
    cells = table.columns[index]
    if not is_text(cells):
        return None
    if marks := _get_unambiguous_marks(sample_cells(cells)):
        return max(_NUMBER_PATTERNS, key=marks.count)
    text = _normalize_number_cells(cells)
    is_valid_with_point, is_valid_with_comma = (
        to_bool_array(pc.match_substring_regex(text, pattern))
        for pattern in _NUMBER_PATTERNS.values()
    )
    if (is_valid_with_point != is_valid_with_comma).any():
        return "." if is_valid_with_point.sum() >= is_valid_with_comma.sum() else ","
    is_ambiguous = (
        to_bool_array(pc.match_substring_regex(text, r"[.,]\d{3}([eE]|$)")) & is_valid_with_point
    )
    if not is_ambiguous.any():
        return None
    table_marks = {
        mark
        for column in table.columns
        if is_text(column)
        for mark in _get_unambiguous_marks(sample_cells(column))
    }
    if len(table_marks) == 1:
        return table_marks.pop()
    example = cells[is_ambiguous.argmax()].as_py().strip()
    if not table_marks and table.point_is_decimal and "." in example:
        return "."
    location = table.format_location(is_ambiguous.argmax())
    raise AmbiguousFormatError(
        f"{location}: {example} in {table.labels[index]} could have a decimal mark or a thousands "
        'separator, and no other number shows which. Set data.decimal to "." or ",".'
    )


def parse_numbers(table: RawTable, index: int, decimal: DecimalMark) -> Floats:
    """Return column `index` as correctly rounded float64, with NaN for empty cells.

    `decimal` is the decimal mark.
    """
    cells = table.columns[index]
    if pa.types.is_timestamp(cells.type):
        raise NahasError(f"{table.name}: {table.labels[index]} holds times, not numbers.")
    if not is_text(cells):
        return _cast_to_float64(cells)
    # Fast paths come first; a slower path runs only if the previous one does not apply.
    if all(re.fullmatch(rf"[-\d{decimal}eE+]+", cell) for cell in sample_cells(cells, 8)):
        try:
            return _cast_to_float64(cells if decimal == "." else _swap_decimal_marks(cells))
        except pa.ArrowInvalid:
            pass
    text = cells
    if not pc.all(pc.match_substring_regex(text, _NUMBER_PATTERNS[decimal])).as_py():
        text = _normalize_number_cells(cells)
        is_invalid = to_bool_array(
            pc.invert(pc.match_substring_regex(text, _NUMBER_PATTERNS[decimal]))
        )
        if is_invalid.any():
            row = is_invalid.argmax()
            raise NahasError(
                f"{table.format_location(row)}: {cells[row].as_py()!r:.40} in "
                f'{table.labels[index]} is not a number with "{decimal}" as its decimal mark. '
                "Correct or empty the cell."
            )
    if decimal == ",":
        text = pc.if_else(
            pc.match_substring_regex(text, _SCIENTIFIC), text, _swap_decimal_marks(text)
        )
    return _cast_to_float64(pc.replace_substring(text, ",", ""))


def _swap_decimal_marks(cells: Cells) -> Cells:
    """Swap points and commas in one pass over the column's data buffer."""
    nulls, offsets, data = cells.buffers()
    swapped = pa.py_buffer(data.to_pybytes().translate(bytes.maketrans(b".,", b",.")))
    return pa.Array.from_buffers(
        cells.type, len(cells), [nulls, offsets, swapped], offset=cells.offset
    )


def _cast_to_float64(cells: Cells) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))

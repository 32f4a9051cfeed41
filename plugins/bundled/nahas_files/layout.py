"""Locate the header and the first data row below titles and blank lines."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from nahas_files.aliases import match_header
from nahas_files.numbers import is_number
from nahas_files.timestamps import is_date, is_numeric_time

#: Number of leading rows searched for the start of the data.
HEAD_ROWS = 60


@dataclass(frozen=True)
class Layout:
    """A table's header, the index of the row after it, and its column count."""

    header: list[str] | None
    start_index: int
    width: int


def is_data_row(row: Sequence[str]) -> bool:
    """Return whether `row` has a timestamp and a number in another cell."""
    for index, cell in enumerate(row[:12]):
        if is_date(cell) or is_numeric_time(cell, minimum=1e4 if index == 0 else 1e8):
            return any(
                is_number(other_cell)
                for other_index, other_cell in enumerate(row)
                if other_index != index
            )
    return False


def get_header_roles(row: Sequence[str]) -> set[str]:
    """Return the column roles that the cells of `row` name."""
    return {match[0] for cell in row if len(cell) < 64 and (match := match_header(cell))}


def _count_role_headers(row: Sequence[str]) -> int:
    """Return the number of cells in `row` that name a column role."""
    return sum(len(cell) < 64 and match_header(cell) is not None for cell in row)


def find_layout(rows: Sequence[Sequence[str]]) -> Layout | None:
    """Return the layout of a file's leading `rows`, or None if none is a data row."""
    data_indices = [index for index, row in enumerate(rows) if is_data_row(row)]
    if not data_indices:
        return None
    width = Counter(len(rows[index]) for index in data_indices).most_common(1)[0][0]

    def count_nonempty(index: int) -> int:
        return sum(bool(cell.strip()) for cell in rows[index])

    def count_numbers(index: int) -> int:
        return sum(map(is_number, rows[index]))

    # A title can hold a date and a number too, but fills fewer cells than the data does.
    modal_cell_count = Counter(map(count_nonempty, data_indices)).most_common(1)[0][0]
    data_index = next(index for index in data_indices if count_nonempty(index) >= modal_cell_count)
    text_indices = [
        i
        for i in range(data_index)
        if count_nonempty(i) and count_numbers(i) < count_nonempty(i) / 2
    ]
    # A header names several roles, or at least is about as wide as the data.
    header_candidates = [
        i
        for i in text_indices
        if _count_role_headers(rows[i]) > 1 or count_nonempty(i) >= max(2, modal_cell_count - 1)
    ]
    header_index = max(
        header_candidates,
        key=lambda i: (_count_role_headers(rows[i]), count_nonempty(i), i),
        default=None,
    )
    if header_index is not None:
        return Layout(
            [" ".join(cell.split()) for cell in rows[header_index]], header_index + 1, width
        )
    # A malformed first row must be reported, not skipped as a title.
    complete_indices = (
        i
        for i in range(data_index)
        if len(rows[i]) == width and count_numbers(i) >= modal_cell_count / 2
    )
    start_index = next(complete_indices, data_index)
    # pandas writes 0, 1, 2... above a table that has no names.
    is_range_header = [cell for cell in rows[start_index] if cell] == [
        *map(str, range(count_nonempty(start_index)))
    ]
    return Layout(None, start_index + is_range_header, width)

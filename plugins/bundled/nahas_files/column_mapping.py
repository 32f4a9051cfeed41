"""Map a table's columns to roles: time, open, high, low, close and volume."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from nahas_core.plugin import OHLCV, ORDER_FLOW_COLUMNS, NahasError, suggest_name
from nahas_files.aliases import match_header, match_optional_header, normalize_text
from nahas_files.numbers import is_numeric
from nahas_files.options import FileOptions
from nahas_files.raw_table import Cells, RawTable, is_text, sample_cells
from nahas_files.timestamps import is_clock, is_date, is_numeric_time

_ROLES_BY_COLUMN_COUNT = {1: ("close",), 2: ("close", "volume"), 4: OHLCV[:4]}


@dataclass(frozen=True)
class ColumnMapping:
    """The column indices of the time, the time of day and each value."""

    time_index: int
    clock_index: int | None
    value_indices: dict[str, list[int]]
    """Each column's candidates, best first. Only volume has several."""
    positional_indices: list[int]
    """The numeric columns of a file whose roles come from their order; else empty."""
    optional_indices: dict[str, int]
    """The order-flow columns and the adjusted close, which are omitted if they are malformed."""
    symbol_index: int | None
    """The column that `data.names.symbol` names."""


def find_role_columns(table: RawTable, role: str) -> list[tuple[int, int]]:
    """Return the rank and index of each column whose header names `role`, best first."""
    matches = ((match_header(label), index) for index, label in enumerate(table.header or ()))
    return sorted((match[1], index) for match, index in matches if match and match[0] == role)


def find_column(table: RawTable, name: str, key: str) -> int:
    """Return the index of column `name`: a case-insensitive header or a one-based position.

    `key` is the config key or option that errors cite.
    """
    labels = table.labels
    matches = [index for index, label in enumerate(labels) if label == name]
    matches = matches or [
        i for i, label in enumerate(labels) if normalize_text(label) == normalize_text(name.strip())
    ]
    if len(matches) > 1:
        raise NahasError(f"{table.name} has several columns {name!r}. Set {key} to a position.")
    if matches:
        return matches[0]
    if name.isdecimal() and 1 <= int(name) <= len(labels):
        return int(name) - 1
    raise NahasError(f"{table.name} has no column {name!r} ({key}). {suggest_name(name, labels)}")


def infer_column_mapping(
    table: RawTable, options: FileOptions, required_columns: Sequence[str]
) -> ColumnMapping:
    """Map the columns of `table` by `options.names`, else by header, else by position.

    If `required_columns` is empty and there is no close, map every numeric column.
    """
    configured = {
        str(role): find_column(table, name, f"data.names.{role}")
        for role, name in options.names.items()
    }
    time_index = configured.pop("time") if "time" in configured else _find_time_column(table)
    symbol_index = configured.pop("symbol", None)
    clock_index = _find_clock_column(table, time_index)
    unassigned = [
        i
        for i in range(len(table.columns))
        if i not in (time_index, clock_index, symbol_index, *configured.values())
    ]
    value_indices = {role: [index] for role, index in configured.items()}
    positional_indices = []
    if table.header is None and not configured:
        positional_indices = _find_positional_columns(
            table, [index for index in unassigned if index > time_index]
        )
        roles = _ROLES_BY_COLUMN_COUNT.get(len(positional_indices), OHLCV)
        value_indices = {
            role: [index] for role, index in zip(roles, positional_indices, strict=False)
        }
        if len(positional_indices) > len(OHLCV):
            value_indices["volume"].append(positional_indices[len(OHLCV)])
    for role in OHLCV:
        ranked = [
            (rank, index) for rank, index in find_role_columns(table, role) if index in unassigned
        ]
        if ranked and role not in value_indices:
            _check_unique_match(
                table, role, [index for rank, index in ranked if rank == ranked[0][0]]
            )
            value_indices[role] = [index for _, index in ranked[: None if role == "volume" else 1]]
    value_indices = {role: value_indices[role] for role in OHLCV if role in value_indices}
    optional_indices = {
        column_name: index
        for index in reversed(range(len(table.columns)))
        if (column_name := match_optional_header(table.labels[index]))
    }
    # An order-flow column may have a vendor's header, or be identified by its position later.
    aliased_columns = {*optional_indices, *(ORDER_FLOW_COLUMNS if positional_indices else ())}
    aliased_columns -= {"adjusted_close", *table.labels}
    extra_columns = [name for name in required_columns if name not in {*OHLCV, *aliased_columns}]
    value_indices |= {
        name: [find_column(table, name, "data.target or data.columns")] for name in extra_columns
    }
    if "close" not in value_indices:
        numeric = [i for i in unassigned if is_numeric(table.columns[i])]
        if len(numeric) == 1 and not value_indices:
            value_indices = {"close": numeric}
        elif "close" in required_columns or not (numeric or value_indices):
            raise NahasError(
                f"{table.name} has no recognized close column, among: "
                f"{', '.join(table.labels):.300}. Name it with data.names.close, or choose "
                "another column with data.target."
            )
        elif not required_columns:
            assigned = {indices[0] for indices in value_indices.values()}
            value_indices |= {table.labels[i]: [i] for i in numeric if i not in assigned}
    return ColumnMapping(
        time_index, clock_index, value_indices, positional_indices, optional_indices, symbol_index
    )


def _check_unique_match(table: RawTable, role: str, best_indices: list[int]) -> None:
    labels = [table.labels[index] for index in best_indices]
    # `Volume BTC` and `Volume USDT` differ only in unit, and the base asset is listed first.
    # So is the requested currency in Alpha Vantage's `4a. close (EUR)` and `4b. close (USD)`.
    is_lettered = all(re.match(r"\d[a-z]\. ", label) for label in labels)
    if (role == "volume" or is_lettered) and len(set(labels)) == len(labels):
        return
    if any(
        not table.columns[index].equals(table.columns[best_indices[0]]) for index in best_indices
    ):
        raise NahasError(
            f"{table.name} has several columns that could be the {role}: {', '.join(labels):.200}. "
            f"Choose one by name or position with data.names.{role}."
        )


def _find_positional_columns(table: RawTable, indices: list[int]) -> list[int]:
    nonempty = [index for index in indices if is_numeric(table.columns[index])]
    # An empty column still takes a role, so that later columns are not shifted.
    interior = [index for index in indices if nonempty and index < nonempty[-1]]
    numeric = sorted(
        {*nonempty, *(index for index in interior if not sample_cells(table.columns[index]))}
    )
    if len(numeric) in (0, 3):
        raise NahasError(
            f"{table.name} has no header, and {len(numeric)} columns of numbers after its time. "
            "Set their positions, such as data.names.close = 2."
        )
    return numeric


def _is_majority_match(cells: Cells, predicate: Callable[[str], bool]) -> bool:
    texts = [str(cell) for cell in sample_cells(cells, 15)]
    with_digits = [text for text in texts if re.search(r"\d", text)]  # skips subheaders
    return sum(map(predicate, with_digits)) > len(with_digits) / 2


def has_dates(cells: Cells) -> bool:
    """Return whether `cells` has a timestamp type or mostly date strings."""
    return pa.types.is_timestamp(cells.type) or (
        is_text(cells) and _is_majority_match(cells, is_date)
    )


def _find_time_column(table: RawTable) -> int:
    columns = table.columns
    time_header_indices = [index for _, index in find_role_columns(table, "time")]
    # Spreadsheets round Unix times to 1.6E+12, so an intact date column takes priority.
    time_header_indices.sort(
        key=lambda index: (
            is_text(columns[index]) and _is_majority_match(columns[index], _is_rounded)
        )
    )
    for index in time_header_indices:
        if has_dates(columns[index]) or _is_majority_match(
            columns[index], lambda text: is_numeric_time(text, 1e4)
        ):
            return index
    for index, cells in enumerate(columns):
        has_no_role = not (table.header and match_header(table.header[index]))
        has_epoch_times = (
            index < 2
            and has_no_role
            and _is_majority_match(cells, lambda text: is_numeric_time(text, 1e7))
        )
        if has_epoch_times or has_dates(cells):
            return index
    raise NahasError(
        f"{table.name} has no column of dates or Unix times, among: "
        f"{', '.join(table.labels):.300}. Add one, or name it with data.names.time."
    )


def _is_rounded(text: str) -> bool:
    return "e+" in text.lower() and len(text) < 14


def _find_clock_column(table: RawTable, time_index: int) -> int | None:
    """Return the index of the time-of-day column, if the time column holds only dates."""
    texts = [str(cell) for cell in sample_cells(table.columns[time_index], 15)]
    if (
        sum(bool(re.search(r"\d{9}|:(?!00)|[ T](?!00)\d\d?:", text)) for text in texts)
        > len(texts) / 4
    ):
        return None
    time_header_indices = [index for _, index in find_role_columns(table, "time")]
    for index in (*time_header_indices, time_index + 1):
        if index != time_index and index < len(table.columns):
            cells = table.columns[index]
            has_clock_header = index in time_header_indices and re.search(
                r"time|ora|heure|zeit", normalize_text(table.labels[index])
            )
            if _is_majority_match(cells, is_clock) or (
                has_clock_header and _is_majority_match(cells, _is_clock_digits)
            ):
                return index
    return None


def _is_clock_digits(text: str) -> bool:
    return bool(re.fullmatch(r"\d{1,6}|\d\d?(\.\d\d){1,2}", text))

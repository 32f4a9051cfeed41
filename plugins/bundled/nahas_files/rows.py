"""Parse one raw table into timestamps and numeric columns, in file order."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from nahas_core.plugin import (
    DAY,
    ORDER_FLOW_COLUMNS,
    BoolArray,
    Floats,
    Int64Array,
    NahasError,
    infer_symbol,
)
from nahas_files.adjustment import ADJUSTED_CLOSE
from nahas_files.aliases import normalize_text
from nahas_files.column_mapping import (
    ColumnMapping,
    find_role_columns,
    infer_column_mapping,
)
from nahas_files.layout import get_header_roles
from nahas_files.numbers import infer_decimal_mark, is_number, parse_numbers
from nahas_files.options import DateOrder, DecimalMark, FileOptions
from nahas_files.price_order import check_price_order, infer_price_order
from nahas_files.raw_table import (
    AmbiguousFormatError,
    RawTable,
    clean_cells,
    format_cell,
    to_bool_array,
)
from nahas_files.symbols import find_symbol_column, select_symbol_rows, split_by_symbol
from nahas_files.timestamps import ParsedTimes, parse_times
from nahas_files.timezones import check_no_zone_is_named, convert_to_utc, read_utc_offsets

_SUMMARY_LABEL = re.compile(r"(grand |sub)?total|sum|soma|average|mean|media|mittel|moyenne|gesamt")


@dataclass(frozen=True)
class ParsedRows:
    """One file's parsed rows, with their source locations and the inferred formats."""

    name: str
    location_unit: str
    line_numbers: Int64Array
    times: Int64Array
    columns: dict[str, Floats]
    notes: dict[str, str]
    date_order: DateOrder | None
    decimal: DecimalMark | None
    symbol: str | None
    path: str
    utc_offsets: list[tuple[int, int]]


def _parse_time_column(
    table: RawTable, options: FileOptions, required_columns: Sequence[str]
) -> tuple[ColumnMapping, ParsedTimes, BoolArray]:
    """Return the column mapping of `table`, its times, and the mask of rows that have one."""
    if not len(table.line_numbers):
        raise NahasError(f"{table.name} has no rows. Export it again.")
    mapping = infer_column_mapping(table, options, required_columns)
    clocks = (
        None if mapping.clock_index is None else clean_cells(table.columns[mapping.clock_index])
    )
    times = parse_times(
        table, clean_cells(table.columns[mapping.time_index]), clocks, options.date_order
    )
    has_time = find_timestamped_rows(
        table,
        times,
        mapping.time_index,
        mapping.clock_index,
        [indices[0] for indices in mapping.value_indices.values()],
    )
    return mapping, times, has_time


def _resolve_symbol_column(table: RawTable, mapping: ColumnMapping, times: Floats) -> int | None:
    if mapping.symbol_index is not None:
        return mapping.symbol_index
    steps = np.diff(times)
    is_monotonic = (steps > 0).all() or (steps < 0).all()
    return find_symbol_column(table, None if is_monotonic else mapping)


def split_table(
    table: RawTable, options: FileOptions, required_columns: Sequence[str]
) -> Iterator[RawTable]:
    """Yield one table for each symbol in `table`, or `table` itself if it has no symbol column."""
    try:
        mapping, times, has_time = _parse_time_column(table, options, required_columns)
    except AmbiguousFormatError:  # Another file may determine the date order.
        yield table
        return
    symbol_index = _resolve_symbol_column(table, mapping, times.milliseconds[has_time])
    if symbol_index is None:
        yield table
        return
    for symbol, symbol_table in split_by_symbol(table, symbol_index, has_time):
        yield replace(symbol_table, symbol=symbol)


def parse_rows(
    table: RawTable, options: FileOptions, required_columns: Sequence[str]
) -> ParsedRows:
    """Parse `table` as `options` specify. It must contain `required_columns`."""
    mapping, times, has_time = _parse_time_column(table, options, required_columns)
    symbol_index = _resolve_symbol_column(table, mapping, times.milliseconds[has_time])
    row_mask, symbol = select_symbol_rows(table, has_time, options.symbol, symbol_index)
    symbol = symbol or table.symbol
    notes = dict(table.notes)
    if not row_mask.all():
        table = table.filter_rows(row_mask)
        is_naive = np.broadcast_to(times.is_naive, row_mask.shape)[row_mask]
        times = ParsedTimes(
            times.milliseconds[row_mask],
            is_naive,
            times.format_name,
            times.date_order,
        )

    labels = table.labels
    time_label = " + ".join(
        labels[i] for i in (mapping.time_index, mapping.clock_index) if i is not None
    )
    notes["time"] = f"{time_label}: {times.format_name}"
    if np.any(times.is_naive):
        if options.timezone is None and (times.milliseconds % DAY).any():
            check_no_zone_is_named(table, time_label)
        notes["time"] += f", taken as {options.timezone or 'UTC'}"
    columns, source_indices, marks = _parse_values(table, options, mapping, times.milliseconds)
    notes |= {
        name: labels[index] for name, index in source_indices.items() if name != ADJUSTED_CLOSE
    }
    used_indices = {mapping.time_index, mapping.clock_index, *source_indices.values()}
    ignored_labels = [label for index, label in enumerate(labels) if index not in used_indices]
    optional_notes = {
        "Symbol": symbol,
        "Decimal mark": "comma" if "," in marks else None,
        "Other columns": ", ".join(ignored_labels),
        "Rows without data, skipped": str((~has_time).sum() or ""),
    }
    notes |= {label: text for label, text in optional_notes.items() if text}
    utc_times = convert_to_utc(table, times, options.timezone)
    decimal = marks.pop() if len(marks) == 1 else None
    source = table.name, table.location_unit, table.line_numbers
    return ParsedRows(
        *source,
        utc_times,
        columns,
        notes,
        times.date_order,
        decimal,
        symbol or options.symbol or infer_symbol(table.name),
        table.path,
        []
        if options.timezone or np.any(times.is_naive)
        else read_utc_offsets(table.columns[mapping.clock_index or mapping.time_index], utc_times),
    )


def _parse_values(
    table: RawTable, options: FileOptions, mapping: ColumnMapping, times: Floats
) -> tuple[dict[str, Floats], dict[str, int], set[DecimalMark]]:
    """Return the numeric columns by name, their indices, and the decimal marks that they use."""
    marks: set[DecimalMark] = set()

    @cache
    def read_column(index: int) -> Floats:
        mark = options.decimal or infer_decimal_mark(table, index)
        values = parse_numbers(table, index, mark or ".")
        if mark and not np.isnan(values).all():
            marks.add(mark)
        return values

    mapping = infer_price_order(mapping, read_column, times)
    columns: dict[str, Floats] = {}
    indices = {}
    for name, candidates in mapping.value_indices.items():
        for index in candidates:
            if index == candidates[-1] or _is_volume(read_column(index), columns, mapping):
                break
        if not np.isnan(read_column(index)).all():
            columns[name], indices[name] = read_column(index), index
    if not columns:
        raise NahasError(f"{table.name} has times but no prices. Export it again.")

    optional_indices = {
        name: mapping.optional_indices[name]
        for name in ORDER_FLOW_COLUMNS
        if name in mapping.optional_indices
    }
    adjusted_index = mapping.optional_indices.get("adjusted_close")
    if adjusted_index is None or adjusted_index != indices.get("close"):
        check_price_order(table, mapping, columns, times)
        if options.adjust and adjusted_index is not None and "close" in columns:
            optional_indices[ADJUSTED_CLOSE] = adjusted_index
    elif options.adjust and len(closes := find_role_columns(table, "close")) > 1:
        # The close is the adjusted one, so the other prices need the same factor.
        with np.errstate(divide="ignore", invalid="ignore"):
            for name in columns.keys() & {"open", "high", "low"}:
                ratios = columns[name] / read_column(closes[0][1])
                columns[name] = np.where(np.isfinite(ratios), ratios, np.nan) * columns["close"]
    for name, index in optional_indices.items():
        with suppress(NahasError):
            values = read_column(index)
            if name not in columns and np.isfinite(values).any() and not np.isinf(values).any():
                columns[name], indices[name] = values, index
    return columns, indices, marks


def _is_volume(values: Floats, columns: dict[str, Floats], mapping: ColumnMapping) -> bool:
    """Return whether `values` is the volume, rather than an empty column or another price."""
    if not mapping.positional_indices:
        return bool(np.nan_to_num(values).any())
    # An average or adjusted price has a near-constant ratio to the close; volume does not.
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = values / columns.get("close", np.nan)
        tracks_close = np.abs(ratios[1:] / ratios[:-1] - 1) < 0.05
    return not len(tracks_close) or bool(tracks_close.mean() < 0.8)


def find_timestamped_rows(
    table: RawTable,
    times: ParsedTimes,
    time_index: int,
    clock_index: int | None,
    price_indices: list[int],
) -> BoolArray:
    """Return the mask of rows with a valid entry in `times`.

    Raise if another row has a number in a column of `price_indices`. `time_index` and `clock_index`
    are the columns that the error quotes.
    """
    has_time = ~np.isnan(times.milliseconds)
    untimed_rows = np.flatnonzero(~has_time)
    used_indices = [time_index, *price_indices]
    is_blank = np.all(
        [
            to_bool_array(clean_cells(table.columns[i].take(untimed_rows)).is_null())
            for i in used_indices
        ],
        axis=0,
    )
    for row in untimed_rows[~is_blank]:
        cells = [format_cell(column[row].as_py()).strip() for column in table.columns]
        text, has_prices = (
            cells[time_index],
            any(is_number(cells[index]) for index in price_indices),
        )
        if has_prices and not _SUMMARY_LABEL.match(normalize_text(text)):
            text += "" if clock_index is None else f" {cells[clock_index]}"
            order = f" in {times.date_order} order (data.date_order)" if times.date_order else ""
            raise NahasError(
                f"{table.format_location(row)}: {text!r:.50} is not a date or time{order}. "
                "Correct it, or remove the row."
            )
        header = [*map(normalize_text, table.header or cells)]
        if (
            len(get_header_roles(cells)) > 2
            and [*map(normalize_text, cells)] != header
            and has_time[:row].any()
        ):
            raise NahasError(
                f"{table.format_location(row)} starts another table, with other columns. "
                "Save each table as a separate file, and pass a glob."
            )
    if not has_time.any():
        raise NahasError(f"{table.name} has no row with a time. Set data.names.time.")
    return has_time

"""Merge the parsed files of one series into candles."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from nahas_core.plugin import (
    ORDER_FLOW_COLUMNS,
    Candles,
    Floats,
    Int64Array,
    NahasError,
    format_timestamp,
    infer_interval,
    is_same_symbol,
)
from nahas_files.adjustment import ADJUSTED_CLOSE, adjust_splits
from nahas_files.archives import check_size
from nahas_files.rows import ParsedRows
from nahas_files.symbols import compute_path_labels, resembles_symbol

# A jump between two files of this many typical returns, and over 25%, separates two series.
_MAX_JUMP_RATIO, _MIN_LOG_JUMP = 15, 0.22


def merge_files(parsed_files: list[ParsedRows]) -> Candles:
    """Return the rows of `parsed_files` in time order, without duplicates, split-adjusted."""
    check_size(parsed_files[0].name, 0, sum(len(parsed.times) for parsed in parsed_files))
    intervals = [
        infer_interval(np.unique(parsed.times)) if len(parsed.times) > 9 else None
        for parsed in (parsed_files if len(parsed_files) > 1 else ())
    ]
    _check_same_label(parsed_files, intervals, str.__eq__)
    times = np.concatenate([parsed.times for parsed in parsed_files])
    columns = {
        name: np.concatenate([_get_column_or_nan(parsed, name) for parsed in parsed_files])
        for name in dict.fromkeys(name for parsed in parsed_files for name in parsed.columns)
    }
    notes = {"Files": str(len(parsed_files))} if len(parsed_files) > 1 else {}
    notes |= parsed_files[0].notes
    if (times[1:] <= times[:-1]).any():
        order = np.argsort(times, kind="stable")
        is_duplicate = np.concatenate([[False], np.diff(times[order]) == 0])
        if is_duplicate.any():
            duplicate_indices = np.flatnonzero(is_duplicate)
            _check_duplicates(
                parsed_files,
                times,
                columns,
                order[duplicate_indices - 1],
                order[duplicate_indices],
            )
            notes["Repeated rows, merged"] = str(len(duplicate_indices))
        unique_indices = order[~is_duplicate]
        times = times[unique_indices]
        columns = {name: values[unique_indices] for name, values in columns.items()}
    symbol = next(filter(None, (parsed.symbol for parsed in parsed_files)), None)
    offsets = sorted(change for parsed in parsed_files for change in parsed.utc_offsets)
    return adjust_splits(Candles(times, columns, notes, symbol=symbol, utc_offsets=offsets))


def _get_column_or_nan(parsed: ParsedRows, name: str) -> Floats:
    return parsed.columns[name] if name in parsed.columns else np.full(len(parsed.times), np.nan)


def check_same_symbol(parsed_files: list[ParsedRows], selected_symbol: str | None) -> None:
    """Raise if the symbols of `parsed_files` differ, by their content or by their paths.

    `selected_symbol` is `data.symbol`, which a file has by default.
    """
    symbols = [parsed.symbol for parsed in parsed_files]
    _check_same_label(parsed_files, symbols)
    if len(parsed_files) == 1 or (all(symbols) and not selected_symbol):
        return
    labels = compute_path_labels([parsed.path for parsed in parsed_files])
    _check_same_label(
        parsed_files, [label if resembles_symbol(label) else None for label in labels]
    )
    # Other names, such as "old" and "gold", are symbols only if the prices are discontinuous.
    labeled_files = sorted(
        zip(parsed_files, labels, strict=True), key=lambda item: item[0].times.min()
    )
    for (earlier, earlier_label), (later, later_label) in pairwise(labeled_files):
        if earlier_label != later_label and _is_discontinuous(earlier, later):
            _check_same_label([earlier, later], [earlier_label or "?", later_label or "?"])


def _is_discontinuous(earlier: ParsedRows, later: ParsedRows) -> bool:
    times = np.concatenate([earlier.times, later.times])
    closes = np.concatenate([_get_column_or_nan(parsed, "close") for parsed in (earlier, later)])
    rows = np.argsort(times, kind="stable")
    rows = rows[closes[rows] > 0]
    is_boundary = np.diff(rows >= len(earlier.times))
    if is_boundary.all() or not is_boundary.any():
        return False
    jumps, steps = np.abs(np.diff(np.log(closes[rows]))), np.maximum(np.diff(times[rows]), 1)
    limits = _MAX_JUMP_RATIO * jumps[~is_boundary].mean() * np.sqrt(steps / np.median(steps))
    return bool((jumps > np.maximum(limits, _MIN_LOG_JUMP))[is_boundary].any())


def _check_same_label(
    parsed_files: list[ParsedRows],
    labels: list[str | None],
    is_equal: Callable[[str, str], bool] = is_same_symbol,
) -> None:
    """Raise if two of `parsed_files` have different `labels`: symbols or intervals."""
    pairs = zip(parsed_files, labels, strict=False)
    known = [(parsed.name, label) for parsed, label in pairs if label]
    for name, label in known:
        if not is_equal(label, known[0][1]):
            panel_hint = ', or set data.symbols = "all"' if is_equal is is_same_symbol else ""
            raise NahasError(
                f"{known[0][0]} ({known[0][1]}) and {name} ({label}) are different series. "
                f"Narrow the glob to one of them{panel_hint}."
            )


def _check_duplicates(
    parsed_files: list[ParsedRows],
    times: Int64Array,
    columns: dict[str, Floats],
    earlier_rows: Int64Array,
    later_rows: Int64Array,
) -> None:
    """Raise if rows that share a timestamp differ in a column other than an optional one."""
    differs = {
        name: (values[earlier_rows] != values[later_rows])
        & ~(np.isnan(values[earlier_rows]) & np.isnan(values[later_rows]))
        for name, values in columns.items()
        if name not in (ADJUSTED_CLOSE, *ORDER_FLOW_COLUMNS) or "close" not in columns
    }
    conflicts = np.flatnonzero(np.any(list(differs.values()), axis=0))
    if not len(conflicts):
        return
    conflict = conflicts[earlier_rows[conflicts].argmin()]
    name = next(
        column for column in ("close", *columns) if column in differs and differs[column][conflict]
    )
    file_offsets = np.cumsum([0, *(len(parsed.times) for parsed in parsed_files)])
    locations = []
    for row in (earlier_rows[conflict], later_rows[conflict]):
        index = int(np.searchsorted(file_offsets, row, side="right")) - 1
        parsed = parsed_files[index]
        line_number = parsed.line_numbers[row - file_offsets[index]]
        locations.append(
            f"{columns[name][row]} ({parsed.name}, {parsed.location_unit} {line_number})"
        )
    timestamp = format_timestamp(times[earlier_rows[conflict]]).replace("T", " ")[:-1]
    is_local = "taken as UTC" in parsed_files[0].notes["time"]
    suffix = f", and {len(conflicts) - 1:,} more timestamps conflict" if len(conflicts) > 1 else ""
    raise NahasError(
        f"{timestamp} appears twice with a different "
        f"{name}: {' and '.join(locations)}{suffix}. Remove the wrong rows"
        f"{', or set data.timezone if these are local times' if is_local else ''}."
    )

"""Determine the symbol of each row of a table, and of each file of a glob."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nahas_core.plugin import (
    BoolArray,
    Int64Array,
    NahasError,
    infer_symbol,
    is_same_symbol,
    suggest_name,
)
from nahas_files.aliases import match_header
from nahas_files.column_mapping import ColumnMapping, find_role_columns, has_dates
from nahas_files.raw_table import Cells, RawTable, clean_cells, sample_cells, to_bool_array

_SUFFIXES = re.compile(r"(\.(csv|tsv|txt|jsonl?|parquet|feather|xls.?|ods|gz|bz2|xz|zip))+$", re.I)
# A token that identifies a period or a part of one series: 2024, 01, 1h, Q1, Jan, part2.
_PERIOD_TOKEN = re.compile(
    r"\d+(mo|min|[smhdw])?|(\d{4})?[qhwm]\d+|(part|fy)\d*|\d*(jan(uary)?|feb(ruary)?|mar(ch)?"
    r"|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)\d*",
    re.IGNORECASE,
)


def find_symbol_column(table: RawTable, mapping: ColumnMapping | None = None) -> int | None:
    """Return the index of the symbol column, by its header or, given `mapping`, by its content."""
    for _, index in find_role_columns(table, "symbol"):
        if not has_dates(table.columns[index]):
            return index
    if mapping is None:
        return None
    keys = _encode_cells(table.columns[mapping.time_index])
    if mapping.clock_index is not None:
        keys = _combine_codes(keys, _encode_cells(table.columns[mapping.clock_index]))
    repeat_count = len(keys) - len(np.unique(keys))
    if repeat_count < 0.02 * len(keys):
        return None
    # In a long table, the symbol is the categorical column that makes the times unique.
    symbol_counts = {}
    for index, cells in enumerate(table.columns):
        has_role = table.header and match_header(table.header[index])
        has_fractions = any(
            re.fullmatch(r"-?\d*[.,]\d+", str(cell)) for cell in sample_cells(cells)
        )
        if has_role or has_fractions or index in (mapping.time_index, mapping.clock_index):
            continue
        codes = _encode_cells(cells)
        remaining_count = len(keys) - len(np.unique(_combine_codes(keys, codes)))
        if codes.max() <= len(keys) / 2 and remaining_count <= 0.05 * repeat_count:
            symbol_counts[index] = codes.max()
    return min(symbol_counts, key=symbol_counts.__getitem__, default=None)


def _encode_cells(cells: Cells) -> Int64Array:
    """Return a code from 1 for each distinct value of `cells`, and 0 for null."""
    return np.asarray(cells.dictionary_encode().indices.fill_null(-1), dtype=np.int64) + 1


def _combine_codes(left: Int64Array, right: Int64Array) -> Int64Array:
    return left * (int(right.max()) + 1) + right


def _read_symbols(table: RawTable, index: int) -> Cells:
    return pc.utf8_upper(clean_cells(table.columns[index].cast(pa.string())))


def _holds_tickers(cells: Cells) -> bool:
    """Return whether `cells` hold several different values that are spelled like tickers."""
    texts = {str(cell) for cell in sample_cells(cells)} - {"TRUE", "FALSE"}
    return len(texts) > 1 and all(re.fullmatch(r"[A-Z]{2}[A-Z\d./-]*", text) for text in texts)


def select_symbol_rows(
    table: RawTable, row_mask: BoolArray, symbol: str | None, symbol_index: int | None
) -> tuple[BoolArray, str | None]:
    """Return `row_mask` restricted to `symbol`, and the symbol's name if a column gives it.

    If `symbol` is None, the column `symbol_index` must hold at most one symbol.
    """
    if symbol:  # search every column, regardless of its header
        indices = sorted(range(len(table.columns)), key=lambda index: index != symbol_index)
        matches = (
            index
            for index in indices
            if pc.any(pc.equal(_read_symbols(table, index), symbol.upper())).as_py()
        )
        symbol_index = next(matches, symbol_index)
        if symbol_index is None:
            symbol_index = next((i for i in indices if _holds_tickers(table.columns[i])), None)
        file_symbol = table.symbol or infer_symbol(table.name)
        if symbol_index is None and file_symbol and not is_same_symbol(file_symbol, symbol):
            raise NahasError(
                f"{table.name} holds {file_symbol}, not {symbol}. Pass {symbol} data, or set "
                f"data.symbol={file_symbol}."
            )
    if symbol_index is None:
        return row_mask, None
    cells = _read_symbols(table, symbol_index)
    symbols = pc.unique(cells.filter(pa.array(row_mask))).drop_null().to_pylist()
    if len(symbols) <= 1 and not symbol:
        return row_mask, next(iter(symbols), None)
    if symbol is None:
        raise NahasError(
            f"{table.name} holds several symbols: {', '.join(symbols):.200}. "
            'Choose one with data.symbol, or set data.symbols = "all" for a panel.'
        )
    if symbol.upper() not in symbols:
        raise NahasError(
            f"{table.name} has no symbol {symbol}. {suggest_name(symbol, symbols):.300}"
        )
    return row_mask & to_bool_array(pc.equal(cells, symbol.upper())), symbol


def split_by_symbol(
    table: RawTable, symbol_index: int, row_mask: BoolArray
) -> Iterator[tuple[str, RawTable]]:
    """Yield each symbol in column `symbol_index` with its rows of `row_mask`, in file order."""
    cells, rows = _read_symbols(table, symbol_index), np.flatnonzero(row_mask)
    codes = _encode_cells(cells)[rows]
    if not codes.all():
        raise NahasError(
            f"{table.format_location(rows[codes.argmin()])}: the symbol in "
            f"{table.labels[symbol_index]} is empty. Fill it in, or remove the row."
        )
    order = np.argsort(codes, kind="stable")
    for group in np.split(rows[order], np.flatnonzero(np.diff(codes[order])) + 1):
        yield cells[group[0]].as_py(), table.take_rows(group)


def compute_path_labels(paths: Sequence[str]) -> list[str]:
    """Return the text that distinguishes each of `paths` from the others, except for periods.

    It is the symbol in `AAPL_2024.csv` and `MSFT/2024-01.csv`, and empty for `2024-01.csv`.
    """
    token_lists = [
        [
            re.sub(r"(?<=[^\W\d])(19|20)\d{2,6}$", "", token)
            for part in PurePath(path).parts
            for token in re.findall(r"[^\s_,()=-]+", _SUFFIXES.sub("", part))
            if not _PERIOD_TOKEN.fullmatch(token)
        ]
        for path in paths
    ]
    shared_tokens = set.intersection(*map(set, token_lists))
    return [
        "-".join(dict.fromkeys(token for token in tokens if token not in shared_tokens))
        for tokens in token_lists
    ]


def resembles_symbol(label: str) -> bool:
    """Return whether the path `label` is spelled like a ticker or a currency pair."""
    return label.isupper() or bool(re.search(r"(?i)usd[tc]?|btc|eur$|jpy$", label))


def get_file_stem(name: str) -> str:
    """Return the file name `name` without its format and compression suffixes."""
    return _SUFFIXES.sub("", name)

"""The file source: parse each file by its format, then merge the rows into candles."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from nahas_core.plugin import (
    Candles,
    NahasError,
)
from nahas_files.archives import check_workbook_size, find_paths, read_contents
from nahas_files.delimited import decode_text, read_delimited
from nahas_files.merging import check_same_symbol, merge_files
from nahas_files.options import FileOptions
from nahas_files.raw_table import AmbiguousFormatError, RawTable
from nahas_files.rows import ParsedRows, parse_rows, split_table
from nahas_files.symbols import compute_path_labels, get_file_stem

if TYPE_CHECKING:
    import pandas as pd

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_raw_tables(options: FileOptions) -> Iterator[RawTable]:
    """Return a lazy iterator over the tables of the files that `options.path` matches."""
    return (
        replace(_read_raw_table(name, content, options), path=str(path / name))
        for path, name, content in read_contents(_find_source_paths(options))
    )


def read_source(
    options: FileOptions, columns: Sequence[str] = (), frame: "pd.DataFrame | None" = None
) -> Candles:
    """Read `frame`, or if it is None, the files that `options.path` matches, as one series.

    `columns` names the columns that must exist. If it is empty and a file has no close, all its
    numeric columns are read.
    """
    tables, write_times = _open_tables(options, frame)
    parsed_files = _parse_tables(tables, options, columns)
    check_same_symbol(parsed_files, options.symbol)
    return _merge_series(parsed_files, write_times)


def read_panel(
    options: FileOptions,
    columns: Sequence[str] = (),
    frame: "pd.DataFrame | Mapping[str, pd.DataFrame] | None" = None,
) -> dict[str, Candles]:
    """Read the same input as `read_source`, as one series for each symbol, sorted by symbol.

    A file's symbol comes from its symbol column, else from its path. `options.symbol` is ignored.
    `frame` may also map each symbol to its DataFrame.
    """
    options = options.model_copy(update={"symbol": None})
    if isinstance(frame, Mapping):
        members = {}
        for symbol in sorted(frame):
            tables, _ = _open_tables(options, frame[symbol], f"The DataFrame of {symbol}")
            members[symbol] = merge_files(_parse_tables(tables, options, columns))
        return {symbol: replace(candles, symbol=symbol) for symbol, candles in members.items()}
    tables, write_times = _open_tables(options, frame)
    symbol_tables = (part for table in tables for part in split_table(table, options, columns))
    parsed_files = _parse_tables(symbol_tables, options, columns)
    labels = compute_path_labels([parsed.path for parsed in parsed_files])
    files_by_symbol: dict[str, list[ParsedRows]] = {}
    for parsed, label in zip(parsed_files, labels, strict=True):
        if frame is not None and not parsed.symbol:
            raise NahasError("The DataFrame has no symbol column. Set data.names.symbol.")
        symbol = parsed.symbol or label or get_file_stem(parsed.name)
        files_by_symbol.setdefault(symbol, []).append(parsed)
    del parsed_files
    return {
        symbol: replace(_merge_series(files_by_symbol.pop(symbol), write_times), symbol=symbol)
        for symbol in sorted(files_by_symbol)
    }


def _find_source_paths(options: FileOptions) -> list[Path]:
    if not options.path:
        raise NahasError("No data was given. Pass a price file or a DataFrame, or set data.path.")
    patterns = [options.path] if isinstance(options.path, str) else options.path
    return [*dict.fromkeys(path for pattern in patterns for path in find_paths(pattern))]


def _open_tables(
    options: FileOptions, frame: "pd.DataFrame | None", frame_name: str = "The DataFrame"
) -> tuple[Iterable[RawTable], dict[Path, int]]:
    """Return the tables of `frame` or of the files, and each file's modification time (ms)."""
    if frame is None:
        # Read before the content, so that a concurrent write cannot make a partial bar look closed.
        paths = _find_source_paths(options)
        write_times = {path: path.stat().st_mtime_ns // 1_000_000 for path in paths}
        return read_raw_tables(options), write_times
    if options.path:
        raise NahasError("Both a DataFrame and data.path were given. Drop one.")
    from nahas_files.typed_formats import convert_frame

    return [convert_frame(frame_name, frame)], {}


def _parse_tables(
    tables: Iterable[RawTable], options: FileOptions, columns: Sequence[str]
) -> list[ParsedRows]:
    parsed_files, ambiguous_tables = [], []
    for table in tables:
        try:
            parsed_files.append(
                parse_rows(replace(table, point_is_decimal=False), options, columns)
            )
        except AmbiguousFormatError:
            ambiguous_tables.append(table)
    # A file with an ambiguous format takes the format inferred from the other files.
    for key in ("date_order", "decimal"):
        if len(inferred_values := {getattr(parsed, key) for parsed in parsed_files} - {None}) == 1:
            options = options.model_copy(update={key: inferred_values.pop()})
    parsed_files += [parse_rows(table, options, columns) for table in ambiguous_tables]
    if not parsed_files:
        raise NahasError(f"{options.path} holds no price file. Check the archive.")
    return parsed_files


def _merge_series(parsed_files: list[ParsedRows], write_times: dict[Path, int]) -> Candles:
    """Return the candles of `parsed_files`, and empty that list to release its memory."""
    paths = {Path(parsed.path).parent for parsed in parsed_files} & write_times.keys()
    candles = merge_files(parsed_files)
    parsed_files.clear()
    pa.default_memory_pool().release_unused()  # Arrow's pool caches the string buffers
    return replace(candles, write_time=max((write_times[path] for path in paths), default=None))


def _read_raw_table(name: str, content: bytes, options: FileOptions) -> RawTable:
    if not content or content.isspace():
        raise NahasError(f"{name} is empty. Export it again.")
    from nahas_files import typed_formats

    if content.startswith((b"PAR1", b"ARROW1")):
        return typed_formats.read_columnar(name, content)
    if content.startswith(_WORKBOOK_SIGNATURES):
        if content.startswith(b"PK"):
            check_workbook_size(name, content)
        return typed_formats.read_workbook(name, content, options.sheet)
    text = decode_text(content)
    prefix = "".join(text[:200].split())
    if prefix.startswith(("{", "[[", "[{")) or ".json" in name.lower():
        return typed_formats.read_json(name, text)
    return read_delimited(name, text)

"""Expand a path or glob into each file's decompressed bytes, within the size limit."""

import bz2
import glob
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from nahas_core.plugin import NahasError

#: Maximum total byte count, after decompression.
MAX_BYTES = 2 << 30
MAX_ROWS = 20_000_000

_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_READ_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def check_size(name: str, byte_count: int, row_count: int = 0) -> None:
    """Raise if `byte_count` exceeds `MAX_BYTES` or `row_count` exceeds `MAX_ROWS`."""
    if byte_count > MAX_BYTES or row_count > MAX_ROWS:
        raise NahasError(
            f"{name} exceeds the limit of {MAX_BYTES >> 30} GiB after decompression, or "
            f"{MAX_ROWS:,} rows. Use a shorter period or a longer interval."
        )


def find_paths(pattern: str) -> list[Path]:
    """Return the files that the path or glob `pattern` matches, in order. Raise if none does."""
    if Path(pattern).is_dir():
        raise NahasError(
            f"{pattern} is a directory. Pass a file path, or a glob such as '{pattern}/*.csv'."
        )
    matches = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
    paths = [path for path in sorted(map(Path, matches)) if not path.is_dir()]
    if not paths:
        raise NahasError(f"There is no file {pattern}. Check the path.")
    return paths


def read_contents(paths: Sequence[Path]) -> Iterator[tuple[Path, str, bytes]]:
    """Yield the path, name and bytes of each file or archive member in `paths`."""
    total_bytes = 0
    try:
        for path in paths:
            total_bytes += _get_uncompressed_size(path)
            check_size(str(path) if len(paths) == 1 else "data.path", total_bytes)
        for path in paths:
            yield from ((path, *member) for member in _extract_members(path))
    except _READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise NahasError(
            f"{path} cannot be read ({cause}). Check it, or download it again."
        ) from None


def check_workbook_size(name: str, content: bytes) -> None:
    """Raise if `content`, a zip container under any file `name`, is corrupt or too large."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(name, sum(member.file_size for member in archive.infolist()))
    except _READ_ERRORS as error:
        raise NahasError(f"{name} is not a readable workbook ({error}). Save it again.") from None


def _get_uncompressed_size(path: Path) -> int:
    suffix = path.suffix.lower()
    if suffix in (".zip", ".xlsx", ".xlsm", ".ods"):
        with zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    if suffix not in _OPENERS:
        return path.stat().st_size
    with _OPENERS[suffix](path) as stream:
        # seek() discards the decompressed bytes, and stops at EOF or the limit.
        return int(stream.seek(MAX_BYTES + 1))


def _extract_members(path: Path) -> Iterator[tuple[str, bytes]]:
    suffix = path.suffix.lower()
    if suffix in _OPENERS:
        with _OPENERS[suffix](path) as stream:
            yield path.stem, stream.read()
    elif suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                name = PurePath(member.filename).name
                is_metadata = name.lower().startswith((".", "readme", "license"))
                if not (member.is_dir() or is_metadata):
                    yield name, archive.read(member)
    else:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1) if not path.is_file() else file.read()
        check_size(path.name, len(content))  # a pipe's size is unknown until it is read
        yield path.name, content

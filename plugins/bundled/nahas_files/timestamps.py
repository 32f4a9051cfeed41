"""Parse a time column in any supported format into epoch milliseconds."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nahas_core.plugin import DAY, BoolArray, Floats, Int64Array, NahasError
from nahas_files.dates import get_epoch_day, infer_date_order, parse_date
from nahas_files.options import DateOrder
from nahas_files.raw_table import Cells, RawTable, is_text, sample_cells, to_bool_array

_DATE_AND_CLOCK = (
    r"^(?P<day>.*?)(?:[ T,_@-]+"
    r"(?P<clock>\d{1,2}(?::\d|h|\.\d\d(?:\.\d\d)?$|[ -]?[AaPp][Mm]|\d{3,5}Z?$).*))?$"
)
_CLOCK = re.compile(
    r"(?P<hour>\d{1,2})(?:[:h.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d(?:[.,]\d+)?))?|h)?"
    r"[ -]*(?:(?P<half>[ap])\.?\s?m\.?|uhr)?\s*"
    r"(?P<zone>[a-z]{1,4})?\s*(?:(?P<sign>[+-])(?P<hours>\d{1,2}):?(?P<minutes>\d\d)?)?",
    re.ASCII,
)
# Unambiguous abbreviations only: CST, IST and BST each name several zones.
_UTC_OFFSET_HOURS = {
    "z": 0,
    "utc": 0,
    "gmt": 0,
    "brt": -3,
    "est": -5,
    "edt": -4,
    "pst": -8,
    "pdt": -7,
}
_UTC_OFFSET_HOURS |= {"cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3, "jst": 9}
_GROUP_SEPARATOR = "[,. \u00a0\u202f']"
_GROUPED = rf"\d{{1,3}}({_GROUP_SEPARATOR}\d{{3}}){{3,}}"
_NUMERIC_TIME = rf"^-?(\d+|{_GROUPED})([.,]\d+)?$|^\d[.,]\d{{9,}}[eE]\+?\d+$"
_ROUNDED = r"^\d[.,]\d{1,8}[eE]\+?\d+$"
_UNITS = ("seconds", "milliseconds", "microseconds", "nanoseconds")
_VALID_RANGE_MS = (-8.52e12, 7.29e12)  # 1700 to 2200


@dataclass(frozen=True)
class ParsedTimes:
    """A parsed time column and its inferred format."""

    milliseconds: Floats
    """NaN where the cell is not a valid time."""
    is_naive: BoolArray | bool
    """Whether each value is a wall-clock time with no time zone."""
    format_name: str
    date_order: DateOrder | None = None


def parse_clock(text: str) -> tuple[float, bool]:
    """Return milliseconds after midnight (NaN if invalid), and whether `text` has no zone."""
    match = _CLOCK.fullmatch(re.sub(r"\s", " ", text.lower()).strip() or "0")
    if not match or match["zone"] not in (None, *_UTC_OFFSET_HOURS):
        return np.nan, True
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    second = float((match["second"] or "0").replace(",", "."))
    if hour > (12 if match["half"] else 24) or minute > 59 or second >= 60:
        return np.nan, True
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "p")
    offset = 60 * int(match["hours"] or 0) + int(match["minutes"] or 0)
    offset = (-offset if match["sign"] == "-" else offset) + 60 * _UTC_OFFSET_HOURS.get(
        match["zone"], 0
    )
    milliseconds = 60_000 * (60 * hour + minute - offset) + round(1000 * second)
    return milliseconds, not (match["zone"] or match["sign"])


def is_date(text: str) -> bool:
    """Return whether `text` is a date, with or without a time of day."""
    if len(text) > 80:
        return False
    match = re.match(_DATE_AND_CLOCK, text.strip(" \"'="))
    return bool(parse_date(text.strip()) or (match and parse_date(match["day"])))


def is_clock(text: str) -> bool:
    """Return whether `text` is a time of day with no date."""
    return ":" in text and not np.isnan(parse_clock(text)[0])


def is_numeric_time(value: Any, minimum: float = 1e8) -> bool:
    """Return whether `value` could be an epoch offset, of magnitude at least `minimum`."""
    text = str(value).strip(" \"'=")
    if re.match(_ROUNDED, text):
        return True
    if not re.fullmatch(_NUMERIC_TIME, text, re.ASCII):
        return False
    return abs(float(_normalize_numeric_times(pa.array([text]))[0].as_py())) >= minimum


def _normalize_numeric_times(cells: Cells) -> Cells:
    is_grouped = pc.match_substring_regex(cells, f"^-?{_GROUPED}")
    ungrouped = pc.replace_substring_regex(cells, rf"{_GROUP_SEPARATOR}(\d{{3}})", r"\1")
    return pc.replace_substring(pc.if_else(is_grouped, ungrouped, cells), ",", ".")


def parse_times(
    table: RawTable, cells: Cells, clocks: Cells, order: DateOrder | None
) -> ParsedTimes:
    """Parse `cells`, a column of `table`.

    `clocks` is the matching time-of-day column, or None. `order` is the field order of the dates;
    None infers it.
    """
    if pa.types.is_timestamp(cells.type):
        times = ParsedTimes(_convert_to_milliseconds(cells), cells.type.tz is None, "timestamps")
    elif not is_text(cells) or _has_numeric_times(table, sample_cells(cells)):
        values = _parse_numeric_times(cells)
        packed_dates = _format_packed_dates(values)
        times = (
            _convert_numeric_times(values)
            if packed_dates is None
            else _parse_text_times(table, packed_dates, order)
        )
    else:
        times = _parse_text_times(table, cells, order)
    if clocks is not None:
        since_midnight, is_naive = _parse_clock_cells(clocks)
        times = replace(times, milliseconds=times.milliseconds + since_midnight, is_naive=is_naive)
    is_in_range = (times.milliseconds >= _VALID_RANGE_MS[0]) & (
        times.milliseconds <= _VALID_RANGE_MS[1]
    )
    return replace(times, milliseconds=np.where(is_in_range, times.milliseconds, np.nan))


def _convert_to_milliseconds(cells: Cells) -> Floats:
    values = cells.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.asarray(
        np.rint(values * {"s": 1e3, "ms": 1, "us": 1e-3, "ns": 1e-6}[cells.type.unit])
    )


def _has_numeric_times(table: RawTable, texts: list[str]) -> bool:
    if rounded := next((text for text in texts if re.match(_ROUNDED, text)), None):
        raise NahasError(
            f"{table.name}: times such as {rounded} were rounded by a spreadsheet. "
            "Export the file again, with that column formatted as whole numbers."
        )
    return sum(bool(re.match(_NUMERIC_TIME, text)) for text in texts) > len(texts) / 2


def _parse_numeric_times(cells: Cells) -> Floats:
    if is_text(cells):
        cells = pc.if_else(pc.match_substring_regex(cells, _NUMERIC_TIME), cells, None)
        if pc.any(pc.match_substring_regex(cells, r"[^-\d.]|\..*\.")).as_py():
            cells = _normalize_numeric_times(cells)
    values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.asarray(np.where(np.abs(values) < 1e19, values, np.nan))


def _format_packed_dates(values: Floats) -> Cells:
    """Insert separators into dates such as 20240115, 240115 or 202401; else return None."""
    valid_values = values[~np.isnan(values)]
    if not len(valid_values) or not 1e5 <= valid_values.max() < 1e8:
        return None

    def is_year_month(months: Floats) -> bool:
        return bool(
            np.mean((months // 100 >= 1700) & (months // 100 <= 2200) & (months % 100 <= 12)) > 0.9
        )

    if valid_values.max() < 1e6:
        widths = (4, 2) if is_year_month(valid_values) else (2, 2, 2)
    else:
        widths = (4, 2, 2) if is_year_month(valid_values // 100) else (2, 2, 4)
    digits = pa.array(np.nan_to_num(values).astype(np.int64), mask=values % 1 != 0).cast(
        pa.string()
    )
    pattern = "".join(rf"(\d{{{width}}})" for width in widths)
    groups = "/".join(f"\\{index + 1}" for index in range(len(widths)))
    return pc.replace_substring_regex(
        pc.utf8_lpad(digits, sum(widths), "0"), f"^{pattern}$", groups
    )


def _convert_numeric_times(values: Floats) -> ParsedTimes:
    valid_values = values[~np.isnan(values)]
    if not len(valid_values):
        return ParsedTimes(values, False, "")
    for digits, pattern in ((12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if 1900 <= np.median(valid_values) // 10 ** (digits - 4) <= 2100:
            text = pa.array(np.nan_to_num(values).astype(np.int64)).cast(pa.string())
            timestamps = pc.strptime(text, pattern, "ms", error_is_null=True)
            # strptime rolls 31 February over into March; a round trip detects such dates.
            is_valid = to_bool_array(
                pc.equal(pc.strftime(timestamps.cast(pa.timestamp("s")), pattern), text)
            )
            return ParsedTimes(
                np.where(is_valid, _convert_to_milliseconds(timestamps), np.nan),
                True,
                "digits, year first",
            )
    if np.abs(valid_values).max() < 1e5:
        serial_days = np.where(values > 10_000, values, np.nan)
        return ParsedTimes(
            1000 * np.rint((serial_days - 25_569) * 86_400), True, "spreadsheet serial days"
        )
    # Vendors change the unit within a file. From 1990 on, the magnitude identifies the unit.
    powers = np.searchsorted([1e11, 1e14, 1e17], np.abs(np.nan_to_num(values)), side="right")
    if np.nanmin(values * 1000.0 ** (1 - powers)) < 6.3e11 or np.nanmax(values / 1e3**powers) > 5e9:
        powers[:] = np.searchsorted(
            [1e11, 1e14, 1e17], np.median(np.abs(valid_values)), side="right"
        )
    units = " and ".join(_UNITS[power] for power in np.unique(powers[~np.isnan(values)]))
    return ParsedTimes(np.rint(values * 1000.0 ** (1 - powers)), False, f"Unix {units}")


def _parse_text_times(table: RawTable, cells: Cells, order: DateOrder | None) -> ParsedTimes:
    texts = sample_cells(cells)
    for zone in (None, "UTC"):
        try:
            # Cast the sample first, because a cast that fails on every cell is slow.
            pa.array(texts, pa.string()).cast(pa.timestamp("us", zone))
            return ParsedTimes(
                _convert_to_milliseconds(cells.cast(pa.timestamp("us", zone))), not zone, "ISO 8601"
            )
        except pa.ArrowInvalid:
            pass
    days, clocks = _split_date_and_clock(cells, texts)
    # Dates and times of day repeat heavily, so parse each distinct value once.
    encoded = days.dictionary_encode()
    distinct_dates = {text: parse_date(text) for text in encoded.dictionary.to_pylist()}
    valid_dates = {text: day for text, day in distinct_dates.items() if day}
    needs_order = any(day.needs_order for day in valid_dates.values())
    order = (order or infer_date_order(valid_dates, table.name)) if needs_order else None
    epoch_days = [day and get_epoch_day(day, order) for day in distinct_dates.values()]
    midnight = (
        DAY * np.array([*epoch_days, None], dtype=np.float64)[_get_dictionary_indices(encoded)]
    )
    since_midnight, is_naive = _parse_clock_cells(clocks)
    milliseconds = midnight + since_midnight
    if needs_order and not all(day.needs_order for day in valid_dates.values()):
        steps = np.diff(milliseconds[~np.isnan(milliseconds)])
        if (steps > 0).any() and (steps < 0).any():
            raise NahasError(
                f"{table.name} mixes date formats, and the dates are out of order: a spreadsheet "
                "has probably swapped days and months. Export the file again from its source."
            )
    return ParsedTimes(
        milliseconds, is_naive, f"dates in {order} order" if order else "dates", order
    )


def _split_date_and_clock(cells: Cells, texts: list[str]) -> tuple[Cells, Cells]:
    if not any(
        re.search(r"(?i):|\d ?(h|-?[ap]m)|\dT\d|\d{8} \d|\d \d\d?\.\d\d", text) for text in texts
    ):
        has_clock = pc.any(pc.match_substring(cells, ":")).as_py()
        if not has_clock:
            return cells, pa.nulls(len(cells), pa.string())
    # If the date has a fixed width, slicing is much faster than the regex.
    widths = pc.unique(pc.find_substring(cells, " ")).drop_null().to_pylist()
    match = re.match(_DATE_AND_CLOCK, texts[0]) if texts else None
    if match and widths == [len(match["day"].encode())]:
        byte_ranges = (0, widths[0]), (widths[0] + 1, 200)
        days, clocks = (pc.binary_slice(cells.cast(pa.binary()), *bounds) for bounds in byte_ranges)
        return days.cast(pa.string()), clocks.cast(pa.string(), safe=False)
    fields = pc.extract_regex(cells, _DATE_AND_CLOCK)
    days, clocks = pc.struct_field(fields, "day"), pc.struct_field(fields, "clock")
    # A year at the end of a date with no time of day is not hours and minutes.
    is_year = pc.match_substring_regex(cells, r"^[^:]*[ ,-](19|20)\d\d$")
    return pc.if_else(is_year, cells, days), pc.if_else(is_year, None, clocks)


def _get_dictionary_indices(encoded: Cells) -> Int64Array:
    """Return each cell's dictionary index, or -1 for a null cell."""
    return np.asarray(encoded.indices.fill_null(-1).to_numpy())


def _parse_clock_cells(cells: Cells) -> tuple[Floats, BoolArray]:
    encoded = cells.cast(pa.string()).dictionary_encode()
    texts = encoded.dictionary.to_pylist()
    # Digits alone are HHMMSS or HHMM, often with their leading zeros lost.
    width = max((len(text) for text in texts if text.isdigit()), default=0)
    texts = [text.zfill(width + width % 2) if text.isdigit() else text for text in texts]
    clocks = np.array([*map(parse_clock, texts), (0, True)])[_get_dictionary_indices(encoded)]
    return clocks[:, 0], clocks[:, 1].astype(bool)

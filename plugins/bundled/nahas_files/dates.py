"""Parse calendar dates, and infer the order of their day, month and year fields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

from nahas_files.aliases import normalize_text, parse_month
from nahas_files.options import DateOrder
from nahas_files.raw_table import AmbiguousFormatError

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")
_FILLER_WORDS = re.compile(r"\b(de|del|of|at|as|um|a)\b|(?<=\d)(st|nd|rd|th|er|o)\b|[年月日]")
_WEEKDAY = re.compile(r"^[a-z-]{2,14}\.?,? +(?=.*\d.*[ ./-]\d)")


@dataclass(frozen=True)
class ParsedDate:
    """The candidate dates of one string, by field order."""

    candidates: dict[DateOrder, date]
    needs_order: bool
    """Whether the date depends on the column's field order, unlike `2024-01-02` or `2 Jan 2024`."""


def parse_date(text: str) -> ParsedDate | None:
    """Return the candidate dates of `text`, or None if it is not a date."""
    if len(text) > 48:
        return None
    text = _FILLER_WORDS.sub(" ", normalize_text(text)).strip()
    if re.fullmatch(r"\d{8}", text):
        text = f"{text[:4]}-{text[4:6]}-{text[6:]}"
    elif re.fullmatch(r"\d{4}[-/]\d\d", text):
        text += "-01"
    elif re.fullmatch(r"(\d\d/|[a-z]{3,9}[ /-])\d{4}", text):
        text = f"{text[-4:]}-{text[:-5]}-01"
    elif re.fullmatch(r"[a-z]{3,9}[/-]\d\d", text):
        text = f"01-{text}"
    # A comma between digits belongs to a number such as 1,234.56.
    if not re.fullmatch(r"[a-z\d ./,-]+", text) or re.search(r"\d,\d", text):
        return None
    fields = re.findall(r"[a-z]+|\d+", text)
    if len(fields) == 4 and _WEEKDAY.match(text):
        fields = fields[1:]
    if len(fields) != 3:
        return None
    candidates = {order: day for order in _ORDERS if (day := _build_date(fields, order))}
    has_month_name = not all(map(str.isdigit, fields))
    if has_month_name and "dmy" in candidates:
        candidates.pop("ymd", None)  # 24-Jan-15 is read as day-first
    if not candidates:
        return None
    return ParsedDate(candidates, needs_order=not has_month_name and len(fields[0]) != 4)


def _build_date(fields: Sequence[str], order: DateOrder) -> date | None:
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    if not (year.isdigit() and len(year) in (2, 4) and day.isdigit()):
        return None
    if len(day) > 2 or (month.isdigit() and len(month) > 2):
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        month_number = int(month) if month.isdigit() else parse_month(month) or 0
        parsed_date = date(century + int(year), month_number, int(day))
    except ValueError:
        return None
    return parsed_date if 1700 <= parsed_date.year <= 2200 else None


def infer_date_order(dates: dict[str, ParsedDate], source_name: str) -> DateOrder | None:
    """Return the field order that fits `dates`, or None if no date depends on it.

    `dates` holds a column's distinct dates in file order. Raise `AmbiguousFormatError`, citing
    `source_name`, if two orders fit equally well and give different dates.
    """
    ambiguous_dates = {text: day.candidates for text, day in dates.items() if day.needs_order}
    if not ambiguous_dates:
        return None
    match_counts = {
        order: sum(order in candidates for candidates in ambiguous_dates.values())
        for order in _ORDERS
    }
    orders = [order for order in _ORDERS if match_counts[order] == max(match_counts.values())]

    if "ymd" in orders and len(orders) > 1:
        orders = _filter_by_year_position(orders, list(ambiguous_dates.values()))
    best_order, *alternatives = orders
    for text, candidates in ambiguous_dates.items():
        for alternative in alternatives:
            if (
                best_order in candidates
                and alternative in candidates
                and candidates[best_order] != candidates[alternative]
            ):
                raise AmbiguousFormatError(
                    f"{source_name}: {text} could be {candidates[best_order]:%d %B %Y} or "
                    f"{candidates[alternative]:%d %B %Y}, and no other date shows the field "
                    f'order. Set data.date_order to "{best_order}" or "{alternative}".'
                )
    return best_order


def _filter_by_year_position(
    orders: list[DateOrder], dates: list[dict[DateOrder, date]]
) -> list[DateOrder]:
    """Return the `orders` that remain possible when a two-digit year may be first or last."""

    def get_consecutive_pairs(order: DateOrder) -> list[tuple[date, date]]:
        return list(pairwise(candidates[order] for candidates in dates if order in candidates))

    def is_sorted(order: DateOrder) -> bool:
        return len({current > previous for previous, current in get_consecutive_pairs(order)}) <= 1

    def count_year_changes(order: DateOrder) -> int:
        return sum(
            previous.year != current.year for previous, current in get_consecutive_pairs(order)
        )

    year_last_orders = orders[:-1]
    if is_sorted("ymd") and not any(map(is_sorted, year_last_orders)):
        return ["ymd"]
    is_year_last = any(map(is_sorted, year_last_orders)) and not is_sorted("ymd")
    if is_year_last or count_year_changes("ymd") > count_year_changes(year_last_orders[0]):
        return year_last_orders
    return orders


def get_epoch_day(parsed_date: ParsedDate, order: DateOrder | None) -> int | None:
    """Return days since 1970-01-01, or None if `parsed_date` is invalid in `order`."""
    resolved_date = (
        parsed_date.candidates.get(order)
        if parsed_date.needs_order and order
        else next(iter(parsed_date.candidates.values()))
    )
    return None if resolved_date is None else resolved_date.toordinal() - _EPOCH_ORDINAL

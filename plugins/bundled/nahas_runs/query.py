"""`runs`: filtering, sorting and paging. Imports neither NumPy nor pydantic, to start quickly."""

import json
import math
import operator
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import batched
from typing import Any

import sqlalchemy as sa

from nahas_core.application import (
    NahasError,
    RunStore,
    encode_field,
    format_wall_time,
    schema,
    suggest_name,
)

#: The keys of `where` and `sort`, besides the dotted keys of the config.
FIELD_NAMES = (
    *("run", "created", "data", "symbol", "model", "framework", "normalizer", "horizon", "label"),
    *("tag", "ablation", "study", "parent", "return_r2", "validation_r2", "rmse", "crps"),
)
_SEARCHED_FIELDS = "run", "data", "symbol", "tag", "study"
_CONDITION_PATTERN = re.compile(r"\s*([\w.-]+)\s*(!=|<=|>=|=|<|>|~)\s*(.*?)\s*", re.DOTALL)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MAX_CONDITIONS = 20
_QUERY_BATCH_SIZE = 500
_FIELDS = schema.run_fields.c
# The field that orders the result. Its index is scanned until the page is full.
_SORT_FIELDS = schema.run_fields.alias("sort_fields").c


@dataclass(frozen=True)
class RunSummary:
    run: str
    created: str
    data: str
    model: str
    framework: str | None
    normalizer: str | None
    horizon: int
    label: str
    return_r2: float | None
    ablations: list[str]
    symbol: str | None
    """None for a panel, and for a series without a name."""
    symbols: list[str]
    tags: list[str]
    study: str | None
    parent: str | None
    rmse: float | None
    crps: float | None
    validation_r2: float | None
    """The return R² on the validation split. The other scores are of the test split."""

    def describe_series(self) -> str:
        """Return the symbol, the size of a panel, or else the data source."""
        return self.symbol or (f"{len(self.symbols):,} symbols" if self.symbols else self.data)


def runs(
    limit: int | None = None, *, where: str | Sequence[str] = (), sort: str = "-created"
) -> list[RunSummary]:
    """Return up to `limit` stored runs, by default the newest first.

    Args:
        limit: The maximum number of runs.
        where: Conditions that must all hold, such as `symbol=BTCUSDT` or `window.size>=24`.
        sort: The key to sort by, with a leading `-` for descending order.
    """
    return find_runs(RunStore(), [where] if isinstance(where, str) else where, sort, limit)


def find_runs(
    store: RunStore,
    where: Sequence[str] = (),
    sort: str = "-created",
    limit: int | None = None,
    offset: int = 0,
    search: str = "",
) -> list[RunSummary]:
    """Return what `runs` does, after `offset` runs. Runs without the key `sort` come last.

    `search` is a substring of the id, data source, symbol, study or a tag.
    """
    if len(where) > _MAX_CONDITIONS:
        raise NahasError(f"where takes at most {_MAX_CONDITIONS} conditions; got {len(where)}.")
    conditions = [_parse_condition(condition) for condition in where]
    store.recover_runs()
    if not store.database.exists:
        return []
    sort_key, stop_index = sort.removeprefix("-"), None if limit is None else offset + limit
    is_sqlite = store.database.file is not None
    filters = [_build_filter(*condition, is_sqlite) for condition in conditions]
    if search:
        has_text = _contains_text(search, is_sqlite)
        filters.append(_has_field(_FIELDS.name.in_(_SEARCHED_FIELDS), has_text))

    def select_summaries(connection: sa.Connection) -> list[RunSummary]:
        _check_keys(connection, [sort_key, *(key for key, _, _ in conditions)])
        run_ids = _select_ids(connection, sort, filters, stop_index)
        if sort_key != "created" and len(run_ids) != stop_index:
            lacks_key = ~_has_field(_FIELDS.name == sort_key)
            run_ids += _select_ids(connection, "-created", [*filters, lacks_key], stop_index)
        return _load_summaries(connection, run_ids[offset:stop_index])

    return store.database.view(select_summaries)


def _parse_condition(condition: str) -> tuple[str, str, str]:
    if not (match := _CONDITION_PATTERN.fullmatch(condition)):
        raise NahasError(
            "where takes a key, one of = != < <= > >= ~, and a value, such as model=ridge or "
            f"'return_r2>0'; got {condition!r}."
        )
    return match[1], match[2], match[3]


def _parse_value(key: str, text: str) -> Any:
    """Return the value that `text` stands for: a time (ms), a TOML value, or else `text`."""
    if key == "created":
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            raise NahasError(f"created takes a time such as 2026-01-31; got {text!r}.") from None
        return 1000 * time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    try:
        value = tomllib.loads(f"value = {text}")["value"]
        json.dumps(value, allow_nan=False)  # Dates and infinities stay text.
        return value if not isinstance(value, int) or math.isfinite(value) else text
    except (ValueError, TypeError, OverflowError):
        return text


def _build_filter(
    key: str, comparison: str, value_text: str, is_sqlite: bool
) -> sa.ColumnElement[bool]:
    has_key = _FIELDS.name == key
    if comparison == "~":
        return _has_field(has_key, _contains_text(value_text, is_sqlite))
    text, number = encode_field(_parse_value(key, value_text))
    if compare := _ORDERINGS.get(comparison):
        if number is None:
            raise NahasError(f"{key}{comparison} takes a number; got {value_text!r}.")
        return _has_field(has_key, compare(_FIELDS.number, number))
    # A tag or a symbol can look like a number.
    texts = [encode_field(value_text)[0], *([text] if number is None else [])]
    is_equal: sa.ColumnElement[bool] = _FIELDS.number.is_(None) & _FIELDS.text.in_(texts)
    if number is not None:
        is_equal |= _FIELDS.number == number
    return _has_field(has_key, is_equal) if comparison == "=" else ~_has_field(has_key, is_equal)


def _contains_text(text: str, is_sqlite: bool) -> sa.ColumnElement[bool]:
    # SQLite's LIKE already ignores case, and calling lower() doubles the time of a scan.
    contains = _FIELDS.text.contains if is_sqlite else _FIELDS.text.icontains
    return contains(encode_field(text)[0], autoescape=True)


def _has_field(*conditions: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    return _SORT_FIELDS.run.in_(sa.select(_FIELDS.run).where(*conditions))


def _check_keys(connection: sa.Connection, keys: Iterable[str]) -> None:
    """Raise if one of `keys` is a field of no run."""
    for key in keys:
        query = sa.select(_FIELDS.name).where(_FIELDS.name == key).limit(1)
        if key not in FIELD_NAMES and not connection.scalar(query):
            config_keys = connection.scalars(sa.select(_FIELDS.name).distinct()).all()
            hint = suggest_name(key, [*FIELD_NAMES, *config_keys]).partition("Known")[0]
            raise NahasError(
                f"No run has the key {key!r}. {hint}"
                f"Use a config key such as window.size, or one of: {', '.join(FIELD_NAMES)}."
            )


def _select_ids(
    connection: sa.Connection,
    sort: str,
    filters: Sequence[sa.ColumnElement[bool]],
    limit: int | None,
) -> list[str]:
    """Return the ids of up to `limit` runs that pass `filters` and have the key `sort`."""
    columns = _SORT_FIELDS.number, _SORT_FIELDS.text, _SORT_FIELDS.run
    query = sa.select(_SORT_FIELDS.run).where(_SORT_FIELDS.name == sort.removeprefix("-"), *filters)
    query = query.order_by(*map(sa.desc if sort.startswith("-") else sa.asc, columns))
    row_limit = limit
    while True:  # A run with several tags or symbols has several rows.
        rows = connection.scalars(query.limit(row_limit)).all()
        run_ids = list(dict.fromkeys(rows))
        if not limit or not row_limit or len(rows) < row_limit or len(run_ids) >= limit:
            return run_ids[:limit]
        row_limit *= 4


def _load_summaries(connection: sa.Connection, run_ids: Sequence[str]) -> list[RunSummary]:
    columns, summaries = schema.runs.c, {}
    for batch in batched(run_ids, _QUERY_BATCH_SIZE):
        query = sa.select(columns.id, columns.created, columns.summary).where(columns.id.in_(batch))
        for run_id, creation_time, document in connection.execute(query):
            fields = json.loads(document)
            symbol = fields["symbols"][0] if len(fields["symbols"]) == 1 else None
            created = format_wall_time(creation_time)
            summaries[run_id] = RunSummary(run_id, created, symbol=symbol, **fields)
    return [summaries[run_id] for run_id in run_ids]

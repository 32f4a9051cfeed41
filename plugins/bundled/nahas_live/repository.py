"""Database access for live forecasts and stream state."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import sqlalchemy as sa

from nahas_core.application import (
    FORMAT_VERSION,
    Database,
    check_format,
    get_current_time,
    schema,
)
from nahas_live.state import ForecastRecord, StreamState

#: Mutates a stream's state and its pending records, and returns the records to insert.
StateTransition: TypeAlias = Callable[
    [StreamState, Sequence[ForecastRecord]], Sequence[ForecastRecord]
]

_COLUMNS = schema.live_forecasts.c
_SORT_COLUMNS = _COLUMNS.origin, _COLUMNS.step
_STREAM_FORECASTS_FILTER = _COLUMNS.stream == sa.bindparam("stream_id")
_FORECAST_KEY_FILTER = sa.and_(
    _STREAM_FORECASTS_FILTER,
    _COLUMNS.origin == sa.bindparam("key_origin"),
    _COLUMNS.step == sa.bindparam("key_step"),
)
_SELECT_PENDING = (
    schema.live_forecasts.select()
    .where(
        _STREAM_FORECASTS_FILTER,
        _COLUMNS.origin >= sa.bindparam("start_origin"),
        _COLUMNS.state == "pending",
    )
    .order_by(*_SORT_COLUMNS)
)
_UPDATE_FORECAST = schema.live_forecasts.update().where(_FORECAST_KEY_FILTER)
_DELETE_FORECAST = schema.live_forecasts.delete().where(_FORECAST_KEY_FILTER)
_STREAM_KEY_FILTER = schema.live_streams.c.id == sa.bindparam("stream_id")
_SELECT_STATE = sa.select(*schema.live_streams.c["format", "result"]).where(_STREAM_KEY_FILTER)


@dataclass(frozen=True)
class StreamRepository:
    """The stored forecasts and state of one alias or run on one series."""

    database: Database
    id: str
    name: str
    series: dict[str, Any] | None = None
    """The `[data]` keys that select the series, which the next transition stores."""

    @classmethod
    def list_streams(cls, database: Database, names: Sequence[str] | None = None) -> list[Self]:
        """Return the streams of `names`, or all streams, least recently updated first."""
        columns = schema.live_streams.c
        query = sa.select(columns.id, columns.name).order_by(columns.updated, columns.id)
        if names is not None:
            query = query.where(columns.name.in_(names))
        return [cls(database, row.id, row.name) for row in database.read(query)]

    @property
    def label(self) -> str:
        """A short identifier, which also names the stream's report."""
        return f"{self.name}-{self.id[:8]}"

    def load_state(self) -> StreamState:
        """Return the last committed state, or the initial state of a new stream."""
        return self._parse_state(self.database.read(_SELECT_STATE.params(stream_id=self.id)))

    def apply_transition(self, transition: StateTransition) -> StreamState:
        """Apply `transition` in one transaction, and return the new state."""

        def write_changes(connection: sa.Connection) -> StreamState:
            key = {"stream_id": self.id}
            # The row lock serializes concurrent processes that write the same stream.
            state_rows = connection.execute(_SELECT_STATE.with_for_update(), key).all()
            state = self._parse_state(state_rows)
            state.series = self.series or state.series
            pending_records = self._select_pending(connection, state.oldest_pending_origin)
            new_records = transition(state, pending_records)
            self._update_records(connection, pending_records)
            if new_records:
                new_rows = [record.to_row(self.id) for record in new_records]
                connection.execute(schema.live_forecasts.insert(), new_rows)
            row = {
                "updated": get_current_time(),
                "format": FORMAT_VERSION,
                "result": json.dumps(state.to_json(), allow_nan=False),
            }
            if state_rows:
                connection.execute(
                    schema.live_streams.update().where(_STREAM_KEY_FILTER), row | key
                )
            else:
                connection.execute(
                    schema.live_streams.insert(), {"id": self.id, "name": self.name, **row}
                )
            return state

        return self.database.write(write_changes)

    def list_records(
        self, start_origin: int | None = None, limit: int | None = None
    ) -> list[ForecastRecord]:
        """Return the last `limit` records from `start_origin` (ms) on, oldest first."""
        condition = sa.true() if start_origin is None else _COLUMNS.origin >= start_origin
        return self._select_latest(condition, limit)

    def list_origin_records(self, origin: int | None) -> list[ForecastRecord]:
        """Return every step of the forecast from `origin` (ms)."""
        return self._select_latest(_COLUMNS.origin == origin, None)

    def mark_retired(self) -> None:
        """Exclude the stream from monitoring until its next forecast."""

        def retire_stream(
            state: StreamState, pending_records: Sequence[ForecastRecord]
        ) -> list[ForecastRecord]:
            state.is_retired = True
            return []

        self.apply_transition(retire_stream)

    def list_replaced_records(self) -> list[ForecastRecord]:
        """Return the superseded records, in the order in which they were replaced."""
        table = schema.replaced_forecasts
        query = table.select().where(table.c.stream == self.id).order_by(table.c.serial)
        return [ForecastRecord.from_row(row._mapping) for row in self.database.read(query)]

    def find_latest_before(self, origin: int) -> ForecastRecord | None:
        """Return the last record whose origin precedes `origin` (ms)."""
        return next(iter(self._select_latest(_COLUMNS.origin < origin, 1)), None)

    def list_scored_forecasts(self, run_id: str, limit: int) -> list[ForecastRecord]:
        """Return the last `limit` one-step records in the score of `run_id`, oldest first."""
        condition = sa.and_(
            _COLUMNS.step == 1, _COLUMNS.state == "scored", ~_COLUMNS.late, _COLUMNS.run == run_id
        )
        return self._select_latest(condition, limit)

    def _parse_state(self, rows: Sequence[Any]) -> StreamState:
        if not rows:
            return StreamState()
        check_format(self.name, rows[0].format)
        return StreamState.from_json(json.loads(rows[0].result))

    def _select_pending(
        self, connection: sa.Connection, start_origin: int | None
    ) -> list[ForecastRecord]:
        if start_origin is None:
            return []
        parameters = {"stream_id": self.id, "start_origin": start_origin}
        rows = connection.execute(_SELECT_PENDING, parameters).mappings()
        return [ForecastRecord.from_row(row) for row in rows]

    def _update_records(self, connection: sa.Connection, records: Sequence[ForecastRecord]) -> None:
        """Archive the replaced `records`, and write the outcome of the scored and void ones."""
        updates = []
        for record in records:
            key = {"stream_id": self.id, "key_origin": record.origin, "key_step": record.step}
            if record.state == "replaced":
                connection.execute(schema.replaced_forecasts.insert(), record.to_row(self.id))
                connection.execute(_DELETE_FORECAST, key)
            elif record.state != "pending":
                outcome = {"time": record.time, "actual": record.actual, "state": record.state}
                updates.append(key | outcome)
        if updates:
            connection.execute(_UPDATE_FORECAST, updates)

    def _select_latest(
        self, condition: sa.ColumnElement[bool], limit: int | None
    ) -> list[ForecastRecord]:
        query = schema.live_forecasts.select().where(_COLUMNS.stream == self.id, condition)
        query = query.order_by(*(column.desc() for column in _SORT_COLUMNS)).limit(limit)
        rows = self.database.read(query)
        return [ForecastRecord.from_row(row._mapping) for row in reversed(rows)]

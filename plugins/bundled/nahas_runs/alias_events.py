"""Run aliases, stored as an append-only event log. An alias resolves to its latest event's run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from nahas_core.application import Database, schema

_TABLE = schema.names


@dataclass(frozen=True)
class AliasEvent:
    """An assignment of an alias to the run id `run`, at `time` (ms)."""

    run: str
    action: Literal["promote", "rollback"]
    time: int


def load_alias_histories(database: Database) -> dict[str, list[AliasEvent]]:
    """Return the events of every alias, oldest first."""
    histories: dict[str, list[AliasEvent]] = {}
    for row in database.read(sa.select(_TABLE).order_by(_TABLE.c.name, _TABLE.c.serial)):
        histories.setdefault(row.name, []).append(AliasEvent(row.run, row.action, row.time))
    return histories


def list_rollback_runs(events: Sequence[AliasEvent]) -> list[str]:
    """Return the runs of the promotions that are not undone. The last is the current run."""
    stack: list[str] = []
    for event in events:
        stack = [*stack, event.run] if event.action == "promote" else stack[:-1]
    return stack


def append_alias_event(
    database: Database, name: str, create_event: Callable[[Sequence[AliasEvent]], AliasEvent | None]
) -> list[AliasEvent]:
    """Append `create_event(history)` to the alias `name` unless it is None; return the history."""

    def append_event(connection: sa.Connection) -> list[AliasEvent]:
        query = sa.select(*_TABLE.c["run", "action", "time"]).where(_TABLE.c.name == name)
        history = [AliasEvent(*row) for row in connection.execute(query.order_by(_TABLE.c.serial))]
        if event := create_event(history):
            # Concurrent writers get the same serial, so the second fails and is retried.
            connection.execute(
                _TABLE.insert(), {"name": name, "serial": len(history), **vars(event)}
            )
            history.append(event)
        return history

    return database.write(append_event)

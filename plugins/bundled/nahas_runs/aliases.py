"""`promote`, `rollback` and `names`."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

from nahas_core.application import (
    CommandRegistry,
    NahasError,
    NotFoundError,
    ResultReference,
    RunStore,
    describe_data_source,
    format_wall_time,
    get_current_time,
    suggest_name,
)
from nahas_runs.alias_events import (
    AliasEvent,
    append_alias_event,
    list_rollback_runs,
    load_alias_histories,
)

_logger = logging.getLogger("nahas")


@dataclass(frozen=True)
class AliasHistoryEntry:
    time: str
    action: str
    run: str


@dataclass(frozen=True)
class Alias:
    name: str
    run: str
    history: list[AliasHistoryEntry]
    """Oldest first."""


def _build_alias(name: str, events: Sequence[AliasEvent]) -> Alias:
    history = [
        AliasHistoryEntry(format_wall_time(event.time), event.action, event.run) for event in events
    ]
    return Alias(name, events[-1].run, history)


def _validate_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise NahasError(f"A name must be up to 64 letters, digits and . _ -; got {name!r}.")
    is_run_id = name == "latest" or re.search(r"-[0-9a-f]{10,}$", name)
    if is_run_id or CommandRegistry().find_id_owner(name):
        raise NahasError(f"{name} would be taken for an id. The order is: promote RUN NAME.")


def promote(run: ResultReference, name: str) -> Alias:
    """Point `name` at `run`. It then works wherever an id does, and a running `live` follows it."""
    from nahas_core.application import ResultStore  # `names` and `rollback` need no NumPy.

    _validate_name(name)
    store = ResultStore()
    result = store.load_trained_run(run)
    if result.finetune and result.finetune.recommendation == "rollback":
        _logger.warning("Against advice. %s", result.finetune.sentence)
    if previous_run_id := store.resolve_alias(name):
        old_data = store.load_trained_run(previous_run_id).config["data"]
        new_data = result.config["data"]
        if any(old_data.get(key) != new_data.get(key) for key in ("source", "path", "symbol")):
            _logger.warning(
                "%s was trained on %s, so `live %s` will watch that, and no longer %s. "
                "Its --data or --set chooses otherwise.",
                result.run,
                describe_data_source(new_data),
                name,
                describe_data_source(old_data),
            )

    def create_event(events: Sequence[AliasEvent]) -> AliasEvent | None:
        is_current = events and events[-1].run == result.run
        return None if is_current else AliasEvent(result.run, "promote", get_current_time())

    return _build_alias(name, append_alias_event(store.database, name, create_event))


def rollback(name: str) -> Alias:
    """Undo the latest promotion of `name` that has not been undone."""

    def create_event(events: Sequence[AliasEvent]) -> AliasEvent:
        stack = list_rollback_runs(events)
        if len(stack) < 2:
            raise NahasError(
                f"{name} is at {stack[0]}, with no earlier run to go back to. "
                "`nahas promote` moves it to any run."
            )
        return AliasEvent(stack[-2], "rollback", get_current_time())

    database = RunStore().database
    if name not in (histories := load_alias_histories(database)):
        raise NotFoundError(f"There is no name {name!r}. {suggest_name(name, histories)}")
    return _build_alias(name, append_alias_event(database, name, create_event))


def names() -> list[Alias]:
    """Return every name, with its run and its history."""
    histories = load_alias_histories(RunStore().database)
    return [_build_alias(name, events) for name, events in histories.items()]

"""The hooks and registry of command plugins. Imports neither NumPy nor pydantic."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, Protocol, TypeAlias

from nahas_core.contracts.discovery import (
    DISABLE_VARIABLE,
    LoadedPlugin,
    describe_load_errors,
    hookspec,
    load_plugins,
    select_provider,
)
from nahas_core.contracts.errors import NahasError, NotFoundError


class _HasRun(Protocol):
    @property
    def run(self) -> str: ...


class _HasStudy(Protocol):
    @property
    def study(self) -> str: ...


#: An id, an id prefix, an alias or `latest`; or a result, which stands for its id.
ResultReference: TypeAlias = str | _HasRun | _HasStudy


def get_result_id(reference: ResultReference) -> str:
    """Return `reference` if it is a string, and otherwise the id of its run or study."""
    result_id = getattr(reference, "run", None) or getattr(reference, "study", reference)
    if not isinstance(result_id, str):
        raise NahasError(f"Expected a run, a study or an id; got {type(reference).__name__}.")
    return result_id


@dataclass(frozen=True)
class Command:
    """A Python function `nahas_core.<name>` and its command line `nahas <name>`."""

    name: str
    function: str | None
    """The function, as `"module:attribute"`, which is imported on first use; None for a group."""
    cli: Callable[..., None] | None = None
    """A Typer callback, a `Typer` for a group of subcommands, or None for no command line."""


@dataclass(frozen=True)
class ResultType:
    """How `show` and `export` load and present one kind of stored result."""

    name: str
    """The value of the result's `kind` field."""
    record: str
    """The result class, as `"module:attribute"`."""
    view: str
    """Its `ResultView` class, as `"module:attribute"`."""
    owns_id: Callable[[str], bool] | None = None
    """For a result that is not stored as a run: whether an id is of this type."""
    select_run: str | None = None
    """`select_run(store, name) -> run id`, as `"module:attribute"`: the run that it selects."""


class CommandHooks(Protocol):
    """The hooks of the entry point group `nahas.commands`."""

    @hookspec
    def nahas_commands(self) -> Iterable[Command]:
        """Register commands."""

    @hookspec
    def nahas_result_types(self) -> Iterable[ResultType]:
        """Register the types of the results that the commands store."""


_TRAINED_RUN = ResultType(
    "trained", "nahas_core.pipeline.results:RunResult", "nahas_core.reporting.run:TrainedRunView"
)


class CommandRegistry:
    """The commands and result types of the enabled command plugins, by name."""

    def __init__(self) -> None:
        value_types = {"nahas_commands": Command, "nahas_result_types": ResultType}
        plugins, self.load_errors = load_plugins("nahas.commands", CommandHooks, value_types)
        self.commands: dict[str, Command] = _merge_values(plugins, "nahas_commands", "command")
        self.result_types: dict[str, ResultType] = {
            **_merge_values(plugins, "nahas_result_types", "result type"),
            _TRAINED_RUN.name: _TRAINED_RUN,
        }

    def get_command(self, name: str) -> Command:
        if name not in self.commands:
            raise self._build_missing_error(f"the command {name}")
        return self.commands[name]

    def load_function(self, name: str) -> Any:
        if not (function := self.get_command(name).function):
            raise NotFoundError(f"{name} is a group of commands, and has no function.")
        return resolve_name(function)

    def get_result_type(self, kind: str) -> ResultType:
        if kind not in self.result_types:
            raise self._build_missing_error(f"results of kind {kind!r}")
        return self.result_types[kind]

    def find_id_owner(self, result_id: str) -> ResultType | None:
        """Return the type that stores `result_id` itself, or None if it may be a run."""
        result_types = self.result_types.values()
        return next((x for x in result_types if x.owns_id and x.owns_id(result_id)), None)

    def _build_missing_error(self, subject: str) -> NotFoundError:
        return NotFoundError(
            f"No enabled plugin provides {subject}. Install it, or remove it from "
            f"{DISABLE_VARIABLE}.{describe_load_errors(self.load_errors)}"
        )


def call_command(name: str, *arguments: Any) -> Any:
    """Call the function of the plugin command `name` with `arguments`."""
    return CommandRegistry().load_function(name)(*arguments)


def _merge_values(plugins: list[LoadedPlugin], hook_name: str, noun: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    providers: dict[str, LoadedPlugin] = {}
    for plugin in plugins:
        for value in plugin.values[hook_name]:
            existing = providers.get(value.name)
            subject = f"a {noun} named {value.name}"
            if not existing or select_provider(existing, plugin, subject) is plugin:
                values[value.name], providers[value.name] = value, plugin
    return values

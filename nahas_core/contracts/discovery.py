"""Load entry points and call their hooks. Imports neither NumPy nor pydantic."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import importlib_metadata
import pluggy

from nahas_core.contracts.errors import NahasError

hookspec = pluggy.HookspecMarker("nahas")
hookimpl = pluggy.HookimplMarker("nahas")

DISABLE_VARIABLE = "NAHAS_DISABLE_PLUGINS"
_FIRST_PARTY_DISTRIBUTIONS = {
    f"nahas-{name}"
    for name in (
        "core",
        "torch",
        "keras",
        "evomsn",
        "gamlss",
        "binance",
        "dask",
        "statsmodels",
        "sklearn",
        "chronos",
        "dashboard",
    )
}


@dataclass(frozen=True)
class LoadedPlugin:
    """A plugin and the values that its hooks returned."""

    name: str
    """The distribution name, or the object's name for a plugin that is not installed."""
    version: str
    values: dict[str, list[Any]]
    """The returned values by hook name."""

    @property
    def is_first_party(self) -> bool:
        return self.name in _FIRST_PARTY_DISTRIBUTIONS


def load_plugins(
    group: str, specification: type, value_types: dict[str, type], objects: Iterable[object] = ()
) -> tuple[list[LoadedPlugin], dict[str, str]]:
    """Call the hooks of every enabled entry point in `group`, and of `objects`.

    Args:
        group: The entry point group.
        specification: The class that declares the hooks.
        value_types: The type that each hook must return instances of, by hook name.
        objects: Plugins that are not installed.

    Returns:
        The loaded plugins, and the error of each distribution that failed to load.
    """

    def call_hooks(plugin: object, name: str, version: str) -> LoadedPlugin:
        # One manager per plugin attributes each failure to its plugin.
        manager = pluggy.PluginManager("nahas")
        manager.add_hookspecs(specification)
        try:
            manager.register(plugin)
            manager.check_pending()
        except pluggy.PluginValidationError as error:
            cause = " ".join(str(error).split(" in plugin ")[0].split())
            raise _InvalidPluginError(
                f"The plugin {name} is invalid: {cause}. Fix or uninstall it. The hooks of the "
                f"group {group} take no arguments and are: {', '.join(value_types)}."
            ) from error
        values = {}
        for hook_name, value_type in value_types.items():
            results = getattr(manager.hook, hook_name)()
            values[hook_name] = [value for result in results for value in result]
            for value in values[hook_name]:
                if not isinstance(value, value_type):
                    raise TypeError(
                        f"{hook_name} must return {value_type.__name__} objects; got {value!r}"
                    )
        return LoadedPlugin(name, version, values)

    disabled_names = os.environ.get(DISABLE_VARIABLE, "").replace(",", " ").split()
    entry_points = importlib_metadata.entry_points(group=group)
    plugins, errors = [], {}
    for entry_point in sorted(entry_points, key=lambda item: (item.name != "core", item.name)):
        if entry_point.name in disabled_names:
            continue
        metadata = entry_point.dist.metadata if entry_point.dist else None
        name, version = (metadata["Name"], metadata["Version"]) if metadata else ("?", "?")
        try:
            plugins.append(call_hooks(entry_point.load(), name, version))
        except _InvalidPluginError:
            raise
        except Exception as error:
            errors[name] = f"{type(error).__name__}: {error}"
    for plugin in objects:
        name = getattr(plugin, "__name__", type(plugin).__name__)
        plugins.append(call_hooks(plugin, name, "unversioned"))
    return plugins, errors


def select_provider(existing: LoadedPlugin, new: LoadedPlugin, subject: str) -> LoadedPlugin:
    """Return the third-party one of two plugins that both provide `subject`, or raise."""
    if existing.is_first_party == new.is_first_party:
        raise build_conflict_error(existing, new, subject)
    return new if existing.is_first_party else existing


def build_conflict_error(existing: LoadedPlugin, new: LoadedPlugin, subject: str) -> NahasError:
    return NahasError(
        f"{existing.name} and {new.name} both provide {subject}. Uninstall one of them, disable "
        f"it with {DISABLE_VARIABLE}, or rename what it registers."
    )


def describe_load_errors(errors: dict[str, str]) -> str:
    """Return one sentence per plugin that failed to load, to append to an error message."""
    return "".join(f" {name} failed to load ({error})." for name, error in errors.items())


class _InvalidPluginError(NahasError):
    """A plugin implements a hook that does not exist, or with the wrong signature."""

"""The registry of the installed plugins' components."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Protocol, get_args

from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.components import Component
from nahas_core.contracts.discovery import (
    LoadedPlugin,
    build_conflict_error,
    describe_load_errors,
    load_plugins,
    select_provider,
)
from nahas_core.contracts.errors import NahasError, suggest_name
from nahas_core.contracts.hooks import Hooks

ComponentKind = Literal[
    "data_source",
    "indicator",
    "normalizer",
    "network",
    "trainer",
    "forecaster",
    "distribution",
    "family",
    "link",
    "baseline",
    "engine",
    "request",
    "model_loader",
]
#: The kinds that `model.name` selects among, which share one namespace.
MODEL_KINDS: tuple[ComponentKind, ...] = ("network", "trainer", "forecaster")
_KINDS_BY_HOOK: dict[str, ComponentKind] = {
    f"nahas_{kind}s".replace("familys", "families"): kind for kind in get_args(ComponentKind)
}
# The separately installed plugin of each first-party component, for install hints.
_PLUGINS_BY_COMPONENT = {
    "gamlss": "nahas-gamlss",
    "binance": "nahas-binance",
    "evomsn": "nahas-evomsn",
    "evomsn_like": "nahas-evomsn",
    "dask": "nahas-dask",
    "arima": "nahas-statsmodels",
    "har": "nahas-statsmodels",
    "garch": "nahas-statsmodels",
    "lightgbm": "nahas-sklearn",
    "chronos": "nahas-chronos",
}


class PortablePlugin(Protocol):
    """A plugin object for one model. Its loader rebuilds it from `bundle` in each worker."""

    bundle: Bundle

    @property
    def name(self) -> str:
        """The `model.name` that it registers."""


@dataclass(frozen=True)
class Registration:
    """A component and the plugin that provides it."""

    kind: ComponentKind
    component: Component
    provider: LoadedPlugin

    @property
    def plugin(self) -> str:
        return self.provider.name

    @property
    def version(self) -> str:
        return self.provider.version

    @property
    def is_network(self) -> bool:
        return self.kind == "network"

    @property
    def requires_framework(self) -> bool:
        return self.is_network or self.component.environment is not None


class Registry:
    """The components of this environment and of the uninstalled plugin objects `plugins`."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        self.plugin_objects = list(plugins)
        value_types: dict[str, type] = dict.fromkeys(_KINDS_BY_HOOK, Component)
        loaded_plugins, self.load_errors = load_plugins(
            "nahas", Hooks, value_types, self.plugin_objects
        )
        self.entries: dict[tuple[ComponentKind, str], Registration] = {}
        for plugin in loaded_plugins:
            for hook_name, kind in _KINDS_BY_HOOK.items():
                for component in plugin.values[hook_name]:
                    self._register(Registration(kind, component, plugin))

    def _register(self, registration: Registration) -> None:
        kind, name, plugin = registration.kind, registration.component.name, registration.provider
        subject = f"the {kind.replace('_', ' ')} {name}"
        for conflicting_kind in MODEL_KINDS if kind in MODEL_KINDS else (kind,):
            if existing := self.entries.get((conflicting_kind, name)):
                if kind == "baseline":  # Replacing one would change what a verdict means.
                    raise build_conflict_error(existing.provider, plugin, subject)
                if select_provider(existing.provider, plugin, subject) is not plugin:
                    return
                del self.entries[conflicting_kind, name]
        self.entries[kind, name] = registration

    def get_components(self, kind: ComponentKind) -> dict[str, Component]:
        """Return the components of `kind` by name."""
        return {
            entry.component.name: entry.component
            for entry in self.entries.values()
            if entry.kind == kind
        }

    def list_frameworks(self) -> list[str]:
        trainers = self.get_components("trainer")
        return [name for name, trainer in trainers.items() if trainer.provides_backend]

    def get_models(self) -> dict[str, Registration]:
        """Return the registrations that `model.name` can select, by name."""
        return {
            name: registration
            for (kind, name), registration in self.entries.items()
            if kind in MODEL_KINDS and not registration.component.provides_backend
        }

    def get(self, kind: ComponentKind, name: str) -> Component:
        if (kind, name) not in self.entries:
            raise self.build_unknown_name_error(
                kind.replace("_", " "), name, self.get_components(kind)
            )
        return self.entries[kind, name].component

    def load_model(self, model: object, name: str | None = None) -> PortablePlugin:
        """Return the plugin of a user's `model`, or of the bundle of such a plugin."""
        plugin: PortablePlugin = self.get("model_loader", "custom").load()(model, name)
        return plugin

    def build_unknown_name_error(
        self, noun: str, name: str, known_names: Iterable[str]
    ) -> NahasError:
        """Return the error for an unregistered `name`, with a spelling or install hint."""
        plugin, hint = _PLUGINS_BY_COMPONENT.get(name), suggest_name(name, known_names)
        if plugin and all(entry.plugin != plugin for entry in self.entries.values()):
            hint = (
                f"Run `pip install ./plugins/{plugin}` in the Nahas checkout, and `nahas env sync` "
                "for a framework that has its own environment."
            )
        return NahasError(f"There is no {noun} {name!r}. {hint}{self.describe_load_errors()}")

    def describe_load_errors(self) -> str:
        return describe_load_errors(self.load_errors)

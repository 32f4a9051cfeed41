"""Restricted config keys: those that choose a program, a module or a host.

A config file or a stored run may come from someone else, so only an override may set them.
"""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel

from nahas_core.config.tree import ConfigTree, flatten_config, parse_assignments
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.options import Restricted
from nahas_core.contracts.registry import ComponentKind, Registry

# Restricted whether or not the plugin that reads them is installed.
_CORE_KEYS = ("environments", "study.address", "data.base_url")
_TABLES: dict[ComponentKind, str] = {
    "data_source": "data",
    "normalizer": "normalizer",
    "network": "model",
    "trainer": "model",
    "forecaster": "model",
    "distribution": "distribution",
    "engine": "study",
}


def check_config_file(path: Path, tree: Mapping[str, Any], registry: Registry) -> None:
    """Raise `NahasError` if `tree`, the content of the file `path`, sets a restricted key."""
    values = _find_restricted_values(tree, _get_restricted_keys(registry))
    if not values:
        return
    message = (
        f"{path} sets {_format_keys(values)}, but a file may not choose a program or a host. "
        f"Remove that from the file and, if you trust it, pass: {_format_arguments(values)}"
    )
    for key, python in values.items():
        table, _, framework = key.partition(".")
        if table == "environments" and framework.isidentifier():
            command = shlex.join(["nahas", "env", "add", framework, _format_value(python)])
            message += f"\nOr register it once: {command}"
    raise NahasError(message)


def check_stored_config(
    tree: Mapping[str, Any], overrides: Mapping[str, Any], registry: Registry
) -> None:
    """Raise `NahasError` if a run's config `tree` has a restricted key that `overrides` lacks.

    A run stores every default, so a value that equals the plugin's default is accepted.
    """
    defaults, overridden = _get_restricted_keys(registry), flatten_config(overrides)
    values = {
        key: value
        for key, value in _find_restricted_values(tree, defaults).items()
        if key not in overridden and value not in defaults.get(key, ())
    }
    if values:
        raise NahasError(
            f"The run was trained with {_format_keys(values)}, but a stored run may not choose a "
            f"program or a host. If you trust it, pass: {_format_arguments(values)}"
        )


def _get_restricted_keys(registry: Registry) -> dict[str, list[Any]]:
    """Map each restricted dotted key to the defaults that installed components give it."""
    defaults: dict[str, list[Any]] = {key: [] for key in _CORE_KEYS}
    for entry in registry.entries.values():
        if entry.kind in _TABLES:
            for name, default in _find_marked_fields(entry.component.options):
                defaults.setdefault(f"{_TABLES[entry.kind]}.{name}", []).append(default)
    return defaults


def _find_marked_fields(schema: type[BaseModel]) -> Iterator[tuple[str, Any]]:
    """Yield the name (and any alias) and the default of each field marked `Restricted`."""
    for name, field in schema.model_fields.items():
        if any(map(_has_marker, [*field.metadata, field.annotation])):
            aliases = getattr(field.validation_alias, "choices", [field.validation_alias])
            yield from ((key, field.default) for key in [name, *aliases] if isinstance(key, str))


def _has_marker(annotation: Any) -> bool:
    return annotation is Restricted or any(map(_has_marker, get_args(annotation)))


def _find_restricted_values(tree: Mapping[str, Any], restricted: Mapping[str, Any]) -> ConfigTree:
    """Return the entries of `tree`, by dotted key, that set or vary a key in `restricted`."""

    def is_restricted(key: str, value: Any) -> bool:
        # `merge_config` drops the quotes in a dotted key.
        key = key.replace('"', "").removeprefix("study.grid.").removeprefix("study.search.")
        key = key.replace("data.covariates.", "data.")  # A covariate takes the keys of a source.
        if value is not None and any(f"{key}.".startswith(f"{name}.") for name in restricted):
            return True
        if isinstance(value, Mapping):
            return any(is_restricted(f"{key}.{name}", item) for name, item in value.items())
        return isinstance(value, list) and any(is_restricted(key, item) for item in value)

    return {key: value for key, value in flatten_config(tree).items() if is_restricted(key, value)}


def _format_keys(values: ConfigTree) -> str:
    return ", ".join(map(_format_value, values))


def _format_arguments(values: ConfigTree) -> str:
    assignments = (f"{_format_value(key)}={_format_value(value)}" for key, value in values.items())
    return " ".join(f"--set {shlex.quote(assignment)}" for assignment in assignments)


def _format_value(value: Any) -> str:
    """Format `value` so that `--set` parses it back, with control characters escaped."""
    is_printable = isinstance(value, str) and value.isprintable()
    if is_printable and parse_assignments([f"key={value}"]) == {"key": value}:
        return str(value)
    return _format_toml(value)


def _format_toml(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{json.dumps(key)} = {_format_toml(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_format_toml, value)) + "]"
    return json.dumps(value, default=str)

"""Reads, merges and flattens config trees: nested dicts from TOML files and overrides."""

import glob
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any, TypeAlias

from nahas_core.contracts.errors import NahasError

ConfigTree: TypeAlias = dict[str, Any]


def read_toml(path: Path) -> ConfigTree:
    """Read the config file `path`, and resolve relative paths against its directory."""
    try:
        tree = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise NahasError(f"There is no file {path}. `nahas init` writes a config.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise NahasError(f"{path} is not valid TOML in UTF-8: {error}. Correct it.") from None
    return resolve_paths(tree, path.absolute().parent)


def parse_assignments(assignments: Iterable[str]) -> ConfigTree:
    """Parse `key=value` strings as overrides. A value that is not valid TOML stays a string."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = (token.strip() for token in assignment.partition("="))
        if not equals or not key:
            raise NahasError(f"--set takes key=value, such as window.size=48; got {assignment!r}.")
        try:
            overrides[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key] = text
    return overrides


def merge_config(tree: Mapping[str, Any], overrides: Mapping[str, Any]) -> ConfigTree:
    """Return `tree` with `overrides` applied recursively. Override keys may be dotted or nested."""
    result = dict(tree)
    for dotted_key, value in overrides.items():
        key, dot, subkey = dotted_key.partition(".")
        override = {subkey.replace('"', ""): value} if dot else value
        if isinstance(override, Mapping):
            existing = result.get(key)
            override = merge_config(existing if isinstance(existing, Mapping) else {}, override)
        result[key] = override
    return result


def flatten_config(tree: Mapping[str, Any], prefix: str = "") -> ConfigTree:
    """Return `tree` as a flat mapping whose dotted keys start with `prefix`."""
    flat: ConfigTree = {}
    for key, value in tree.items():
        is_table = isinstance(value, Mapping)
        flat |= flatten_config(value, f"{prefix}{key}.") if is_table else {f"{prefix}{key}": value}
    return flat


def resolve_paths(tree: Mapping[str, Any], directory: Path) -> ConfigTree:
    """Return `tree` in nested form, with relative paths resolved against `directory`."""

    def resolve_path(value: Any) -> Any:
        if not isinstance(value, str | PurePath):
            return value
        path = Path(value).expanduser()
        # Not resolved: a virtual environment's interpreter must remain a symbolic link.
        is_pattern = glob.has_magic(str(path)) and not (directory / path).exists()
        return str(Path(glob.escape(str(directory)) if is_pattern else directory) / path)

    def normalize_value(value: Any, keys: tuple[str, ...]) -> Any:
        if isinstance(value, dict):
            return {key: normalize_value(item, (*keys, key)) for key, item in value.items()}
        if hasattr(value, "tolist"):  # NumPy's numbers and arrays
            value = value.tolist()
        if isinstance(value, list | tuple | range):
            return [normalize_value(item, keys) for item in value]
        is_path = (
            keys[-2:] in (("data", "path"), ("covariates", "path")) or keys[0] == "environments"
        )
        return resolve_path(value) if is_path else value

    return {key: normalize_value(value, (key,)) for key, value in merge_config({}, tree).items()}

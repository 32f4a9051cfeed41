"""Validates config tables, and converts pydantic's errors to messages that name the config key."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from nahas_core.contracts.errors import NahasError, suggest_name

Table = TypeVar("Table", bound=BaseModel)


class UnknownKeyError(NahasError):
    """The config contains `key`, a dotted key that no schema declares."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


def validate_table(
    schema: type[Table],
    values: Mapping[str, Any],
    table: str = "",
    *,
    owner: str = "",
    beside: Iterable[str] = (),
) -> Table:
    """Validate `values` against `schema`, or raise `NahasError`.

    For error messages, `table` is the key prefix, `owner` names the component that declares the
    keys, and `beside` lists the table's other valid keys.
    """
    try:
        return schema.model_validate(values)
    except ValidationError as validation_error:
        # Report unknown keys first: a misspelled key also causes a missing-key error.
        error = min(validation_error.errors(), key=lambda error: error["type"] != "extra_forbidden")
    path = [segment for segment in error["loc"] if isinstance(segment, str)]
    key = ".".join([table, *path] if table else path)
    owner_suffix = f" for {owner}" if owner else ""
    if error["type"] == "extra_forbidden":
        valid_keys = [*beside, *_list_schema_keys(schema, path[:-1])]
        prefix = key.removesuffix(path[-1])
        if not prefix:
            # An unknown top-level key usually lacks its table prefix.
            candidates = (
                f"{name}.{path[-1]}"
                for name in valid_keys
                if path[-1] in _list_schema_keys(schema, [name])
            )
            if candidate := next(candidates, None):
                raise UnknownKeyError(key, f"Unknown key {key}. Did you mean {candidate}?")
        hint = suggest_name(path[-1], valid_keys).replace("Did you mean ", f"Did you mean {prefix}")
        raise UnknownKeyError(key, f"Unknown key {key}{owner_suffix}. {hint}")
    if error["type"] == "missing":
        hint = f"Set it in the config, or with --set {key}=..."
        if len(path) < len(error["loc"]):  # --set cannot index an array of tables.
            hint = f"Add it to each table of {key.rpartition('.')[0]}."
        raise NahasError(f"{key} is needed{owner_suffix}. {hint}")
    if error["type"] == "value_error":
        raise NahasError(f"{key}: {error['msg'].removeprefix('Value error, ')}.")
    requirement = "should be a table" if error["type"] == "model_type" else error["msg"]
    raise NahasError(f"{key} {requirement.removeprefix('Input ')}; got {error['input']!r:.60}.")


def _list_schema_keys(schema: Any, path: list[str]) -> list[str]:
    for name in path:
        schema = schema.model_fields[name].annotation
    return list(getattr(schema, "model_fields", ()))

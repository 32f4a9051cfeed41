"""`init`."""

import json
import os
from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from nahas_core.application import Config, NahasError
from nahas_core.plugin import Options, Registry

_TABLES = (
    "data",
    "window",
    "split",
    "normalizer",
    "model",
    "train",
    "distribution",
    "costs",
    "study",
)


def init(path: str | PathLike[str] = "nahas.toml", data: str | PathLike[str] | None = None) -> Path:
    """Write a config that lists every key with its default. Without `data` it uses the sample."""
    config_path = Path(path).absolute()
    if config_path.suffix.lower() != ".toml":
        raise NahasError(f"A config's name ends in .toml. For prices, use --data {path}.")
    data_values = {"source": "sample"}
    if data is not None:
        data_values = {"source": "file", "path": os.path.relpath(data, config_path.parent)}
    defaults, registry = Config(), Registry()
    components = {
        "data": registry.get("data_source", defaults.data.source),
        "normalizer": registry.get("normalizer", defaults.normalizer.name),
        "model": registry.get_models()[defaults.model.name].component,
    }
    schemas = {table: [type(getattr(defaults, table))] for table in _TABLES}
    for table, component in components.items():
        schemas[table].append(component.options)
    try:
        with config_path.open("x", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in _iterate_lines(data_values, schemas))
    except FileExistsError:
        raise NahasError(
            f"{config_path} already exists. Give another name, or delete it."
        ) from None
    return config_path


def _iterate_lines(data: dict[str, str], schemas: dict[str, list[type[Options]]]) -> Iterator[str]:
    yield "# Run with `nahas train`. A key that is commented out shows its default."
    yield "# `nahas plugins` lists the keys of other sources, normalizers and models."
    for table, table_schemas in schemas.items():
        # The table alone would enable a distribution.
        yield f"\n# [{table}]" if table == "distribution" else f"\n[{table}]"
        for schema in table_schemas:
            for key, field in schema.model_fields.items():
                is_set = table == "data" and key in data
                value = data[key] if is_set else field.get_default(call_default_factory=True)
                text = "..." if value is None else json.dumps(value, ensure_ascii=False)
                yield (
                    f"{'' if is_set else '# '}{key} = {text}".ljust(28) + f" # {field.description}"
                )

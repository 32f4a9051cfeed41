"""The components installed in an environment, as reported by its worker."""

import platform
import sys
from typing import Any, Self

from nahas_core.contracts.records import Record
from nahas_core.contracts.registry import Registry


class ComponentInfo(Record):
    kind: str
    name: str
    plugin: str
    version: str
    summary: str
    uses_training: bool = True
    options: dict[str, Any]
    """The JSON schema of each key."""


class Inventory(Record):
    python: str
    python_version: str
    components: list[ComponentInfo]
    broken: dict[str, str]
    """The error message of each plugin that failed to load."""

    @classmethod
    def from_registry(cls, registry: Registry) -> Self:
        components = [
            ComponentInfo(
                kind="framework" if entry.component.provides_backend else entry.kind,
                name=entry.component.name,
                plugin=entry.plugin,
                version=entry.version,
                summary=entry.component.summary,
                uses_training=entry.component.uses_training,
                options=entry.component.options.model_json_schema()["properties"],
            )
            for entry in registry.entries.values()
        ]
        return cls(
            python=sys.executable,
            python_version=platform.python_version(),
            components=sorted(components, key=lambda component: component.kind),
            broken=registry.load_errors,
        )


class FrameworkInfo(Record):
    versions: dict[str, str]
    gpus: list[str]

"""The interpreter of each framework on this machine."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

import platformdirs

from nahas_core.config.atomic_write import write_atomically
from nahas_core.config.resolution import FRAMEWORK_PLUGINS
from nahas_core.config.settings import Settings
from nahas_core.contracts.errors import NahasError, suggest_name
from nahas_core.contracts.registry import Registry


@dataclass(frozen=True)
class Environment:
    python: str
    extras: list[str] = field(default_factory=list)
    """Additional requirements from `env create`, which `env sync` reinstalls."""
    directory: str | None = None
    """The directory that `env create` made; None for an environment from `env add`."""


def _get_registry_path() -> Path:
    # Never in NAHAS_HOME, which may come from someone else.
    return platformdirs.user_config_path("nahas", appauthor=False) / "environments.json"


def read_environments() -> dict[str, Environment]:
    """Return the user's registered environments by framework."""
    path = _get_registry_path()
    try:
        records = json.loads(path.read_bytes())
        return {name: Environment(**record) for name, record in records.items()}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, TypeError, AttributeError):
        raise NahasError(f"{path} is corrupt. Delete it and run `nahas env add`.") from None


def write_environments(environments: Mapping[str, Environment]) -> None:
    """Replace the user's registered environments with `environments`."""
    records = {name: asdict(environment) for name, environment in environments.items()}
    write_atomically(_get_registry_path(), json.dumps(records, indent=1).encode())


def get_sibling_frameworks(framework: str) -> list[str]:
    """Return the frameworks that the plugin of `framework` provides, including `framework`."""
    plugin = FRAMEWORK_PLUGINS.get(framework)
    return [name for name, provider in FRAMEWORK_PLUGINS.items() if provider == plugin] or [
        framework
    ]


def get_interpreters(configured: Mapping[str, str]) -> dict[str, str]:
    """Return the interpreters by framework. `configured` overrides the registered ones."""
    for name in configured.keys() - FRAMEWORK_PLUGINS.keys():
        if (hint := suggest_name(name, FRAMEWORK_PLUGINS)).startswith("Did you mean"):
            raise NahasError(f"Unknown framework in environments.{name}. {hint}")
    sibling_interpreters = {
        sibling: python
        for name, python in configured.items()
        for sibling in get_sibling_frameworks(name)
    }
    registered = {name: environment.python for name, environment in read_environments().items()}
    return registered | sibling_interpreters | dict(configured)


def select_framework(settings: Settings, available: Sequence[str], registry: Registry) -> Settings:
    """Resolve `train.framework = "auto"` to the first of `available`, if the model needs one."""
    model = registry.get_models().get(settings.model.name)
    if settings.train.framework != "auto" or model is None or not model.requires_framework:
        return settings
    if model.component.environment:
        return settings.with_values("train", framework=model.component.environment)
    ranked = [name for name in FRAMEWORK_PLUGINS if name in available] + list(available)
    return settings.with_values("train", framework=ranked[0]) if ranked else settings

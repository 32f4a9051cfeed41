"""`plugins` and `doctor`."""

from collections.abc import Callable, Mapping
from functools import partial

from nahas_core.application import (
    CommandRegistry,
    Config,
    Input,
    Inventory,
    NahasError,
    Overrides,
    Record,
    RunStore,
    StudySettings,
    WorkerClient,
    Workspace,
)
from nahas_core.plugin import Registry, WorkerSpec


class Check(Record):
    name: str
    ok: bool
    detail: str


class Diagnosis(Record):
    ok: bool
    checks: list[Check]


def plugins() -> Inventory:
    """Return the components installed in this environment, with their config keys."""
    inventory = Inventory.from_registry(Registry())
    return inventory.model_copy(update={"broken": inventory.broken | CommandRegistry().load_errors})


def doctor(config: Input = None, settings: Overrides = None) -> Diagnosis:
    """Check the store, and start every framework in its environment."""
    workspace = Workspace()
    loaded_config, _ = workspace.load_config(config, settings)
    interpreters, registry = workspace.get_interpreters(loaded_config), workspace.registry
    probes: dict[str, Callable[[], str]] = {
        "store": _describe_store,
        "core": partial(describe_environment, loaded_config, None, None),
    }
    for name in dict.fromkeys([*registry.list_frameworks(), *interpreters]):
        probes[name] = partial(describe_environment, loaded_config, interpreters.get(name), name)
    checks = [_run_check(name, probe) for name, probe in probes.items()]
    return Diagnosis(ok=all(check.ok for check in checks), checks=checks)


def _run_check(name: str, probe: Callable[[], str]) -> Check:
    try:
        return Check(name=name, ok=True, detail=probe())
    except NahasError as error:
        return Check(name=name, ok=False, detail=str(error))


def _describe_store() -> str:
    store = RunStore()
    store.check_ready()
    return f"{store.database.name}, {store.count_runs():,} runs; directories in {store.home}"


def describe_environment(config: Config, python: str | None, framework: str | None) -> str:
    """Start a worker with `python`, and describe its versions and GPUs. Raise on any failure."""
    engine = Workspace().create_engine(StudySettings())  # The local engine, whatever `config` has.
    with WorkerClient(engine, WorkerSpec(python), config.study.start_timeout) as client:
        inventory = client.get_inventory()
        if inventory.broken:
            failures = "; ".join(f"{name} ({error})" for name, error in inventory.broken.items())
            raise NahasError(f"In {inventory.python}, reinstall what failed to load: {failures}.")
        versions: Mapping[str, str] = {
            "Python": inventory.python_version,
            **{component.plugin: component.version for component in inventory.components},
        }
        gpu_names = ""
        if framework:
            framework_info = client.start_framework(framework)
            versions = {**versions, **framework_info.versions}
            gpu_names = f"; {', '.join(framework_info.gpus) or 'no GPU'}"
    listing = ", ".join(f"{name} {version}" for name, version in versions.items())
    return f"{inventory.python}: {listing}{gpu_names}"

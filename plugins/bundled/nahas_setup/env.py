"""`env create`, `env sync`, `env add`, `env list` and `env remove`."""

import shutil
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import platformdirs

from nahas_core.application import (
    FRAMEWORK_PLUGINS,
    Config,
    Environment,
    NahasError,
    Record,
    StudySettings,
    get_sibling_frameworks,
    read_environments,
    suggest_name,
    write_environments,
)
from nahas_core.plugin import Registry
from nahas_setup.doctor import describe_environment
from nahas_setup.installer import (
    anchor_path,
    create_environment,
    find_interpreter,
    install_packages,
    list_requirements,
)

# A framework's first import compiles it, which takes far longer than later ones.
_FIRST_START_SECONDS = 300


class BuiltEnvironment(Record):
    frameworks: list[str]
    python: str
    detail: str


class RegisteredEnvironment(Record):
    framework: str
    python: str
    directory: str | None
    """The directory that `env create` created; None for an environment from `env add`."""


class RemovedEnvironment(Record):
    frameworks: list[str]
    python: str
    deleted_directory: str | None


def env_create(
    framework: str,
    *,
    path: str | PathLike[str] | None = None,
    python: str | PathLike[str] | None = None,
    source: str | None = None,
    extras: Sequence[str] = (),
    progress: bool = False,
) -> BuiltEnvironment:
    """Build a virtual environment for `framework`, with the plugins in use, and register it.

    `path` is its directory; by default, one in the user's data directory.
    `python` is an interpreter or a version; by default, one that the framework supports.
    `source` is a checkout, a wheel directory or a git URL; by default, where the core came from.
    `extras` are further requirements, such as a version of the framework.
    """
    plugin = _get_plugin_name(framework)
    packages = list_requirements(plugin, source, Registry())
    _check_replaceable(framework)
    directory = Path(path or get_default_directory(framework)).absolute()
    if directory.exists():
        raise NahasError(f"{directory} already exists. Delete it, or give another --path.")
    base_python = anchor_path(str(python)) if python else find_interpreter(plugin)
    try:
        interpreter = str(create_environment(directory, base_python))
        environment = Environment(interpreter, [*map(anchor_path, extras)], str(directory))
        install_packages(interpreter, ["--", *packages, *environment.extras], progress)
        return _verify_and_register(framework, environment)
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise


def env_sync(
    framework: str, *, source: str | None = None, progress: bool = False
) -> BuiltEnvironment:
    """Update the environment of `framework` to this one's core and plugins, from `source`."""
    packages = list_requirements(_get_plugin_name(framework), source, Registry())
    environment = _get_environment(framework)
    # Another commit can have the same version number, so reinstall unconditionally.
    install_packages(environment.python, ["--reinstall", "--no-deps", "--", *packages], progress)
    install_packages(environment.python, ["--", *packages, *environment.extras], progress)
    return _verify_and_register(framework, environment)


def env_add(framework: str, python: str | PathLike[str]) -> BuiltEnvironment:
    """Register the existing interpreter `python` for `framework`, if the framework starts in it."""
    _get_plugin_name(framework)
    _check_replaceable(framework)
    path = Path(python).expanduser()
    # Not resolved: a virtual environment's interpreter is a symbolic link.
    interpreter = Path(shutil.which(python) or path).absolute()
    return _verify_and_register(framework, Environment(str(interpreter)))


def env_list() -> list[RegisteredEnvironment]:
    """List the registered environment of each framework, without starting any."""
    return [
        RegisteredEnvironment(framework=name, python=entry.python, directory=entry.directory)
        for name, entry in read_environments().items()
    ]


def env_remove(framework: str) -> RemovedEnvironment:
    """Unregister the environment of `framework`, and delete it only if `env create` created it."""
    environment, frameworks = _get_environment(framework), get_sibling_frameworks(framework)
    remaining = {
        name: entry for name, entry in read_environments().items() if name not in frameworks
    }
    directory = environment.directory
    if directory and _is_deletable(Path(directory), [entry.python for entry in remaining.values()]):
        shutil.rmtree(directory)
    else:
        directory = None
    write_environments(remaining)
    return RemovedEnvironment(
        frameworks=frameworks, python=environment.python, deleted_directory=directory
    )


def get_default_directory(framework: str) -> Path:
    """Return the directory in which `env create` builds `framework` by default."""
    data_directory = platformdirs.user_data_path("nahas", appauthor=False)
    return data_directory / "environments" / get_sibling_frameworks(framework)[0]


def _is_deletable(directory: Path, interpreters: Sequence[str]) -> bool:
    """Return whether `directory` is a virtual environment that holds none of `interpreters`."""
    is_in_use = any(Path(python).is_relative_to(directory) for python in interpreters)
    return (directory / "pyvenv.cfg").is_file() and not directory.is_symlink() and not is_in_use


def _get_environment(framework: str) -> Environment:
    _get_plugin_name(framework)
    environment = read_environments().get(framework)
    if environment is None:
        raise NahasError(f"{framework} has no environment. Run `nahas env create {framework}`.")
    return environment


def _check_replaceable(framework: str) -> None:
    """Refuse to replace an entry whose directory `env remove` could then no longer delete."""
    environment = read_environments().get(framework)
    if environment and environment.directory and Path(environment.directory).exists():
        raise NahasError(
            f"{environment.directory} already exists. Run `nahas env sync {framework}` to update "
            f"it, or `nahas env remove {framework}` to delete it."
        )


def _get_plugin_name(framework: str) -> str:
    if framework not in FRAMEWORK_PLUGINS:
        raise NahasError(
            f"Unknown framework {framework!r}. {suggest_name(framework, FRAMEWORK_PLUGINS)}"
        )
    return FRAMEWORK_PLUGINS[framework]


def _verify_and_register(framework: str, environment: Environment) -> BuiltEnvironment:
    config = Config(study=StudySettings(start_timeout=_FIRST_START_SECONDS))
    detail = describe_environment(config, environment.python, framework)
    write_environments(
        read_environments() | dict.fromkeys(get_sibling_frameworks(framework), environment)
    )
    return BuiltEnvironment(
        frameworks=get_sibling_frameworks(framework), python=environment.python, detail=detail
    )

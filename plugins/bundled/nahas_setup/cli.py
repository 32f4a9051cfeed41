"""Registers the commands `init`, `plugins`, `doctor` and `env`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from nahas_core.application import (
    Command,
    JsonOption,
    SetOption,
    TextTable,
    hookimpl,
    parse_overrides,
    print_json,
    print_line,
    print_table,
)

if TYPE_CHECKING:
    from nahas_setup.env import BuiltEnvironment

env_app = typer.Typer(help="Give a framework its own environment.", no_args_is_help=True)

FrameworkArgument = Annotated[str, typer.Argument(help="torch, keras or tensorflow.")]
SourceOption = Annotated[
    str | None,
    typer.Option(
        "--from", help="A checkout, wheel directory or git URL; by default the core's own."
    ),
]


def write_config(
    path: Annotated[str, typer.Argument(help="Where to write it.")] = "nahas.toml",
    data: Annotated[str | None, typer.Option(metavar="FILE", help="The prices to use.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a commented config."""
    from nahas_setup.init import init

    config_path = init(path, data)
    if as_json:
        print_json({"config": str(config_path)})
    else:
        print_line(f"Wrote {config_path}. Edit it, then give it to `nahas train`.")


def list_plugins(as_json: JsonOption = False) -> None:
    """List the installed components and their config keys."""
    from nahas_setup.doctor import plugins

    inventory = plugins()
    if as_json:
        print_json(inventory)
        return
    rows = []
    for component in inventory.components:
        defaults = {key: schema.get("default") for key, schema in component.options.items()}
        keys = [
            key if value is None else f"{key}={json.dumps(value)}"
            for key, value in defaults.items()
        ]
        description = "\n".join(filter(None, [component.summary, ", ".join(keys)]))
        rows.append(
            [component.kind.replace("_", " "), component.name, component.plugin, description]
        )
    print_table(TextTable(["Kind", "Name", "Plugin", "Summary and keys"], rows, 4))
    for name, error in inventory.broken.items():
        print_line(f"{name} failed to load ({error}). Reinstall or uninstall it.")


def check_installation(
    config: Annotated[str | None, typer.Argument(help="A config to check.")] = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the store, each environment and its GPUs. Exits with 1 if anything is wrong."""
    from nahas_setup.doctor import doctor

    diagnosis = doctor(config, parse_overrides(assignments))
    if as_json:
        print_json(diagnosis)
    else:
        rows = [
            [check.name, "ok" if check.ok else "PROBLEM", check.detail]
            for check in diagnosis.checks
        ]
        print_table(TextTable(["Check", "State", "Detail"], rows, 3))
    raise typer.Exit(0 if diagnosis.ok else 1)


def _print_environment(environment: "BuiltEnvironment", as_json: bool) -> None:
    if as_json:
        print_json(environment)
    else:
        print_line(
            f"Jobs for {' and '.join(environment.frameworks)} now run in {environment.detail}"
        )


@env_app.command("create")
def create_environment(
    framework: FrameworkArgument,
    path: Annotated[
        str | None, typer.Option(help="Its directory; by default in the user data directory.")
    ] = None,
    python: Annotated[
        str | None, typer.Option(help="An interpreter or version; by default a supported one.")
    ] = None,
    source: SourceOption = None,
    extras: Annotated[
        list[str] | None, typer.Option("--with", help="Another requirement, such as torch==2.11.0.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Build a framework's environment, with the plugins in use, and register it."""
    from nahas_setup.env import env_create

    environment = env_create(
        framework, path=path, python=python, source=source, extras=extras or (), progress=True
    )
    _print_environment(environment, as_json)


@env_app.command("sync")
def sync_environment(
    framework: FrameworkArgument, source: SourceOption = None, as_json: JsonOption = False
) -> None:
    """Bring a framework's environment up to this one's core and plugins."""
    from nahas_setup.env import env_sync

    _print_environment(env_sync(framework, source=source, progress=True), as_json)


@env_app.command("add")
def add_environment(
    framework: FrameworkArgument,
    python: Annotated[str, typer.Argument(help="The environment's interpreter.")],
    as_json: JsonOption = False,
) -> None:
    """Check an existing environment and register it for a framework."""
    from nahas_setup.env import env_add

    _print_environment(env_add(framework, python), as_json)


@env_app.command("list")
def list_environments(as_json: JsonOption = False) -> None:
    """List the registered environments."""
    from nahas_setup.env import env_list

    environments = env_list()
    if as_json:
        print_json(environments)
    elif environments:
        rows = [
            [entry.framework, "created" if entry.directory else "added", entry.python]
            for entry in environments
        ]
        print_table(TextTable(["Framework", "Origin", "Interpreter"], rows, 3))
    else:
        print_line("No environment is registered. Run `nahas env create` or `nahas env add`.")


@env_app.command("remove")
def remove_environment(framework: FrameworkArgument, as_json: JsonOption = False) -> None:
    """Unregister a framework's environment, and delete it if `env create` built it."""
    from nahas_setup.env import env_remove

    removed = env_remove(framework)
    if as_json:
        print_json(removed)
    else:
        deleted = removed.deleted_directory or "no files"
        print_line(f"Unregistered {' and '.join(removed.frameworks)}, and deleted {deleted}.")


@hookimpl
def nahas_commands() -> list[Command]:
    return [
        Command("init", "nahas_setup.init:init", write_config),
        Command("plugins", "nahas_setup.doctor:plugins", list_plugins),
        Command("doctor", "nahas_setup.doctor:doctor", check_installation),
        Command("env", None, env_app),
        Command("env_create", "nahas_setup.env:env_create"),
        Command("env_sync", "nahas_setup.env:env_sync"),
        Command("env_add", "nahas_setup.env:env_add"),
        Command("env_list", "nahas_setup.env:env_list"),
        Command("env_remove", "nahas_setup.env:env_remove"),
    ]

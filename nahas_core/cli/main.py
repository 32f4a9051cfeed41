"""The `nahas` command."""

import sys
from typing import Annotated, NoReturn

import typer

from nahas_core import NahasError, __version__
from nahas_core.cli import runs

_INTERRUPT_STATUS = 130


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"nahas {__version__}")
        raise typer.Exit


def _parse_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Does this forecaster have skill, or did it learn to copy the last price?"""


def create_app(requested_name: str | None = None) -> typer.Typer:
    """Return the command line. Plugins are not loaded if the core provides `requested_name`."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_parse_global_options)
    commands = dict(runs.COMMANDS)
    if requested_name not in commands:
        from nahas_core.contracts.commands import CommandRegistry

        for name, command in CommandRegistry().commands.items():
            if command.cli:
                commands.setdefault(name, command.cli)
    if requested_name in commands:
        commands = {requested_name: commands[requested_name]}
    for name, callback in commands.items():
        if isinstance(callback, typer.Typer):
            app.add_typer(callback, name=name)
        else:
            app.command(name)(callback)
    return app


def main() -> None:
    try:
        try:
            app = create_app(sys.argv[1] if len(sys.argv) > 1 else None)
            # Commands expand their own glob patterns, so Typer must not do it first on Windows.
            app(prog_name="nahas", windows_expand_args=False)
        except SystemExit as exit_request:
            if exit_request.code == _INTERRUPT_STATUS:  # Typer converts Ctrl-C to this status.
                raise KeyboardInterrupt from None
            sys.stdout.flush()
            raise
    except NahasError as error:
        _exit_with_message(f"Error: {error}", 2)
    except OSError as error:
        _exit_with_message(f"Error: {error.strerror or error}: {error.filename or 'stdout'}.", 2)
    except KeyboardInterrupt:
        _exit_with_message(
            "Interrupted. What was finished is stored, and a study or a sync can be resumed.",
            _INTERRUPT_STATUS,
        )


def _exit_with_message(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)

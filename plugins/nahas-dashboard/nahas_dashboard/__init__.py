"""Registers the `ui` command."""

from typing import Annotated

import typer

from nahas_core.application import Command, hookimpl


def run_dashboard(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free port.")] = 8700,
    host: Annotated[
        str, typer.Option(help="The address to bind. Any but loopback needs NAHAS_UI_TOKEN.")
    ] = "127.0.0.1",
    prefix: Annotated[str, typer.Option(help="The URL prefix, such as /nahas.")] = "",
    allowed_hosts: Annotated[
        list[str] | None,
        typer.Option("--allow-host", metavar="NAME", help="Also accept this Host header."),
    ] = None,
) -> None:
    """Serve a read-only dashboard of runs, studies, live streams and data."""
    from nahas_dashboard.server import ui

    ui(port, host=host, prefix=prefix, allowed_hosts=allowed_hosts or ())


@hookimpl
def nahas_commands() -> list[Command]:
    return [Command("ui", "nahas_dashboard.server:ui", run_dashboard)]

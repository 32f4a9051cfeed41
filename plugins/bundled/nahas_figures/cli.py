"""Registers the functions that draw and display results. Each is imported on first use."""

from nahas_core.application import Command, hookimpl


@hookimpl
def nahas_commands() -> list[Command]:
    return [
        Command("plot", "nahas_figures.command:plot"),
        Command("export_figures", "nahas_figures.command:export_figures"),
        Command("render_html", "nahas_figures.notebook:render_html"),
        Command("show_notebook_progress", "nahas_figures.progress:show_notebook_progress"),
    ]

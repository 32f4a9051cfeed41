"""Registers the `data` commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from nahas_core.application import (
    Command,
    InputArgument,
    JsonOption,
    SetOption,
    TextTable,
    describe_quality,
    hookimpl,
    parse_overrides,
    print_frame,
    print_json,
    print_line,
    print_table,
)

if TYPE_CHECKING:
    from nahas_data.series import ImportResult

app = typer.Typer(help="Describe, clean, store and download candles.", no_args_is_help=True)


@app.command("show")
def show_data(
    input: InputArgument = None, assignments: SetOption = None, as_json: JsonOption = False
) -> None:
    """Show how a file was parsed, and its anomalies."""
    from nahas_data.inspection import data_show

    summary = data_show(input, parse_overrides(assignments), progress=True)
    if as_json:
        print_json(summary)
        return
    gaps = f"{summary.gaps:,}"
    if summary.gaps:
        gaps += f" ({summary.missing_bars:,} bars missing)"
    fields = {
        "Rows": f"{summary.rows:,}",
        "Columns": ", ".join(summary.columns),
        "Interval": summary.interval or "unknown",
        "Span": f"{summary.first} to {summary.last}",
        "Gaps": gaps,
        "Filled cells": f"{summary.filled_cells:,}",
        "Impossible bars": "0",
        **describe_quality(summary.data_quality),
    }
    print_table(TextTable([], list(fields.items()), 2))
    if summary.understood:
        print_line()
        print_table(TextTable(["Field", "Parsed from"], list(summary.understood.items()), 2))


@app.command("export")
def export_data(
    input: InputArgument = None, assignments: SetOption = None, as_json: JsonOption = False
) -> None:
    """Print the candles as clean CSV, ascending and in UTC."""
    from nahas_data.inspection import data_export

    print_frame(data_export(input, parse_overrides(assignments), progress=True), as_json)


@app.command("import")
def import_data(
    input: InputArgument = None,
    symbol: Annotated[str | None, typer.Option(help="By default, the file's own.")] = None,
    interval: Annotated[
        str | None, typer.Option(help="By default, inferred from the times.")
    ] = None,
    source: Annotated[
        str | None, typer.Option(help="The exchange or vendor; by default 'file'.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite stored bars that disagree.")
    ] = False,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put candles in the store, to train with source = "store"."""
    from nahas_data.series import data_import

    result = data_import(
        input,
        parse_overrides(assignments),
        symbol=symbol,
        interval=interval,
        source=source,
        replace=replace,
    )
    if as_json:
        print_json(result)
    else:
        print_line(f"{_describe_changes(result)}, {result.unchanged:,} already there.")


@app.command("sync")
def sync_data(
    symbol: Annotated[str, typer.Argument(help="A pair, such as BTCUSDT.", show_default=False)],
    interval: Annotated[str | None, typer.Option(help="Such as 1m, 1h or 1d.")] = None,
    start: Annotated[str | None, typer.Option(help="By default, the first candle.")] = None,
    end: Annotated[str | None, typer.Option(help="By default, the last finished one.")] = None,
    base_url: Annotated[str | None, typer.Option(help="The exchange's address.")] = None,
    source: Annotated[str | None, typer.Option(help="By default, binance.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Download stored bars again, and overwrite them.")
    ] = False,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Download the candles that the store lacks. The same command resumes, and fetches new ones."""
    from nahas_data.series import data_sync

    result = data_sync(
        symbol,
        parse_overrides(assignments),
        interval=interval,
        start=start,
        end=end,
        base_url=base_url,
        source=source,
        replace=replace,
        progress=True,
    )
    if as_json:
        print_json(result)
    else:
        print_line(f"{_describe_changes(result)}.")
        print_line(
            f"Stored: {result.rows:,} bars from {result.first} to {result.last}. "
            f"Gaps: {result.gaps:,}. Off the grid: {result.off_grid:,}."
        )


@app.command("list")
def list_series(as_json: JsonOption = False) -> None:
    """List the stored series."""
    from nahas_data.series import data_list

    summaries = data_list()
    if as_json:
        print_json(summaries)
    elif summaries:
        rows = [
            [row.symbol, row.interval, row.venue, row.first or "", row.last or "", f"{row.rows:,}"]
            for row in summaries
        ]
        print_table(TextTable(["Symbol", "Interval", "Source", "First", "Last", "Rows"], rows, 5))
    else:
        print_line("No series yet. `nahas data import` or `nahas data sync` adds one.")


@app.command("rm")
def remove_series(
    symbol: Annotated[str, typer.Argument(help="The series' symbol.", show_default=False)],
    interval: Annotated[str | None, typer.Option(help="If the symbol has several.")] = None,
    source: Annotated[str | None, typer.Option(help="If the symbol has several.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Delete one stored series."""
    from nahas_data.series import data_rm

    removed = data_rm(symbol, interval=interval, source=source)
    if as_json:
        print_json(removed)
    else:
        series = f"{removed.symbol} {removed.interval} from {removed.venue}"
        print_line(f"Deleted {series}: {removed.rows:,} bars.")


def _describe_changes(result: "ImportResult") -> str:
    series = f"{result.symbol} {result.interval} from {result.venue}"
    return f"{series}: {result.added:,} bars added, {result.changed:,} changed"


@hookimpl
def nahas_commands() -> list[Command]:
    return [
        Command("data", None, app),
        Command("data_show", "nahas_data.inspection:data_show"),
        Command("data_export", "nahas_data.inspection:data_export"),
        Command("data_import", "nahas_data.series:data_import"),
        Command("data_sync", "nahas_data.series:data_sync"),
        Command("data_list", "nahas_data.series:data_list"),
        Command("data_rm", "nahas_data.series:data_rm"),
    ]

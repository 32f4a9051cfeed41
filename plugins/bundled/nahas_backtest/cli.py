"""Registers the `backtest` command."""

from typing import Annotated

import typer

from nahas_core.application import (
    Command,
    JsonOption,
    RunArgument,
    SetOption,
    hookimpl,
    parse_overrides,
    print_frame,
    print_json,
    print_line,
    print_tables,
)


def run_backtest(
    run: RunArgument,
    equity: Annotated[
        bool, typer.Option("--equity", help="Print the equity curve as CSV.")
    ] = False,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Apply costs and a trading rule to a run's test forecasts, with no training."""
    from nahas_backtest.command import backtest

    result = backtest(run, parse_overrides(assignments))
    if equity:
        print_frame(result.equity.to_frame(), as_json)
    elif as_json:
        print_json(result)
    else:
        print_line(result.sentence)
        print_tables(result.build_table())


@hookimpl
def nahas_commands() -> list[Command]:
    return [Command("backtest", "nahas_backtest.command:backtest", run_backtest)]

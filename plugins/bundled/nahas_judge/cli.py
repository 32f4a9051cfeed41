"""Registers the `judge` command and its result type."""

from typing import Annotated

import typer

from nahas_core.application import (
    Command,
    JsonOption,
    ResultType,
    SetOption,
    hookimpl,
    parse_overrides,
    print_result,
)


def judge_forecasts(
    forecasts: Annotated[str, typer.Argument(help="A table with time, actual and forecast.")],
    columns: Annotated[
        list[str] | None, typer.Option("--column", help="A forecast column; by default all.")
    ] = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give the verdict on forecasts made by any tool."""
    from nahas_judge.command import judge

    result = judge(forecasts, parse_overrides(assignments), columns=columns)
    print_result(result, as_json, in_full=True)


@hookimpl
def nahas_commands() -> list[Command]:
    return [Command("judge", "nahas_judge.command:judge", judge_forecasts)]


@hookimpl
def nahas_result_types() -> list[ResultType]:
    return [
        ResultType("judged", "nahas_judge.results:JudgeResult", "nahas_judge.results:JudgeView")
    ]

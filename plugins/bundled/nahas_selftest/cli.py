"""Registers the `selftest` and `flexibility` commands."""

from typing import Annotated

import typer

from nahas_core.application import (
    Command,
    InputArgument,
    JsonOption,
    SetOption,
    hookimpl,
    parse_overrides,
    print_json,
    print_line,
    print_table,
    print_tables,
)


def measure_flexibility(
    input: InputArgument = None,
    sweep: Annotated[
        str | None,
        typer.Option(metavar="KEY=[A, B, ...]", help="The key and its values, in order."),
    ] = None,
    refits: Annotated[
        int | None, typer.Option(min=2, help="Independent simulations, for bias and variance.")
    ] = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Plot training and held-out error against one hyperparameter; by default, a worked example."""
    from nahas_selftest.flexibility import flexibility
    from nahas_selftest.flexibility_report import build_sweep_tables

    swept_values = parse_overrides([sweep]) if sweep else None
    overrides = parse_overrides(assignments)
    result = flexibility(input, overrides, sweep=swept_values, refits=refits, progress=True)
    if as_json:
        print_json(result)
        return
    print_line(result.sentence)
    print_tables(*build_sweep_tables(result, max_row_count=15))
    print_line(f"\nReport  {result.report}")


def run_selftest(
    replications: Annotated[int, typer.Option(min=1, help="Markets for each case.")] = 100,
    only: Annotated[
        str | None, typer.Option(help="Only the cases whose name has this text.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the markets.")] = 0,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the verdict's false positive rate and power."""
    from nahas_selftest.error_rate_report import build_rate_table
    from nahas_selftest.selftest import selftest

    overrides = parse_overrides(assignments)
    result = selftest(overrides, replications=replications, only=only, seed=seed, progress=True)
    if as_json:
        print_json(result)
    else:
        print_table(build_rate_table(result.cases))
        print_line(f"\n{result.sentence}\nReport  {result.report}")


@hookimpl
def nahas_commands() -> list[Command]:
    return [
        Command("flexibility", "nahas_selftest.flexibility:flexibility", measure_flexibility),
        Command("selftest", "nahas_selftest.selftest:selftest", run_selftest),
    ]

"""The commands that create, read and apply runs."""

from collections.abc import Callable
from typing import Annotated

import typer

import nahas_core
from nahas_core.cli.options import (
    DataOption,
    InputArgument,
    JsonOption,
    ModelOption,
    RunArgument,
    SetOption,
    parse_overrides,
    print_frame,
    print_json,
    print_result,
)
from nahas_core.reporting.formatting import format_number
from nahas_core.reporting.terminal import print_line, print_tables


def run_demo(assignments: SetOption = None, as_json: JsonOption = False) -> None:
    """Train on bundled S&P 500 prices, offline."""
    print_result(nahas_core.demo(parse_overrides(assignments), progress=True), as_json)


def train_model(
    input: InputArgument = None,
    model: ModelOption = None,
    parent: Annotated[
        str | None, typer.Option(metavar="RUN", help="Continue from this run's model and config.")
    ] = None,
    tags: Annotated[
        list[str] | None, typer.Option("--tag", help="A label for `runs --where tag=...`.")
    ] = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train one model and say whether it has skill."""
    result = nahas_core.train(
        input,
        parse_overrides(assignments),
        model=model,
        parent=parent,
        tags=tags or (),
        progress=True,
    )
    print_result(result, as_json)


def show_result(run: RunArgument, as_json: JsonOption = False) -> None:
    """Show the verdict, scores and setup of a run or a study."""
    print_result(nahas_core.show(run), as_json, in_full=True)


def export_result(
    run: RunArgument,
    latex: Annotated[bool, typer.Option("--latex", help="Print a table for a paper.")] = False,
    live: Annotated[bool, typer.Option("--live", help="Print its live forecasts.")] = False,
    figures: Annotated[
        str | None, typer.Option(metavar="DIRECTORY", help="Write its figures as PDF and PNG.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a run's test forecasts, or a study's leaderboard, as CSV."""
    if latex and live:
        raise nahas_core.NahasError("Live forecasts come as CSV or JSON only. Drop --latex.")
    if figures is not None and (latex or live):
        raise nahas_core.NahasError("--figures cannot be combined with --latex or --live.")
    if figures is not None:
        paths = nahas_core.export_figures(run, figures)
        if as_json:
            print_json(paths)
        else:
            print("\n".join(paths))
    elif not latex:
        print_frame(nahas_core.export(run, live=live), as_json)
    elif as_json:
        print_json({"latex": nahas_core.export_latex(run)})
    else:
        print(nahas_core.export_latex(run))


def predict_bars(
    run: RunArgument,
    data: DataOption = None,
    model: ModelOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Forecast the bars after the newest one."""
    from nahas_core.reporting.tables import build_forecast_table

    result = nahas_core.predict(run, data, parse_overrides(assignments), model=model)
    if as_json:
        print_json(result)
        return
    if result.last is not None:
        print_line(f"From {format_number(result.last, 8)} at {result.forecasts[0].origin}:")
    print_tables(build_forecast_table(result.forecasts))
    for ablation in result.ablations:
        print_line(f"This run is an ablation: {ablation}")


def finetune_model(
    run: RunArgument,
    data: DataOption = None,
    model: ModelOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Continue training a run on newer data, and say whether the child should replace it."""
    result = nahas_core.finetune(
        run, data, parse_overrides(assignments), model=model, progress=True
    )
    print_result(result, as_json)


COMMANDS: dict[str, Callable[..., None]] = {
    "demo": run_demo,
    "train": train_model,
    "show": show_result,
    "export": export_result,
    "predict": predict_bars,
    "finetune": finetune_model,
}

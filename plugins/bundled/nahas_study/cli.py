"""Registers the `study`, `compare` and `studies` commands, and the study result type."""

from collections import Counter
from typing import Annotated

import typer

from nahas_core.application import (
    Command,
    InputArgument,
    JsonOption,
    ResultType,
    SetOption,
    TextTable,
    hookimpl,
    parse_overrides,
    print_json,
    print_line,
    print_result,
    print_table,
)
from nahas_study import STUDY_ID_PREFIX


def run_study(
    input: InputArgument = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="FILE.py:NAME", help="A model to compare, or its name."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the jobs and stop.")] = False,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run configurations × folds × seeds, or resume. Exits with 1 if there is no verdict."""
    from nahas_study.command import study

    result = study(
        input,
        parse_overrides(assignments),
        models=_label_models(models or []),
        dry_run=dry_run,
        progress=True,
    )
    if dry_run and not as_json:
        rows = [
            [job.run, job.name, "finished" if job.finished else "new", str(job.fold), str(job.seed)]
            for job in result.planned
        ]
        print_table(TextTable(["Job", "Configuration", "State", "Fold", "Seed"], rows, 3))
        counts = f"{result.jobs.pending:,} jobs to run, {result.jobs.reused:,} finished."
        print_line("\n".join([*result.notes, counts]))
    else:
        print_result(result, as_json)
    if not dry_run and not any(comparison.evaluation for comparison in result.comparisons):
        raise typer.Exit(1)


def _label_models(models: list[str]) -> dict[str, str]:
    """Label each of `models` by its NAME, or by FILE.py:NAME if two have the same one."""
    names = {model: model.rpartition(":")[2] for model in models}
    name_counts = Counter(names.values())
    return {name if name_counts[name] == 1 else model: model for model, name in names.items()}


def compare_runs(
    runs: Annotated[list[str], typer.Argument(help="Two or more runs.")],
    metric: Annotated[str, typer.Option(help="The validation metric.")] = "return_mse",
    as_json: JsonOption = False,
) -> None:
    """Compare any runs on the test bars that they share."""
    from nahas_study.comparison import compare
    from nahas_study.view import print_comparison

    result = compare(runs, metric)
    if as_json:
        print_json(result)
    else:
        print_comparison(result, in_full=False)
        print_line(f"Report  {result.report}")


def list_studies(
    limit: Annotated[int | None, typer.Option(min=1, help="The maximum number of rows.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the stored studies, newest first."""
    from nahas_study.repository import studies

    summaries = studies(limit)
    if as_json:
        print_json(summaries)
        return
    rows = [
        [
            summary.study,
            summary.updated[:16].replace("T", " "),
            ", ".join(summary.axes),
            ", ".join(label or "none yet" for label in summary.labels),
            f"{summary.jobs['done'] + summary.jobs['reused']:,} of {sum(summary.jobs.values()):,}",
        ]
        for summary in summaries
    ]
    print_table(TextTable(["Study", "UTC", "Grid parameters", "Verdict", "Jobs"], rows, 4))


@hookimpl
def nahas_commands() -> list[Command]:
    return [
        Command("study", "nahas_study.command:study", run_study),
        Command("compare", "nahas_study.comparison:compare", compare_runs),
        Command("studies", "nahas_study.repository:studies", list_studies),
    ]


@hookimpl
def nahas_result_types() -> list[ResultType]:
    return [
        ResultType(
            "study",
            "nahas_study.results:StudyResult",
            "nahas_study.view:StudyView",
            owns_id=lambda result_id: result_id.startswith(STUDY_ID_PREFIX),
            select_run="nahas_study.view:select_run",
        )
    ]

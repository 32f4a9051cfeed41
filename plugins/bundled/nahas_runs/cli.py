"""Registers the commands `runs`, `rm`, `import`, `promote`, `rollback` and `names`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from nahas_core.application import (
    Command,
    JsonOption,
    NahasError,
    RunArgument,
    TextTable,
    format_number,
    format_percent,
    hookimpl,
    print_json,
    print_line,
    print_table,
)

if TYPE_CHECKING:
    from nahas_runs.aliases import Alias
    from nahas_runs.importing import IndexResult
    from nahas_runs.query import RunSummary

NameArgument = Annotated[str, typer.Argument(help="Letters, digits and . _ -")]

_DEFAULT_ROW_LIMIT = 40


def list_runs(
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="Keep the runs that match; also != < <= > >= ~."),
    ] = None,
    sort: Annotated[
        str, typer.Option(metavar="KEY", help="Sort by this key; -KEY is descending.")
    ] = "-created",
    limit: Annotated[int | None, typer.Option(min=1, help="The maximum number of rows.")] = None,
    studies: Annotated[bool, typer.Option("--studies", help="List studies instead.")] = False,
    reindex: Annotated[
        bool, typer.Option("--reindex", help="Add the run directories that the database lacks.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the stored runs, newest first."""
    from nahas_runs.query import runs

    if (reindex or studies) and (where or sort != "-created"):
        raise NahasError("--where and --sort apply only to runs. Drop --studies and --reindex.")
    if reindex:
        from nahas_runs import importing

        _print_index_result(importing.reindex(), as_json)
    elif studies:
        from nahas_core.application import CommandRegistry

        if list_studies := CommandRegistry().get_command("studies").cli:
            list_studies(limit, as_json)
    elif as_json:
        print_json(runs(limit, where=where or (), sort=sort))
    elif summaries := runs(limit or _DEFAULT_ROW_LIMIT, where=where or (), sort=sort):
        print_table(_build_run_table(summaries))
        if len(summaries) == _DEFAULT_ROW_LIMIT and not limit:
            print_line(f"These are the first {_DEFAULT_ROW_LIMIT}. --limit shows more.")
    elif where:
        print_line("No run matches. Remove a --where condition.")
    else:
        print_line("No runs yet. `nahas demo` or `nahas train FILE` creates one.")


def _build_run_table(summaries: Sequence["RunSummary"]) -> TextTable:
    """Tabulate `summaries`. The tags and the CRPS are shown only if some run has them."""
    text_columns = {
        "Run": [run.run for run in summaries],
        "UTC": [run.created[:16].replace("T", " ") for run in summaries],
        "Symbol": [run.describe_series() for run in summaries],
        "Model": [
            " ".join(filter(None, [run.model, run.framework, run.normalizer])) for run in summaries
        ],
        "Verdict": [run.label + (" (ablation)" if run.ablations else "") for run in summaries],
    }
    if any(run.tags for run in summaries):
        text_columns["Tags"] = [", ".join(run.tags) for run in summaries]
    columns = text_columns | {
        "Return R²": [format_percent(run.return_r2) for run in summaries],
        "RMSE": [format_number(run.rmse, 4) for run in summaries],
    }
    if any(run.crps is not None for run in summaries):
        columns["CRPS"] = [format_number(run.crps, 4) for run in summaries]
    return TextTable(list(columns), list(zip(*columns.values(), strict=True)), len(text_columns))


def remove_runs(
    targets: Annotated[list[str], typer.Argument(help="Runs and studies.")],
    as_json: JsonOption = False,
) -> None:
    """Delete runs, or studies with their jobs."""
    from nahas_runs.removal import rm

    result = rm(targets)
    if as_json:
        print_json(result)
        return
    for run_id, cause in result.kept.items():
        print_line(f"Kept {run_id}, which {cause}")
    print_line(f"Deleted {' and '.join([*result.studies, f'{len(result.runs):,} run(s)'])}.")


def import_directory(
    directory: Annotated[str, typer.Argument(help="A run, or a directory of runs.")],
    as_json: JsonOption = False,
) -> None:
    """Copy someone's runs into the store."""
    from nahas_runs.importing import import_runs

    _print_index_result(import_runs(directory), as_json)


def _print_index_result(result: "IndexResult", as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    for name, cause in result.skipped.items():
        print_line(f"Skipped {name}: {cause}")
    print_line(f"{len(result.added):,} runs added, {result.unchanged:,} already listed.")


def promote_run(run: RunArgument, name: NameArgument, as_json: JsonOption = False) -> None:
    """Point a name at a run. The name then works wherever an id does."""
    from nahas_runs.aliases import promote

    _print_alias(promote(run, name), as_json)


def roll_back_alias(name: NameArgument, as_json: JsonOption = False) -> None:
    """Point a name at its previous run."""
    from nahas_runs.aliases import rollback

    _print_alias(rollback(name), as_json)


def _print_alias(alias: "Alias", as_json: bool) -> None:
    if as_json:
        print_json(alias)
    else:
        print_line(f"{alias.name} is now {alias.run}.")


def list_aliases(as_json: JsonOption = False) -> None:
    """List the names, each with its history, newest first."""
    from nahas_runs.aliases import names

    aliases = names()
    if as_json:
        print_json(aliases)
    elif aliases:
        rows = [
            ["" if index else alias.name, entry.run, entry.action, entry.time]
            for alias in aliases
            for index, entry in enumerate(reversed(alias.history))
        ]
        print_table(TextTable(["Name", "Run", "Action", "UTC"], rows, 4))
    else:
        print_line("No names yet. `nahas promote RUN NAME` creates one.")


@hookimpl
def nahas_commands() -> list[Command]:
    return [
        Command("runs", "nahas_runs.query:runs", list_runs),
        Command("rm", "nahas_runs.removal:rm", remove_runs),
        Command("import", "nahas_runs.importing:import_runs", import_directory),
        Command("import_runs", "nahas_runs.importing:import_runs"),
        Command("reindex", "nahas_runs.importing:reindex"),
        Command("promote", "nahas_runs.aliases:promote", promote_run),
        Command("rollback", "nahas_runs.aliases:rollback", roll_back_alias),
        Command("names", "nahas_runs.aliases:names", list_aliases),
    ]

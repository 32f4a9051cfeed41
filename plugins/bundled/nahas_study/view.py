"""Terminal, DataFrame and LaTeX views of a study."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from nahas_core.application import (
    UNDEFINED,
    ResultStore,
    TextTable,
    describe_data_source,
    describe_test_reuse,
    format_value,
    print_distribution,
    print_line,
    print_tables,
    print_verdict,
    render_latex_evaluation,
    render_latex_table,
)
from nahas_core.plugin import NahasError
from nahas_study import tables
from nahas_study.leaderboard import LeaderboardRow
from nahas_study.repository import load_study_document
from nahas_study.results import ComparisonResult, StudyResult

if TYPE_CHECKING:
    import pandas as pd

_logger = logging.getLogger("nahas")
_SELECTED_PIPELINE = "selected pipeline"


def print_comparison(result: ComparisonResult, in_full: bool) -> None:
    """Print each comparison's verdict and leaderboard, which is truncated unless `in_full`."""
    for comparison in result.comparisons:
        evaluation = comparison.evaluation
        if comparison.name:
            print_line(comparison.name)
        if evaluation:
            sentence = f"{evaluation.verdict.sentence} {describe_test_reuse(evaluation)}"
            print_verdict(evaluation.verdict.label, sentence)
        else:
            print_line(f"No verdict. {tables.NO_VERDICT}")
        for block in tables.build_comparison_tables(comparison, in_full):
            if isinstance(block, str):
                print_line(block)
            else:
                print_tables(block)
        print_tables(tables.build_selection_table(comparison.selected))
        if evaluation:
            print_distribution(evaluation, _SELECTED_PIPELINE)
        print_line()
    for note in result.notes:
        print_line(note)


class StudyView:
    """The `ResultView` of `StudyResult`."""

    def load_result(self, store: ResultStore, name: str) -> StudyResult:
        return StudyResult.model_validate(load_study_document(store, name))

    def attach_report(self, store: ResultStore, result: StudyResult) -> StudyResult:
        path = store.get_report_path(result.study)
        return result.model_copy(update={"report": str(path) if path.exists() else ""})

    def print_result(self, result: StudyResult, in_full: bool) -> None:
        if result.jobs.pending:
            print_line("INCOMPLETE. These results are interim: run the study again to resume it.\n")
        print_comparison(result, in_full)
        print_tables(tables.build_failure_table(result.failures))
        print_line(f"Study   {result.study}: {tables.format_job_counts(result.jobs)}")
        print_line(f"Report  {result.report or 'not on this machine'}")

    def build_frame(self, store: ResultStore, result: StudyResult) -> "pd.DataFrame":
        from nahas_study.frames import build_leaderboard_frame

        return build_leaderboard_frame(result)

    def render_latex(self, result: StudyResult) -> str:
        result.check_complete()
        config = result.config
        folds = _format_count(config["split"]["folds"], "walk-forward fold")
        seeds = _format_count(len(config["study"]["seeds"]), "seed")
        floats = []
        for comparison in result.comparisons:
            evaluation = comparison.evaluation
            outcome = f"{evaluation.test.n:,} test samples." if evaluation else tables.NO_VERDICT
            caption = (
                f"{comparison.name or describe_data_source(config['data'])}: {folds}, {seeds}. "
                f"In order of validation {result.metric}; ± is the standard deviation over seeds. "
                f"{tables.MULTIPLE_TESTING_NOTE} The {_SELECTED_PIPELINE}: {outcome}"
            )
            table = _build_latex_leaderboard(comparison.leaderboard)
            floats.append(render_latex_evaluation(table, caption, evaluation, _SELECTED_PIPELINE))
            if comparison.pairwise:
                table = tables.build_pairwise_table(comparison.pairwise)
                floats.append(render_latex_table(table, tables.PAIRWISE_NOTE))
        return "\n\n".join(floats)


def select_run(store: ResultStore, name: str) -> str:
    """Return the run that the study `name` selected in its newest fold, with the first seed."""
    result = StudyView().load_result(store, name)
    result.check_complete()
    selections = [
        comparison.selected[-1] for comparison in result.comparisons if comparison.selected
    ]
    if not selections:
        raise NahasError(f"{result.study} selected nothing. `nahas show {result.study}` says why.")
    if len(result.comparisons) > 1:
        choices = "".join(
            f"\n  {selection.runs[0]}  {selection.comparison}: {selection.name}"
            for selection in selections
        )
        raise NahasError(
            f"{result.study} has several comparisons. Pass one of its selected runs:{choices}"
        )
    (selection,) = selections
    _logger.warning(
        "Using %s: the configuration that %s selected (%s), newest fold, first seed.",
        selection.runs[0],
        result.study,
        selection.name,
    )
    return selection.runs[0]


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def _build_latex_leaderboard(leaderboard: Sequence[LeaderboardRow]) -> TextTable:
    """Return the leaderboard with one column per grid parameter instead of the long names."""
    table, parameters = (
        tables.build_leaderboard_table(leaderboard),
        tables.list_parameters(leaderboard),
    )
    if not parameters:
        return table
    rows = []
    for row, (_, *scores) in zip(leaderboard, table.rows, strict=True):
        values = [
            format_value(name, row.values[name]) if name in row.values else UNDEFINED
            for name in parameters
        ]
        rows.append([tables.mark_ablation(values[0], row), *values[1:], *scores])
    return TextTable([*parameters, *table.header[1:]], rows, len(parameters))

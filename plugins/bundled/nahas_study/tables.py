"""Text tables that compare configurations."""

from collections.abc import Mapping, Sequence

from nahas_core.application import (
    UNDEFINED,
    TextTable,
    Verdict,
    format_fixed,
    format_number,
    format_p_value,
    format_percent,
    format_value,
)
from nahas_study.leaderboard import (
    Comparison,
    LeaderboardRow,
    PairwiseTest,
    ParameterEffect,
    Selection,
)
from nahas_study.results import JobCounts, JobFailure

MULTIPLE_TESTING_NOTE = (
    "“Beats naive (StepM)” and “In MCS (95%)”, the model confidence set, are corrected for "
    "multiple testing at the 5% level, and require 80 horizons of test bars. They test squared "
    "error in returns; if every configuration has a distribution and the metric is CRPS, the MCS "
    "tests CRPS. The naive forecast (GARCH-t for CRPS) is one of the candidates. "
    "“Signal (Holm)” applies the verdict's signal tests and checks, with Holm's correction."
)
PAIRWISE_NOTE = (
    "Gain is the fraction of the benchmark's loss that a configuration removes. DM is the "
    "Diebold-Mariano statistic; its two-sided p has Holm's correction for all of the study's tests "
    "on that loss, and decides the outcome at the 5% level."
)
_DEFAULT_ROW_LIMIT = 20
_LOSS_TITLES = {"squared_error": "squared error", "crps": "CRPS"}
NO_VERDICT = "At least one fold has no configuration with a validation score."


def format_job_counts(jobs: JobCounts) -> str:
    """Return `jobs` as one line, omitting a pending count of zero."""
    counts = [
        f"{job_count:,} {status}" for status, job_count in jobs if job_count or status != "pending"
    ]
    return f"jobs {', '.join(counts)}"


def _format_flag(flag: bool | None) -> str:
    return UNDEFINED if flag is None else "yes" if flag else "no"


def mark_ablation(name: str, row: LeaderboardRow) -> str:
    """Return `name`, with a suffix if `row` is an ablation."""
    return f"{name} (ablation)" if row.ablations else name


def build_leaderboard_table(
    leaderboard: Sequence[LeaderboardRow], verdicts: Mapping[str, Verdict] | None = None
) -> TextTable:
    """Return the leaderboard table. `verdicts`, by row name, replace the validation column."""

    def format_score_or_verdict(row: LeaderboardRow) -> str:
        if verdicts is None:
            return format_number(row.validation, 6)
        verdict = verdicts[row.name]
        return f"{verdict.label} (too good)" if verdict.too_good else verdict.label

    has_crps = any(row.crps is not None for row in leaderboard)
    rows = [
        [
            mark_ablation(row.name, row),
            format_score_or_verdict(row),
            format_number(row.rmse),
            format_percent(row.return_r2, 3)
            + ("" if row.seed_spread is None else f" ± {100 * row.seed_spread:.3f}"),
            *([format_number(row.crps), format_percent(row.crps_gain)] if has_crps else []),
            _format_flag(row.has_signal),
            _format_flag(row.beats_persistence),
            _format_flag(row.in_confidence_set),
        ]
        for row in leaderboard
    ]
    leading_headers = ["Forecast", "Verdict"] if verdicts else ["Configuration", "Validation"]
    crps_headers = ["CRPS", "CRPS gain vs GARCH-t"] if has_crps else []
    return TextTable(
        [
            *leading_headers,
            "RMSE",
            "Return R²",
            *crps_headers,
            "Signal (Holm)",
            "Beats naive (StepM)",
            "In MCS (95%)",
        ],
        rows,
    )


def build_pairwise_table(tests: Sequence[PairwiseTest]) -> TextTable:
    """Return a table of the `tests` against one benchmark."""
    rows = [
        [
            test.name,
            _LOSS_TITLES[test.loss],
            test.outcome.replace("_", " "),
            format_percent(test.gain, 3),
            format_fixed(test.statistic),
            format_p_value(test.adjusted_p_value),
        ]
        for test in tests
    ]
    title = f"Against {tests[0].benchmark}" if tests else ""
    return TextTable([title, "Loss", "Outcome", "Gain", "DM", "p (Holm)"], rows, text_columns=3)


def build_comparison_tables(comparison: Comparison, in_full: bool) -> list[TextTable | str]:
    """Return the leaderboard and pairwise tables; unless `in_full`, truncated and with a note."""
    rows = comparison.leaderboard[: None if in_full else _DEFAULT_ROW_LIMIT]
    names, hidden_count = {row.name for row in rows}, len(comparison.leaderboard) - len(rows)
    return [
        build_leaderboard_table(rows),
        *([f"... and {hidden_count:,} more in the report."] if hidden_count else []),
        build_pairwise_table([test for test in comparison.pairwise if test.name in names]),
    ]


def build_study_table(comparisons: Sequence[Comparison]) -> TextTable:
    """Return the test columns of all leaderboards, and the gains against the benchmark."""
    leaderboard = [row for comparison in comparisons for row in comparison.leaderboard]
    tests = [test for comparison in comparisons for test in comparison.pairwise]
    gains = {
        (
            test.comparison,
            test.name,
            test.loss,
        ): f"{format_percent(test.gain)} ({format_p_value(test.adjusted_p_value)})"
        for test in tests
    }
    headers = {
        test.loss: f"{_LOSS_TITLES[test.loss]} gain vs {test.benchmark} (p)" for test in tests
    }
    table = build_leaderboard_table(leaderboard)
    rows = [
        [
            row.comparison
            if index == 0 or row.comparison != leaderboard[index - 1].comparison
            else "",
            name,
            *scores,
            *(gains.get((row.comparison, row.name, loss), UNDEFINED) for loss in headers),
        ]
        for index, (row, (name, _, *scores)) in enumerate(zip(leaderboard, table.rows, strict=True))
    ]
    header = ["Comparison", table.header[0], *table.header[2:], *headers.values()]
    start_index = 0 if len(comparisons) > 1 else 1
    return TextTable(header[start_index:], [row[start_index:] for row in rows], 2 - start_index)


def list_parameters(leaderboard: Sequence[LeaderboardRow]) -> list[str]:
    """Return the grid parameters of any row of `leaderboard`."""
    return list(dict.fromkeys(parameter for row in leaderboard for parameter in row.values))


def build_selection_table(selected: Sequence[Selection]) -> TextTable:
    """Return a table of the `selected` configuration of each fold."""
    rows = [
        [
            str(selection.fold),
            selection.name,
            format_number(selection.validation, 6),
            format_percent(selection.return_r2, 3),
        ]
        for selection in selected
    ]
    return TextTable(["Fold", "Selected", "Validation", "Return R²"], rows, text_columns=2)


def build_fold_table(leaderboard: Sequence[LeaderboardRow]) -> TextTable:
    """Return a table of test return R² by configuration and fold."""
    fold_count = len(leaderboard[0].fold_return_r2) if leaderboard else 0
    rows = [
        [
            mark_ablation(row.name, row),
            *(format_percent(return_r2, 3) for return_r2 in row.fold_return_r2),
        ]
        for row in leaderboard
    ]
    return TextTable(["Configuration", *(f"Fold {index + 1}" for index in range(fold_count))], rows)


def build_effect_table(effects: Sequence[ParameterEffect]) -> TextTable:
    """Return a table of `effects`, with one row per grid parameter value."""
    rows = [
        [
            effect.axis,
            format_value(effect.axis, effect.value),
            str(effect.settings),
            format_number(effect.validation, 6),
            format_percent(effect.return_r2, 3),
        ]
        for effect in effects
    ]
    return TextTable(
        ["Grid parameter", "Value", "Configurations", "Validation", "Return R²"],
        rows,
        text_columns=2,
    )


def build_failure_table(failures: Sequence[JobFailure]) -> TextTable:
    """Return a table of `failures`, with one row per configuration and error."""
    grouped: dict[tuple[str, str], list[str]] = {}
    for failure in failures:
        grouped.setdefault((failure.name, failure.error), []).append(
            f"{failure.fold}/{failure.seed}"
        )
    rows = [[name, " ".join(jobs), error] for (name, error), jobs in grouped.items()]
    return TextTable(["Failed configuration", "Fold/seed", "Error"], rows, text_columns=3)

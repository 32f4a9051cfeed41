"""Compact HTML summaries of results, for notebooks."""

from collections.abc import Sequence

from nahas_core.application import (
    VERDICT_TITLES,
    Evaluation,
    PredictResult,
    ScoredResult,
    TextTable,
    build_baseline_table,
    build_forecast_table,
    render_template,
)
from nahas_study.api import ComparisonResult, StudyResult, build_comparison_tables


def render_summary(blocks: Sequence[str | tuple[str, str] | TextTable]) -> str:
    """Return `blocks` as escaped HTML. Each is a paragraph, a (title, paragraph) or a table."""
    return render_template("nahas_figures", "summary.html", blocks=blocks)


def _describe_verdicts(evaluation: Evaluation) -> list[str | tuple[str, str] | TextTable]:
    verdict, scores = evaluation.verdict, evaluation.distribution
    distribution = [("Distribution", scores.verdict.sentence)] if scores else []
    return [(VERDICT_TITLES[verdict.label], verdict.sentence), *distribution]


def render_html(result: ScoredResult | PredictResult | ComparisonResult) -> str:
    """Return the verdict and main tables of `result` as an HTML fragment."""
    if isinstance(result, PredictResult):
        caveats = [f"This run is an ablation: {name}" for name in result.ablations]
        return render_summary([build_forecast_table(result.forecasts), result.run, *caveats])
    if isinstance(result, ScoredResult):
        table = build_baseline_table(result, result.setup.model)
        return render_summary(
            [*_describe_verdicts(result), table, f"{result.run}, {result.data_name}"]
        )
    blocks: list[str | tuple[str, str] | TextTable] = []
    if isinstance(result, StudyResult):
        title = f"{result.study} is incomplete" if result.jobs.pending else result.study
        blocks.append(
            (title, "Jobs: " + ", ".join(f"{count:,} {status}" for status, count in result.jobs))
        )
    for comparison in result.comparisons:
        blocks += [(comparison.name, "")] if comparison.name else []
        blocks += _describe_verdicts(comparison.evaluation) if comparison.evaluation else []
        blocks += build_comparison_tables(comparison, in_full=False)
    return render_summary([*blocks, *result.notes])

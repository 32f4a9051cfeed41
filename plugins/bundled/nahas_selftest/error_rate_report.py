"""The table and the report of a self-test."""

from collections.abc import Sequence
from itertools import cycle

from nahas_core.application import (
    ACCENT_COLOR,
    MODEL_COLOR,
    REFERENCE_COLOR,
    Chart,
    TextTable,
    build_axes,
    build_line_trace,
    format_percent,
    render_template,
)
from nahas_selftest.error_rates import CaseResult, Rate, SelfTestResult


def _format_rate(rate: Rate) -> str:
    return f"{format_percent(rate.rate, 1)} ({100 * rate.low:.1f}–{100 * rate.high:.1f})"


def build_rate_table(cases: Sequence[CaseResult]) -> TextTable:
    """Return a table of label rates with 95% confidence intervals, one row per case."""
    rate_names = ("skill", "skill_or_information", "suspect", "worse")
    rows = [[case.name, *(_format_rate(case.rates[name]) for name in rate_names)] for case in cases]
    header = f"Case, {cases[0].replications:,} markets each"
    return TextTable(
        [header, "Skill (95% interval)", "Skill or information", "Suspect", "Worse"], rows
    )


def render_selftest_report(result: SelfTestResult) -> str:
    """Return the HTML report of `result`."""
    curves: dict[str, list[CaseResult]] = {}
    for case in result.cases:
        if case.correlation:
            curves.setdefault(f"{case.market}, {case.forecaster}, {case.bars:,} bars", []).append(
                case
            )
    traces = [
        build_line_trace(
            name,
            [case.correlation for case in cases],
            [100 * case.rates["skill_or_information"].rate for case in cases],
            color,
            mode="lines+markers",
        )
        for (name, cases), color in zip(
            curves.items(), cycle([REFERENCE_COLOR, MODEL_COLOR, ACCENT_COLOR])
        )
    ]
    power_chart = Chart(
        "Power",
        "Fraction of markets with a simulated signal that are labeled skill or information.",
        traces,
        build_axes("True return correlation", "Detection rate, %"),
    )
    return render_template(
        "nahas_selftest",
        "summary.html",
        title="Error rates of the verdict",
        sentence=result.sentence,
        charts=[power_chart] if traces else [],
        text_tables=[build_rate_table(result.cases)],
    )

"""Text and HTML rendering of a live status."""

import sys
from collections.abc import Sequence

import numpy as np

from nahas_core.application import (
    UNDEFINED,
    Chart,
    RunResult,
    TextTable,
    build_cumulative_loss_chart,
    build_fan_chart,
    build_forecast_table,
    format_number,
    format_percent,
    print_line,
    print_table,
    print_tables,
    render_template,
)
from nahas_live.results import LiveStatus, StreamStatus
from nahas_live.state import ForecastRecord


def describe_alarm(status: StreamStatus, name: str) -> str:
    """Return the cause and the remedy of the raised alarm `name`."""
    alarm = status.alarms[name]
    return (
        f"{name.replace('_', ' ').upper()} ALARM since {alarm.since}: {alarm.cause}. "
        "Fine-tune it, roll back, or stop using it."
    )


def describe_staleness(status: StreamStatus) -> str:
    """Return the cause and the remedy of a stale feed."""
    return (
        f"STALE FEED: the last bar is {status.last_bar}, and the next was due by "
        f"{status.stale_after}. Check the source, and that `nahas live` is running."
    )


def describe_problems(status: StreamStatus) -> list[str]:
    """Return one message for each raised alarm, and one for a stale feed."""
    messages = [describe_alarm(status, name) for name in status.raised_alarms]
    return [*messages, describe_staleness(status)] if status.stale else messages


def describe_health(status: StreamStatus) -> list[str]:
    """Return `describe_problems`, after the e-value of the decay alarm unless it is raised."""
    alarm = status.alarm
    summary = f"No decay alarm: e-value {alarm.evidence:.2f} (threshold {alarm.threshold:g})."
    return [*([] if alarm.raised else [summary]), *describe_problems(status)]


def format_age(seconds: float | None) -> str:
    """Format `seconds` in the largest unit of which it has at least two."""
    if seconds is None:
        return UNDEFINED
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    unit, size = next((pair for pair in units if seconds >= 2 * pair[1]), ("s", 1))
    return f"{seconds // size:,.0f} {unit}"


def list_conditions(status: StreamStatus) -> list[str]:
    """Return the names of the raised alarms and `stale`; else `ok` or `retired`."""
    conditions = [*status.raised_alarms, *(["stale"] if status.stale else [])]
    return ["retired"] if status.retired else conditions or ["ok"]


def print_statuses(statuses: Sequence[StreamStatus]) -> None:
    """Print one row for each stream, then the cause of each problem."""
    if not statuses:
        print_line("No live streams yet. `nahas live RUN` starts one.")
        return
    rows = [
        [
            status.stream,
            status.symbol or UNDEFINED,
            status.last_bar or UNDEFINED,
            ", ".join(list_conditions(status)),
            format_age(status.age_seconds),
            f"{status.score.n:,}",
            format_percent(status.score.return_r2),
        ]
        for status in statuses
    ]
    header = ["Stream", "Symbol", "Last bar", "State", "Age", "Scored", "Return R²"]
    print_table(TextTable(header, rows, 4))
    for status in statuses:
        for message in [] if status.retired else describe_problems(status):
            print_line(f"{status.stream}: {message}")


def describe_score(status: StreamStatus) -> str:
    """Return the running score and the number of late forecasts as text."""
    score = status.score
    if score.n:
        text = (
            f"{score.n:,} scored: RMSE {format_number(score.rmse)} "
            f"(naive forecast {format_number(score.persistence_rmse)}), "
            f"return R² {format_percent(score.return_r2)}."
        )
    else:
        text = "No forecast has been scored yet."
    if score.late:
        text += f" Excluded as late (made after the target bar closed): {score.late:,}."
    if status.latest and status.latest[0].late:
        text += " The source is stale; use --replay to score historical bars."
    return text


def describe_latest_forecast(status: LiveStatus) -> str:
    """Return the heading of the latest forecast's table."""
    if not status.latest:
        return "No forecast yet."
    forecast = status.latest[0]
    late_note = " (late, excluded from the score)" if forecast.late else ""
    symbol_prefix = f"{forecast.symbol} " if forecast.symbol else ""
    return (
        f"From {symbol_prefix}{format_number(forecast.last, 8)} at {forecast.origin} "
        f"in {status.source}, by {forecast.run}{late_note}:"
    )


def build_coverage_table(status: StreamStatus) -> TextTable:
    """Return the empirical coverage of each quantile level. Without quantiles it has no rows."""
    coverage = status.score.below
    header = ["Quantile", *(f"{100 * float(level):g}%" for level in coverage)]
    row = ["Empirical coverage", *(format_percent(fraction, 1) for fraction in coverage.values())]
    return TextTable(header, [row] if coverage else [])


def build_live_charts(result: RunResult, records: Sequence[ForecastRecord]) -> list[Chart]:
    """Chart the scored one-step `records` of the run `result`; there must be at least one."""
    times = np.array([record.time for record in records])
    prices = np.array([(record.last, record.forecast, record.actual) for record in records])
    last_prices, forecasts, actuals = prices.T
    is_relative = result.config["data"]["changes"] == "relative"
    scale = last_prices / 100 if is_relative else np.ones_like(last_prices)
    realized, predicted = (actuals - last_prices) / scale, (forecasts - last_prices) / scale
    caption = f"One step ahead, over the last {len(records):,} scored forecasts. "
    charts = [build_cumulative_loss_chart(times, (realized - predicted) ** 2, realized**2, caption)]
    quantiles = {
        level: (np.array([record.quantiles[level] for record in records]) - last_prices) / scale
        for level in records[-1].quantiles
        if all(level in record.quantiles for record in records)
    }
    if quantiles:
        axis_label = "Return, %" if is_relative else "Change"
        charts.append(build_fan_chart(times, quantiles, realized, axis_label))
    return charts


def render_live_report(
    status: LiveStatus, result: RunResult, scored_records: Sequence[ForecastRecord]
) -> str:
    """Return the HTML report of `status`, with charts of the one-step `scored_records`."""
    return render_template(
        "nahas_live",
        "live.html",
        status=status,
        result=result,
        sentences=[describe_score(status), *describe_health(status)],
        heading=describe_latest_forecast(status),
        text_tables=[build_forecast_table(status.latest), build_coverage_table(status)],
        charts=build_live_charts(result, scored_records) if scored_records else [],
    )


def print_status(status: LiveStatus) -> None:
    """Print the latest forecast, the score and the alarm."""
    print_line(describe_latest_forecast(status))
    print_tables(build_forecast_table(status.latest), build_coverage_table(status))
    print_line("\n".join(["", describe_score(status), *describe_health(status)]))
    for ablation in status.ablations:
        print_line(f"This run is an ablation: {ablation}")
    print_line(f"Report  {status.report}\n")


def log_status(status: LiveStatus) -> None:
    """Write the score and the alarm to stderr, as one line."""
    origin = status.latest[0].origin if status.latest else "-"
    print(origin, describe_score(status), *describe_health(status), file=sys.stderr)

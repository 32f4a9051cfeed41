"""The tables that describe one run."""

from collections.abc import Mapping, Sequence

from nahas_core.evaluation.results import (
    RULE_VERSION,
    ConstantOutputScores,
    Evaluation,
    Scores,
    SymbolEvaluation,
    TradingResult,
)
from nahas_core.pipeline.results import Forecast, RunResult
from nahas_core.reporting.formatting import (
    UNDEFINED,
    TextTable,
    format_fixed,
    format_number,
    format_p_value,
    format_percent,
)

_GAP_RULE_DESCRIPTIONS = {
    "outages": "outages: samples across them are excluded",
    "consecutive": "regular closures: rows count as consecutive",
}


def build_score_table(title: str, scores: Mapping[str, Scores]) -> TextTable:
    """Tabulate `scores`, one row per key, with `title` as the first column's header."""
    rows = [
        [
            name,
            format_number(row_scores.rmse),
            format_number(row_scores.mae),
            format_percent(row_scores.mape and row_scores.mape / 100, 3),
            format_fixed(row_scores.r2, 5),
            format_percent(row_scores.return_r2, 3),
        ]
        for name, row_scores in scores.items()
    ]
    return TextTable([title, "RMSE", "MAE", "MAPE", "R²", "Return R²"], rows)


def build_baseline_table(evaluation: Evaluation, model: str) -> TextTable:
    baselines = {
        "naive forecast" if name == "persistence" else name.replace("_", " "): row_scores
        for name, row_scores in evaluation.baselines.items()
    }
    return build_score_table(
        f"Test, n = {evaluation.test.n:,}", {model: evaluation.test, **baselines}
    )


def describe_constant_output(evaluation: Evaluation) -> str:
    constant = evaluation.baselines.get("constant_output")
    if not isinstance(constant, ConstantOutputScores):
        return ""
    if constant.equals_persistence:
        return (
            "The constant output equals the naive forecast exactly: with this normalizer, an "
            "untrained model has the naive forecast's scores."
        )
    return (
        "The constant output does not equal the naive forecast: with this normalizer, the model "
        "must first learn to reproduce the last price."
    )


def describe_network_effect(evaluation: Evaluation) -> str:
    if (network := evaluation.network) is None:
        return ""
    if not network.has_effect:
        return "The network has no effect: the forecast comes from the normalizer alone."
    percentage = format_percent(network.share, 0)
    return (
        f"{percentage} of the squared predicted return comes from the network, not the normalizer."
    )


def build_test_table(evaluation: Evaluation) -> TextTable:
    tests = evaluation.tests
    rule_version = evaluation.verdict.rule_version
    if rule_version == 1:
        deciding_tests = {
            "Signal against naive": (tests.signal, "positive"),
            "Signal against drift": (tests.signal_drift, "positive"),
        }
    else:
        deciding_tests = {
            "Signal, weighted": (tests.signal, "positive"),
            "Timing, weighted": (tests.signal_drift, "positive"),
            "Diebold-Mariano against naive, weighted": (tests.weighted_diebold_mariano, "negative"),
            "Diebold-Mariano against drift, weighted": (
                tests.weighted_diebold_mariano_drift,
                "negative",
            ),
        }
    tests_by_title = deciding_tests | {
        "Diebold-Mariano against naive, two-sided": (tests.diebold_mariano, "negative"),
        "Diebold-Mariano against drift, two-sided": (tests.diebold_mariano_drift, "negative"),
        "Clark-West": (tests.clark_west, "positive"),
        "Pesaran-Timmermann": (tests.pesaran_timmermann, "positive"),
    }
    rows = [
        [name, favorable_sign, format_fixed(test.statistic), format_p_value(test.p_value)]
        for name, (test, favorable_sign) in tests_by_title.items()
    ]
    header = [f"Test (verdict rule {rule_version})", "Better is", "Statistic", "p"]
    return TextTable(header, rows, text_columns=2)


def describe_verdict_rule(evaluation: Evaluation) -> str:
    """Return a sentence if an earlier rule assigned the verdict of `evaluation`."""
    if evaluation.verdict.rule_version == RULE_VERSION:
        return ""
    return (
        f"This stored verdict is from rule {evaluation.verdict.rule_version}, which had no "
        "volatility weights, timing test or `suspect` label. To apply the current rule, judge "
        "the run's export."
    )


def build_mimicry_table(evaluation: Evaluation) -> TextTable:
    mimicry = evaluation.mimicry
    rows = [
        [
            "Correlation of predicted and realized returns",
            format_fixed(mimicry.return_correlation, 3),
        ],
        ["Directional accuracy", format_percent(mimicry.directional_accuracy, 1)],
        ["Ratio of mean absolute predicted to realized return", format_fixed(mimicry.bet_ratio, 3)],
    ]
    return TextTable(["Predicted returns", ""], rows)


def build_cost_table(costs: TradingResult, rule: str = "Sign") -> TextTable:
    fill = "the next open" if costs.filled_at == "next_open" else "the last price"
    rows = [
        ["Sharpe ratio before fees", format_fixed(costs.gross_sharpe)],
        [f"Sharpe ratio after {costs.fee_bp:g} bp per side", format_fixed(costs.net_sharpe)],
        ["Sharpe ratio of buy-and-hold", format_fixed(costs.buy_and_hold_sharpe)],
        ["Turnover per forecast", format_fixed(costs.turnover)],
        ["Trades", UNDEFINED if costs.trade_count is None else f"{costs.trade_count:,}"],
        ["Break-even fee, bp per side", format_fixed(costs.break_even_fee_bp)],
        ["Its standard error, bp", format_fixed(costs.break_even_fee_standard_error_bp)],
    ]
    return TextTable([f"{rule} backtest, filled at {fill}", ""], rows)


def build_evidence_tables(evaluation: Evaluation) -> list[TextTable]:
    costs = [build_cost_table(evaluation.costs)] if evaluation.costs else []
    return [build_test_table(evaluation), build_mimicry_table(evaluation), *costs]


def describe_test_reuse(evaluation: Evaluation) -> str:
    """Return a sentence on how many earlier runs were scored on the same test bars."""
    run_count = evaluation.earlier_runs
    if not run_count:
        return (
            "" if run_count is None else "No other run in this store was scored on these test bars."
        )
    runs = (
        "1 other run in this store was"
        if run_count == 1
        else f"{run_count:,} other runs in this store were"
    )
    return (
        f"{runs} already scored on these test bars. "
        "The verdict is not corrected for multiple testing across runs."
    )


def build_symbol_table(symbols: Mapping[str, SymbolEvaluation]) -> TextTable:
    header = ["Symbol", "Verdict", "Samples", "RMSE", "Return R²"]
    rows = []
    for symbol, evaluation in symbols.items():
        scores, distribution = evaluation.test, evaluation.distribution
        row = [symbol, evaluation.verdict.label, f"{scores.n:,}", format_number(scores.rmse)]
        row.append(format_percent(scores.return_r2, 3))
        if distribution:
            row.append(format_percent(distribution.baselines["har"].crps_gain))
            row.append(format_percent(distribution.var["0.01"].rate))
        rows.append(row)
    header += ["CRPS gain vs HAR", "1% VaR exceeded"]
    return TextTable(header[: len(rows[0])], rows, text_columns=2)


def build_step_table(evaluation: Evaluation) -> TextTable:
    rows = [
        [
            str(row_scores.step),
            format_number(row_scores.rmse),
            format_number(row_scores.persistence_rmse),
            format_percent(row_scores.return_r2, 3),
            format_fixed(row_scores.diebold_mariano.statistic),
            format_p_value(row_scores.diebold_mariano.p_value),
        ]
        for row_scores in evaluation.steps
    ]
    return TextTable(["Step", "RMSE", "Naive RMSE", "Return R²", "Diebold-Mariano", "p"], rows)


def build_forecast_table(forecasts: Sequence[Forecast]) -> TextTable:
    """Tabulate `forecasts` with their two lowest and two highest quantiles."""
    levels = list(forecasts[0].quantiles) if forecasts else []
    levels = levels[:2] + levels[2:][-2:]
    is_panel = len({forecast.symbol for forecast in forecasts}) > 1
    rows = [
        [
            f"{forecast.symbol} {forecast.time}" if is_panel else forecast.time,
            str(forecast.step),
            format_number(forecast.forecast, 8),
            *(format_number(forecast.quantiles[level], 6) for level in levels),
        ]
        for forecast in forecasts
    ]
    return TextTable(
        ["Time", "Step", "Forecast", *(f"{100 * float(level):g}%" for level in levels)], rows
    )


def build_setup_table(result: RunResult) -> TextTable:
    setup = result.setup
    splits = {
        "Training": (setup.train, result.train),
        "Validation": (setup.validation, result.validation),
        "Test": (setup.test, result.test),
    }
    inputs = "among" if setup.target_in_inputs else "not among"
    fields = {
        "Data": f"{result.data_name}: {setup.rows:,} rows of {setup.interval}",
        "Target": f"{setup.target}, {inputs} the inputs",
        "Inputs": ", ".join(setup.channels),
        "Model": f"{setup.model} in {setup.framework}" if setup.framework else setup.model,
        "Parent run": result.parent,
        "Study": result.study and f"{result.study}, fold {setup.fold}",
        "Online learning from": setup.online_from,
        "Normalizer": setup.normalizer,
        "Window, horizon, embargo": f"{setup.window}, {setup.horizon}, {setup.embargo}",
        **{
            name: f"{scores.n:,} samples, {period.start} to {period.end}"
            for name, (period, scores) in splits.items()
        },
        "Distribution": _describe_distribution(result),
        "Gaps": f"{setup.gaps:,}"
        + (f" ({_GAP_RULE_DESCRIPTIONS[setup.gap_rule]})" if setup.gaps else ""),
        "Samples excluded": f"{setup.samples_across_gaps:,} across gaps, "
        f"{setup.samples_with_filled_target:,} with an empty target or a stale covariate",
        "Forward-filled cells": f"{setup.filled_cells:,}",
        "Warm-up rows dropped": f"{setup.warm_up_rows:,}",
        "Seed": str(setup.seed),
        "Fit": f"{result.timing.fit_seconds:,.1f} s, {result.timing.steps:,} updates",
        **result.details,
        "Data SHA-256": setup.data_sha256,
        "Versions": ", ".join(f"{name} {version}" for name, version in result.versions.items()),
    }
    return TextTable([], [[label, text] for label, text in fields.items() if text], text_columns=2)


def _describe_distribution(result: RunResult) -> str | None:
    if not (period := result.setup.calibration):
        return None
    return f"{result.config['distribution']['method']}, fitted on {period.start} to {period.end}"

"""The `backtest` command."""

from collections.abc import Callable

import numpy as np

from nahas_backtest.performance import measure_performance
from nahas_backtest.results import BacktestResult, EquityCurve
from nahas_backtest.rules import fit_rule
from nahas_core.application import (
    CostSettings,
    Forecasts,
    Overrides,
    ResultReference,
    ResultStore,
    RunResult,
    compute_bars_per_year,
    compute_equity,
    flatten_config,
    format_number,
    merge_config,
    simulate_trading,
    validate_table,
)
from nahas_core.plugin import NahasError, format_timestamp


def backtest(run: ResultReference, settings: Overrides = None) -> BacktestResult:
    """Apply costs and a trading rule to the stored test forecasts of `run`. Nothing is stored.

    Args:
        run: A run or its id. A study stands for the run that it selected in its newest fold.
        settings: Overrides of the run's `[costs]` table.
    """
    overrides = merge_config({}, settings or {})
    if keys := [key for key in flatten_config(overrides) if not key.startswith("costs.")]:
        raise NahasError(f"backtest reads only the keys of [costs]; got {keys[0]}.")
    store = ResultStore()
    result = store.load_result(store.resolve_selected_run(run))
    if result.costs is None:
        raise NahasError(
            f"The target of {result.run} is not a price or a return, so it cannot be traded."
        )
    stored_costs = (
        result.config["costs"] if isinstance(result, RunResult) else {"fee_bp": result.costs.fee_bp}
    )
    costs = validate_table(CostSettings, stored_costs | overrides.get("costs", {}), "costs")

    def load_validation() -> Forecasts:
        if not isinstance(result, RunResult):
            raise NahasError(
                f"costs.rule={costs.rule} is fitted on validation forecasts, and the {result.kind} "
                f"run {result.run} has none. Set costs.rule=sign."
            )
        return store.load_forecasts(result.run, "validation")

    outcome = backtest_forecasts(store.load_forecasts(result.run, "test"), load_validation, costs)
    caveats = [f"Ablation: {name}." for name in result.setup.ablations]
    if result.verdict.label == "suspect" or result.verdict.too_good:
        caveats.append(f"The run is suspect. {result.verdict.sentence}")
    sentence = " ".join([f"{result.run}: {outcome.sentence}", *caveats])
    return outcome.model_copy(update={"run": result.run, "sentence": sentence})


def backtest_forecasts(
    test: Forecasts, load_validation: Callable[[], Forecasts], costs: CostSettings
) -> BacktestResult:
    """Return the backtest of the single-seed `test` forecasts, with an empty `run`."""
    cost_bp = costs.fee_bp + costs.slippage_bp
    rule = fit_rule(costs.rule, load_validation, cost_bp)
    ledger = simulate_trading(test, rule.compute_signals(test), cost_bp)
    if ledger is None:
        raise NahasError("The target is not a price or a return, so it cannot be traded.")
    net_returns, bars_per_year = (
        ledger.gross_returns - ledger.fees,
        compute_bars_per_year(test, ledger),
    )
    net = measure_performance(net_returns, bars_per_year)
    turnover = float(ledger.turnover.sum()) / len(np.unique(test.origins))
    parameters = "".join(
        f" ({name} {format_number(value, 3)}, chosen on validation)"
        if value is not None
        else " (no threshold was profitable on validation)"
        for name, value in rule.parameters.items()
    )
    conclusion = "There is no evidence of a profit after costs."
    if (net.sharpe_lower or 0) > 0:
        conclusion = "The interval of the net Sharpe ratio is above zero."
    return BacktestResult(
        run="",
        sentence=f"the {costs.rule} rule{parameters} made {ledger.trade_count:,} trades, with a "
        f"turnover of {turnover:.2f} per forecast, at {cost_bp:g} bp per side. {conclusion}",
        rule=costs.rule,
        parameters=rule.parameters,
        fee_bp=costs.fee_bp,
        slippage_bp=costs.slippage_bp,
        filled_at="last" if test.next_open is None else "next_open",
        net=net,
        gross=measure_performance(ledger.gross_returns, bars_per_year),
        buy_and_hold=measure_performance(ledger.asset_returns, bars_per_year),
        turnover=turnover,
        trade_count=ledger.trade_count,
        equity=EquityCurve(
            time=[*map(format_timestamp, ledger.times.tolist())],
            net=compute_equity(net_returns).tolist(),
            buy_and_hold=compute_equity(ledger.asset_returns).tolist(),
        ),
    )

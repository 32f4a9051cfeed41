"""A backtest of trading on forecasts."""

from dataclasses import dataclass

import numpy as np

from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.evaluation.bars import ScoredBars
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.metrics import is_negligible, safe_divide
from nahas_core.evaluation.results import TradingResult

_MILLISECONDS_PER_YEAR = 365.25 * 86_400_000


@dataclass(frozen=True, kw_only=True)
class Ledger:
    """A strategy's result in each bar, as a fraction of its capital. Arrays are [seed, bar]."""

    times: Int64Array
    """[bar]"""
    gross_returns: Floats
    turnover: Floats
    fees: Floats
    asset_returns: Floats
    """[1, bar]: the return of buy-and-hold."""
    trade_count: int
    """The mean over seeds."""


def simulate_trading(
    forecasts: Forecasts, signals: Floats, fee_bp: float | Floats
) -> Ledger | None:
    """Hold each of the [seed, sample] `signals` to its horizon. Symbols share the capital equally.

    `fee_bp` is per side, or one for each sample. Return None if the target is not traded.
    """
    fees = 1e-4 * np.broadcast_to(fee_bp, len(forecasts.origins))
    results = [
        _simulate_series(member, signals[:, rows], fees[rows])
        for _, rows, member in forecasts.members
    ]
    ledgers = [ledger for ledger in results if ledger]
    if len(ledgers) < len(results):
        return None
    times, groups = np.unique(
        np.concatenate([ledger.times for ledger in ledgers]), return_inverse=True
    )

    def average_symbols(name: str) -> Floats:
        values = np.hstack([getattr(ledger, name) for ledger in ledgers])
        return np.array([np.bincount(groups, row) / np.bincount(groups) for row in values])

    names = "gross_returns", "turnover", "fees", "asset_returns"
    trade_count = sum(ledger.trade_count for ledger in ledgers)
    return Ledger(
        times=times, trade_count=trade_count, **{name: average_symbols(name) for name in names}
    )


def _simulate_series(forecasts: Forecasts, signals: Floats, fees: Floats) -> Ledger | None:
    bars = ScoredBars.from_forecasts(forecasts)
    first_indices, last_indices = bars.indices[:, 0], bars.indices[:, -1]
    if forecasts.is_price:
        asset_returns = _compute_fill_returns(forecasts, bars)
    elif forecasts.target_kind == "returns" and bars.returns.min() > -1:
        asset_returns = bars.returns
    else:
        return None
    # Each signal is held to its horizon, so the position is the sum of those still open.
    bar_indices = np.arange(len(bars.times))
    opened_counts = np.searchsorted(first_indices, bar_indices, side="right")
    closed_counts = np.searchsorted(last_indices, bar_indices)
    cumulative_signals = np.pad(np.cumsum(signals, axis=1), ((0, 0), (1, 0)))
    positions = cumulative_signals[:, opened_counts] - cumulative_signals[:, closed_counts]
    positions /= (opened_counts - closed_counts).max()
    # The position is closed before any unscored bar, and after the last bar.
    entries = np.abs(positions - bars.is_contiguous * np.roll(positions, 1, axis=1))
    exits = np.abs(positions) * ~np.roll(bars.is_contiguous, -1)
    return Ledger(
        times=bars.times,
        gross_returns=positions * asset_returns,
        turnover=entries + exits,
        fees=fees[opened_counts - 1] * (entries + exits),
        asset_returns=asset_returns[None],
        trade_count=round(float(np.count_nonzero([entries, exits])) / len(signals)),
    )


def compute_sign_signals(forecasts: Forecasts) -> Floats:
    """Return the [seed, sample] signs of the last step's forecasts; zeros if all are negligible."""
    signals = np.sign(forecasts.replicate_returns[..., -1])
    return (
        np.zeros_like(signals)
        if is_negligible(forecasts.predicted, forecasts.realized)
        else signals
    )


def compute_bars_per_year(forecasts: Forecasts, ledger: Ledger) -> float:
    duration = ledger.times[-1] - forecasts.origins[0]
    return float(len(ledger.times) * _MILLISECONDS_PER_YEAR / duration)


def compute_equity(returns: Floats) -> Floats:
    """Compound [seed, bar] `returns` from 1, and average the seeds. Equity stays at 0 once lost."""
    return np.asarray(np.cumprod(np.maximum(0, 1 + returns), axis=1).mean(axis=0))


def evaluate_trading(
    forecasts: Forecasts, fee_bp: float | Floats, signals: Floats | None = None
) -> TradingResult | None:
    """Summarize `simulate_trading` of `signals`, by default the sign of each seed's forecast."""
    if signals is None:
        signals = compute_sign_signals(forecasts)
    if (ledger := simulate_trading(forecasts, signals, fee_bp)) is None:
        return None
    turnover, gross_returns = ledger.turnover, ledger.gross_returns
    periods_per_year = compute_bars_per_year(forecasts, ledger)

    def compute_sharpe_ratio(returns: Floats) -> float:
        ratios = [safe_divide(row.mean(), row.std()) for row in np.atleast_2d(returns)]
        defined_ratios = [value for value in ratios if not np.isnan(value)]
        # A seed that never trades contributes a ratio of zero to the mean over seeds.
        return safe_divide(
            sum(defined_ratios) * np.sqrt(periods_per_year), len(ratios) if defined_ratios else 0
        )

    break_even_fee = safe_divide(gross_returns.sum(), turnover.sum())
    # The delta method for a ratio of sums; bars are uncorrelated, seeds are not.
    residuals = (gross_returns - break_even_fee * turnover).sum(axis=0)
    standard_error = safe_divide(np.sqrt((residuals**2).sum()), turnover.sum())
    return TradingResult(
        fee_bp=round(float(np.mean(fee_bp)), 9),
        filled_at="last" if forecasts.next_open is None else "next_open",
        turnover=turnover.sum() / (len(signals) * len(np.unique(forecasts.origins))),
        gross_sharpe=compute_sharpe_ratio(gross_returns),
        net_sharpe=compute_sharpe_ratio(gross_returns - ledger.fees),
        buy_and_hold_sharpe=compute_sharpe_ratio(ledger.asset_returns),
        break_even_fee_bp=1e4 * break_even_fee,
        break_even_fee_standard_error_bp=1e4 * standard_error,
        trade_count=ledger.trade_count,
    )


def _compute_fill_returns(forecasts: Forecasts, bars: ScoredBars) -> Floats:
    """Return the [bar] returns from each bar's fill price to the next one's, or to its close."""
    entry_prices = bars.previous_levels.copy()
    if (opens := forecasts.next_open) is not None:
        entry_prices[bars.indices[:, 0]] = np.where(opens > 0, opens, forecasts.last)
    exit_prices = np.where(np.roll(bars.is_contiguous, -1), np.roll(entry_prices, -1), bars.levels)
    return np.asarray(exit_prices / entry_prices - 1)

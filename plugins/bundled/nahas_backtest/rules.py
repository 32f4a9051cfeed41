"""Trading rules. Each maps forecasts to [seed, sample] signals, using no later sample."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from nahas_core.application import (
    Forecasts,
    ScoredBars,
    compute_long_short_signals,
    compute_sign_signals,
    evaluate_trading,
)
from nahas_core.plugin import Floats, NahasError

MAX_LEVERAGE = 2
# The candidate thresholds, as quantiles of the absolute validation forecasts.
_THRESHOLD_QUANTILES = (0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


@dataclass(frozen=True)
class FittedRule:
    compute_signals: Callable[[Forecasts], Floats]
    parameters: dict[str, float | None] = field(default_factory=dict)


def fit_rule(name: str, load_validation: Callable[[], Forecasts], cost_bp: float) -> FittedRule:
    """Return the rule `name`, with its parameters chosen on validation at `cost_bp` per side."""
    if name == "threshold":
        threshold = _select_threshold(load_validation(), cost_bp)
        return FittedRule(
            lambda forecasts: compute_threshold_signals(forecasts, threshold),
            {"threshold": threshold if np.isfinite(threshold) else None},
        )
    if name == "volatility_target":
        inverse_volatilities = _compute_inverse_volatilities(load_validation())
        if not inverse_volatilities.any():
            raise NahasError(
                "The validation split has too few non-zero returns to estimate a volatility. "
                "Set costs.rule=sign."
            )
        target = float(1 / np.median(inverse_volatilities[inverse_volatilities > 0]))
        return FittedRule(
            lambda forecasts: (
                compute_sign_signals(forecasts)
                * np.minimum(MAX_LEVERAGE, target * _compute_inverse_volatilities(forecasts))
            ),
            {"target_volatility": target},
        )
    return FittedRule(_compute_rank_signals if name == "long_short" else compute_sign_signals)


def compute_threshold_signals(forecasts: Forecasts, threshold: float) -> Floats:
    """Return the sign of each symbol's latest forecast that exceeded `threshold` in magnitude."""
    is_strong = np.abs(forecasts.replicate_returns[..., -1]) > threshold
    signals = compute_sign_signals(forecasts) * is_strong
    for _, rows, member in forecasts.members:
        indices = np.maximum.accumulate(is_strong[:, rows] * np.arange(len(member.origins)), axis=1)
        signals[:, rows] = np.take_along_axis(signals[:, rows], indices, axis=1)
    return signals


def _select_threshold(validation: Forecasts, cost_bp: float) -> float:
    """Return the threshold with the best net Sharpe ratio; infinity if none has a positive one."""
    magnitudes = np.abs(validation.replicate_returns[..., -1])
    sharpe_ratios = {np.inf: 0.0}
    for threshold in np.quantile(magnitudes, _THRESHOLD_QUANTILES).tolist():
        signals = compute_threshold_signals(validation, threshold)
        result = evaluate_trading(validation, cost_bp, signals)
        sharpe_ratios[threshold] = (result.net_sharpe if result else None) or 0.0
    return max(sharpe_ratios, key=sharpe_ratios.__getitem__)


def _compute_inverse_volatilities(forecasts: Forecasts) -> Floats:
    """Return the [sample] inverse volatility per bar, known at the origin; 0 in the warm-up."""
    values = np.empty(len(forecasts.origins))
    for _, rows, member in forecasts.members:
        bars = ScoredBars.from_forecasts(member)
        values[rows] = np.sqrt(bars.weights[bars.indices[:, 0]])
    return values


def _compute_rank_signals(forecasts: Forecasts) -> Floats:
    if len(forecasts.members) < 2:
        raise NahasError(
            "costs.rule=long_short requires a panel of at least 2 symbols; got 1. "
            "Train with data.symbols, or set another rule."
        )
    # Forecasts of no change differ only by rounding, which must not be ranked.
    return compute_long_short_signals(forecasts) * bool(compute_sign_signals(forecasts).any())

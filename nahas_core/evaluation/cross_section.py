"""How well a panel's forecasts rank its symbols at each origin."""

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.metrics import is_negligible
from nahas_core.evaluation.results import CrossSection, Significance
from nahas_core.evaluation.significance import run_mean_test
from nahas_core.evaluation.trading import evaluate_trading

_MIN_SYMBOL_COUNT = 3


def compute_centered_ranks(forecasts: Forecasts, values: Floats) -> Floats:
    """Return the rank of the [sample] `values` within each origin, less the mean. Ties average."""
    groups = np.unique(forecasts.origins, return_inverse=True)[1]
    order = np.lexsort((values, groups))
    is_new_value = np.append(True, (np.diff(values[order]) != 0) | (np.diff(groups[order]) != 0))
    tie_groups = np.cumsum(is_new_value) - 1
    ranks = np.empty(len(values))
    ranks[order] = (np.bincount(tie_groups, np.arange(len(values))) / np.bincount(tie_groups))[
        tie_groups
    ]
    return np.asarray(ranks - forecasts.average_by_origin(ranks)[groups])


def compute_long_short_signals(forecasts: Forecasts) -> Floats:
    """Return [seed, sample] positions: long the upper half of the symbols, short the lower."""
    ranks = [
        compute_centered_ranks(forecasts, returns[:, -1]) for returns in forecasts.replicate_returns
    ]
    return np.asarray(np.sign(ranks))


def evaluate_cross_section(forecasts: Forecasts, fee_bp: float | Floats) -> CrossSection | None:
    """Return the rank IC at the last step, and a long-short portfolio; None below three symbols."""
    is_wide = np.unique(forecasts.origins, return_counts=True)[1] >= _MIN_SYMBOL_COUNT
    if not is_wide.any():
        return None
    predicted = compute_centered_ranks(forecasts, forecasts.predicted[:, -1])
    realized = compute_centered_ranks(forecasts, forecasts.realized[:, -1])
    average = forecasts.average_by_origin
    norms = np.sqrt(average(predicted**2) * average(realized**2))
    correlations = (average(predicted * realized) / np.where(norms > 0, norms, np.inf))[is_wide]
    if is_negligible(forecasts.predicted, forecasts.realized):
        return CrossSection(rank_ic=None, rank_ic_test=Significance(), long_short=None)
    return CrossSection(
        rank_ic=correlations.mean(),
        rank_ic_test=run_mean_test(correlations, forecasts.actual.shape[1]),
        long_short=evaluate_trading(forecasts, fee_bp, compute_long_short_signals(forecasts)),
    )

"""Sequential tests by betting: an e-process, and the growth factors of each alarm's bets.

Every function broadcasts over leading axes, and puts the bets on a new last axis. Under its null
hypothesis each growth factor is nonnegative, with a conditional expectation of at most 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from nahas_core.plugin import Floats

#: The maximum probability that an alarm is ever raised while its null hypothesis holds.
FALSE_ALARM_RATE = 0.05
#: The e-value that raises an alarm.
THRESHOLD = 1 / FALSE_ALARM_RATE
#: The VaR alarm's null hypothesis allows this multiple of the nominal exceedance rate.
VAR_TOLERANCE = 1.25
_BET_MULTIPLIERS = np.array([0.25, 0.5, 1.0, 2.0, 4.0])
# The alternatives of the VaR alarm, as multiples of the nominal exceedance rate.
_EXCEEDANCE_MULTIPLIERS = np.array([2.0, 3.0, 5.0])
# The median of the prior over the bar at which the null hypothesis stops holding.
_CHANGE_POINT_MEDIAN_BARS = 1000
_MAX_COMPONENT_E_VALUE = 1e12
# Capping a gain keeps the supermartingale, and one outlier cannot raise an alarm.
_MAX_GROWTH_FACTOR = 2
# The largest fraction of its e-value that a bet on the CRPS can lose in one bar.
_MAX_CRPS_STAKE = 0.5


@dataclass
class EProcess:
    """A mixture of test supermartingales over bets and over change points.

    Under the null hypothesis `e_value` starts at 1 and reaches THRESHOLD with probability at most
    FALSE_ALARM_RATE, however often it is evaluated (Ville's inequality). Because of the change
    points, an accurate past does not mask a later failure.
    """

    bar_count: int = 0
    component_e_values: Floats = field(default_factory=lambda: np.zeros(1))
    """[..., bet]: the weighted e-value of each bet, summed over past change points."""
    raised: int | None = None
    """The open time (ms) of the bar that raised the alarm."""

    @classmethod
    def from_json(cls, document: Mapping[str, Any] | None) -> Self:
        """Deserialize the output of `to_json`. None gives a new process."""
        if document is None:
            return cls()
        return cls(document["bars"], np.array(document["capital"]), document["raised"])

    def to_json(self) -> dict[str, Any]:
        """Serialize the process. The keys are part of the storage format."""
        e_values = self.component_e_values.tolist()
        return {"bars": self.bar_count, "capital": e_values, "raised": self.raised}

    @property
    def e_value(self) -> Floats:
        future_weight = _CHANGE_POINT_MEDIAN_BARS / (self.bar_count + _CHANGE_POINT_MEDIAN_BARS)
        return np.asarray(self.component_e_values.sum(axis=-1) + future_weight)

    def apply_factors(self, factors: Floats) -> None:
        """Advance by one bar, whose bets have the [..., bet] growth `factors`."""
        shifted_count = self.bar_count + _CHANGE_POINT_MEDIAN_BARS
        change_point_weight = _CHANGE_POINT_MEDIAN_BARS / (shifted_count * (shifted_count + 1))
        e_values = (self.component_e_values + change_point_weight / factors.shape[-1]) * factors
        self.component_e_values = np.clip(e_values, 0, _MAX_COMPONENT_E_VALUE)
        self.bar_count += 1

    def observe_bar(self, time: int, factors: Floats) -> None:
        """Apply the [bet] `factors` of the bar at `time` (ms), and raise the alarm if it is due."""
        self.apply_factors(factors)
        if self.raised is None and self.e_value >= THRESHOLD:
            self.raised = time


def compute_point_factors(
    predicted: Floats | float,
    realized: Floats | float,
    variance: Floats | float,
    return_bound: Floats | float,
    claimed_fraction: float,
) -> Floats:
    """Bet that the expected return is less than `claimed_fraction` of the `predicted` one.

    At a fraction of 0.5 the forecast's expected squared error equals the naive forecast's. The
    factors are nonnegative for `realized` returns up to `return_bound`.
    """
    magnitude = np.abs(predicted)
    shortfall = np.asarray(claimed_fraction * magnitude - np.sign(predicted) * realized)
    bet_sizes = np.minimum(
        np.multiply.outer(magnitude / variance, _BET_MULTIPLIERS),
        1 / np.asarray(return_bound)[..., None],
    )
    return np.asarray(np.minimum(1 + bet_sizes * shortfall[..., None], _MAX_GROWTH_FACTOR))


def compute_var_factors(levels: Floats, value_at_risk: Floats, realized: Floats | float) -> Floats:
    """Bet that returns fall below the [..., level] `value_at_risk` more often than tolerated."""
    null_rates = VAR_TOLERANCE * levels[:, None]
    rates = np.outer(levels, _EXCEEDANCE_MULTIPLIERS)
    is_exceedance = np.asarray(realized)[..., None] < value_at_risk
    ratios = np.where(is_exceedance[..., None], rates / null_rates, (1 - rates) / (1 - null_rates))
    return ratios.reshape(*ratios.shape[:-2], -1)


def compute_crps_factors(
    levels: Floats,
    quantiles: Floats,
    baseline_quantiles: Floats,
    volatility: Floats | float,
    realized: Floats | float,
) -> Floats:
    """Bet that the [..., level] `quantiles` have a higher CRPS than `baseline_quantiles`.

    The CRPS is approximated by the pinball losses at `levels`. Bets scale with 1 / `volatility`.
    """
    weights = 2 * np.diff([0, *(levels[1:] + levels[:-1]) / 2, 1])

    def compute_score(forecast: Floats) -> Floats:
        errors = np.asarray(realized)[..., None] - forecast
        return np.asarray(errors * (levels - (errors < 0)) @ weights)

    # The pinball loss is Lipschitz in the quantile, so this bounds the difference for any outcome.
    bound = np.abs(quantiles - baseline_quantiles) @ (weights * np.maximum(levels, 1 - levels))
    inverse_bet_sizes = np.maximum(
        np.divide.outer(volatility, _BET_MULTIPLIERS), bound[..., None] / _MAX_CRPS_STAKE
    )
    excess_loss = compute_score(quantiles) - compute_score(baseline_quantiles)
    return np.asarray(1 + excess_loss[..., None] / inverse_bet_sizes)

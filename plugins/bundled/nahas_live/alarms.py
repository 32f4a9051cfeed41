"""The alarms of one run: their state, and how a one-step outcome updates it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from math import sqrt
from typing import Any, Self

import numpy as np

from nahas_core.plugin import Floats
from nahas_live.e_process import (
    EProcess,
    compute_crps_factors,
    compute_point_factors,
    compute_var_factors,
)

#: The fraction of each predicted return that the null hypothesis of a point alarm expects.
CLAIMED_FRACTIONS = {"decay": 0.5, "early_decay": 1.0}
_VARIANCE_DECAY = 0.97
# Bets are bounded for a standardized return this many times the largest one observed.
_RETURN_BOUND_FACTOR = 1.5
# A larger standardized return does not tighten the bets further, which would disable the alarm.
_MAX_STANDARDIZED_RETURN = 30.0
# A record return is treated as a bad tick if the next bar reverses this fraction of it.
_REVERSAL_FRACTION = 0.5


@dataclass
class ReturnScale:
    """The running estimates that size and bound the bets of the point alarms."""

    variance: float
    """The exponentially weighted mean of squared returns."""
    max_standardized_return: float = 5.0
    """The largest absolute return so far, divided by the standard deviation at its time."""
    spike: tuple[float, float, float] | None = None
    """If the last return was a record: it, and the previous variance and record."""

    @classmethod
    def from_returns(cls, returns: Floats) -> Self:
        """Return the estimates after the historical `returns`."""
        scale = cls(float(np.quantile(returns**2, 0.7)) or float(np.mean(returns**2)) or 1e-12)
        for realized_return in returns.tolist():
            scale.observe_return(realized_return)
        return scale

    @property
    def return_bound(self) -> float:
        """The largest absolute return for which the false alarm rate is guaranteed."""
        return _RETURN_BOUND_FACTOR * self.max_standardized_return * sqrt(self.variance)

    def observe_return(self, realized_return: float) -> None:
        spike, self.spike = self.spike, None
        if spike and -realized_return / spike[0] >= _REVERSAL_FRACTION:
            _, self.variance, self.max_standardized_return = spike
            return
        if not realized_return:  # Constant prices carry no information about volatility.
            return
        standardized_return = abs(realized_return) / sqrt(self.variance)
        if standardized_return > self.max_standardized_return:
            self.spike = realized_return, self.variance, self.max_standardized_return
            self.max_standardized_return = min(standardized_return, _MAX_STANDARDIZED_RETURN)
        self.variance = _VARIANCE_DECAY * self.variance + (1 - _VARIANCE_DECAY) * realized_return**2


@dataclass
class PointAlarms:
    """The alarms on the point forecast. Returns are simple returns, or differences."""

    scale: ReturnScale
    decay: EProcess = field(default_factory=EProcess)
    early_decay: EProcess = field(default_factory=EProcess)

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """Deserialize the output of `to_json`. Format 2 has neither `spike` nor `early`."""
        scale = ReturnScale(
            document["variance"],
            min(document["wildest"], _MAX_STANDARDIZED_RETURN),
            document.get("spike") and tuple(document["spike"]),
        )
        return cls(scale, EProcess.from_json(document), EProcess.from_json(document.get("early")))

    def to_json(self) -> dict[str, Any]:
        """Serialize the alarms. The keys are part of the storage format."""
        return self.decay.to_json() | {
            "variance": self.scale.variance,
            "wildest": self.scale.max_standardized_return,
            "spike": self.scale.spike,
            "early": self.early_decay.to_json(),
        }

    @property
    def processes(self) -> dict[str, EProcess]:
        return {"decay": self.decay, "early_decay": self.early_decay}

    def observe_outcome(self, time: int, predicted: float, realized: float) -> None:
        """Update the alarms with the returns of the bar that opens at `time` (ms)."""
        variance, bound = self.scale.variance, self.scale.return_bound
        for name, process in self.processes.items():
            fraction = CLAIMED_FRACTIONS[name]
            factors = compute_point_factors(predicted, realized, variance, bound, fraction)
            process.observe_bar(time, factors)
        self.scale.observe_return(realized)


@dataclass
class GarchBaseline:
    """GARCH(1,1)-t, updated bar by bar. The field names are part of the storage format."""

    omega: float
    alpha: float
    beta: float
    variance: float
    """The forecast for the next bar."""
    standardized_quantiles: list[float]
    """The quantiles of a shock of variance 1, at the run's levels."""

    @classmethod
    def fit_returns(cls, returns: Floats, levels: Floats) -> Self:
        """Fit the parameters to `returns`, and position the variance after the last one."""
        # SciPy's optimizers are slow to import, and a stream fits each run only once.
        from nahas_core.application import StudentTDistribution, fit_garch

        mean_square = float(np.mean(returns**2)) or 1e-12
        standardized = returns / sqrt(mean_square)
        recursion, degrees_of_freedom = fit_garch(standardized.tobytes(), 1)
        shock = StudentTDistribution(np.zeros(1), np.ones(1), degrees_of_freedom)
        return cls(
            mean_square * float(recursion.omega),
            float(recursion.alpha),
            float(recursion.beta),
            mean_square * float(recursion.compute_next_variances(standardized)[-1]),
            shock.quantiles(levels).ravel().tolist(),
        )

    def observe_return(self, realized: float) -> None:
        self.variance = self.omega + self.alpha * realized**2 + self.beta * self.variance


@dataclass
class DistributionAlarms:
    """The alarms on the forecast distribution. Returns are log returns, or differences."""

    levels: list[str]
    """The run's quantile levels, in increasing order."""
    baseline: GarchBaseline
    var: EProcess = field(default_factory=EProcess)
    crps: EProcess = field(default_factory=EProcess)

    @classmethod
    def from_returns(cls, returns: Floats, levels: list[str]) -> Self:
        """Return new alarms, whose baseline is fitted to the historical `returns`."""
        levels = sorted(levels, key=float)
        return cls(levels, GarchBaseline.fit_returns(returns, np.array(levels, float)))

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """Deserialize the output of `to_json`."""
        processes = (EProcess.from_json(document[name]) for name in ("var", "crps"))
        return cls(document["levels"], GarchBaseline(**document["baseline"]), *processes)

    def to_json(self) -> dict[str, Any]:
        """Serialize the alarms. The keys are part of the storage format."""
        processes = {name: process.to_json() for name, process in self.processes.items()}
        return {"levels": self.levels, "baseline": asdict(self.baseline), **processes}

    @property
    def processes(self) -> dict[str, EProcess]:
        return {"var": self.var, "crps": self.crps}

    def observe_outcome(
        self,
        time: int,
        quantiles: Mapping[str, float],
        value_at_risk: Mapping[str, float],
        realized: float,
    ) -> None:
        """Update the alarms with the bar at `time` (ms). The mappings hold returns, by level."""
        if value_at_risk:
            tail_levels = np.array([*value_at_risk], float)
            thresholds = np.array([*value_at_risk.values()])
            self.var.observe_bar(time, compute_var_factors(tail_levels, thresholds, realized))
        if quantiles.keys() >= set(self.levels):  # An override may have changed the levels.
            volatility = sqrt(self.baseline.variance)
            factors = compute_crps_factors(
                np.array(self.levels, float),
                np.array([quantiles[level] for level in self.levels]),
                volatility * np.array(self.baseline.standardized_quantiles),
                volatility,
                realized,
            )
            self.crps.observe_bar(time, factors)

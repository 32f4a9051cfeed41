"""Running error metrics of live forecasts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import sqrt
from typing import Any, Self

from nahas_core.application import Record, Statistic, safe_divide


class RunningScore(Record):
    """Metrics over all horizon steps of the forecasts made before their outcome was known."""

    n: int
    late: int
    """The number of forecasts excluded because their outcome was already known."""
    rmse: Statistic
    persistence_rmse: Statistic
    mae: Statistic
    persistence_mae: Statistic
    return_r2: Statistic
    below: dict[str, float]
    """The fraction of outcomes below each forecast quantile, by level."""


@dataclass
class ErrorSums:
    """The cumulative errors of one forecaster."""

    squared: float = 0.0
    absolute: float = 0.0
    squared_return: float = 0.0

    def add_error(self, error: float, return_scale: float) -> None:
        """Accumulate `error`, in price units. `error / return_scale` is the error in returns."""
        self.squared += error**2
        self.absolute += abs(error)
        self.squared_return += (error / return_scale) ** 2


@dataclass
class RunningMetrics:
    """The sufficient statistics of a `RunningScore`."""

    scored_count: int = 0
    late_count: int = 0
    model_errors: ErrorSums = field(default_factory=ErrorSums)
    naive_errors: ErrorSums = field(default_factory=ErrorSums)
    coverage_counts: dict[str, tuple[int, int]] = field(default_factory=dict)
    """By quantile level: the number of outcomes below the quantile, and the total number."""

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """Deserialize the output of `to_json`."""
        model_errors, naive_errors = map(
            ErrorSums, document["squared"], document["absolute"], document["squared_returns"]
        )
        return cls(
            scored_count=document["n"],
            late_count=document["late"],
            model_errors=model_errors,
            naive_errors=naive_errors,
            coverage_counts={level: tuple(counts) for level, counts in document["below"].items()},
        )

    def to_json(self) -> dict[str, Any]:
        """Serialize the metrics. The keys are part of the storage format."""
        model, naive = self.model_errors, self.naive_errors
        return {
            "n": self.scored_count,
            "late": self.late_count,
            "squared": [model.squared, naive.squared],
            "absolute": [model.absolute, naive.absolute],
            "squared_returns": [model.squared_return, naive.squared_return],
            "below": {level: list(counts) for level, counts in self.coverage_counts.items()},
        }

    def add_outcome(
        self,
        last_price: float,
        return_scale: float,
        forecast: float,
        actual: float,
        quantiles: Mapping[str, float],
    ) -> None:
        """Score `forecast`, `quantiles` and the naive forecast `last_price` against `actual`.

        All are in price units; dividing a price change by `return_scale` gives a return.
        """
        self.scored_count += 1
        self.model_errors.add_error(forecast - actual, return_scale)
        self.naive_errors.add_error(last_price - actual, return_scale)
        for level, quantile in quantiles.items():
            below_count, total_count = self.coverage_counts.get(level, (0, 0))
            self.coverage_counts[level] = below_count + (actual < quantile), total_count + 1

    def compute_score(self) -> RunningScore:
        """Return the metrics of all outcomes added so far."""
        model, naive = self.model_errors, self.naive_errors
        return RunningScore(
            n=self.scored_count,
            late=self.late_count,
            rmse=sqrt(safe_divide(model.squared, self.scored_count)),
            persistence_rmse=sqrt(safe_divide(naive.squared, self.scored_count)),
            mae=safe_divide(model.absolute, self.scored_count),
            persistence_mae=safe_divide(naive.absolute, self.scored_count),
            return_r2=1 - safe_divide(model.squared_return, naive.squared_return),
            below={level: below / total for level, (below, total) in self.coverage_counts.items()},
        )

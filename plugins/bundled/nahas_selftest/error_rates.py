"""Rates of the verdict's labels in a self-test."""

from collections.abc import Sequence
from typing import Self

from scipy.special import betaincinv

from nahas_core.application import Record

#: The maximum false positive rate of `skill` or `information`.
SIGNAL_LIMIT = 0.05


class Rate(Record):
    """A proportion with its exact 95% confidence interval (Clopper-Pearson)."""

    count: int
    rate: float
    low: float
    high: float

    @classmethod
    def from_labels(cls, matching_labels: Sequence[str], labels: Sequence[str]) -> Self:
        """Return the fraction of `labels` that are in `matching_labels`."""
        match_count, label_count = sum(label in matching_labels for label in labels), len(labels)
        low = betaincinv(match_count, label_count - match_count + 1, 0.025) if match_count else 0.0
        high = (
            betaincinv(match_count + 1, label_count - match_count, 0.975)
            if match_count < label_count
            else 1.0
        )
        return cls(
            count=match_count, rate=match_count / label_count, low=float(low), high=float(high)
        )


class CaseResult(Record):
    name: str
    market: str
    forecaster: str
    horizon: int
    bars: int
    correlation: float
    """The true correlation of the optimal forecast with the next return; zero without signal."""
    replications: int
    rates: dict[str, Rate]
    """The rate of each label, and of `skill_or_information`."""

    @property
    def exceeds_limits(self) -> bool:
        """Whether a false positive rate is significantly above its limit."""
        return not self.correlation and self.rates["skill_or_information"].low > SIGNAL_LIMIT


class SelfTestResult(Record):
    ok: bool
    sentence: str
    report: str = ""
    seed: int
    cases: list[CaseResult]

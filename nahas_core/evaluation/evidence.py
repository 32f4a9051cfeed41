"""Tests the weighted terms, runs the checks on them, and selects the label."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import scipy

from nahas_core.contracts.arrays import Floats
from nahas_core.evaluation.metrics import safe_divide
from nahas_core.evaluation.results import Flag, Label, Significance
from nahas_core.evaluation.significance import (
    get_significant_sign,
    run_diebold_mariano_test,
    run_signal_test,
)
from nahas_core.evaluation.terms import VerdictTerms

#: The critical value of each signal test, and its one-sided significance level.
SIGNAL_CRITICAL_VALUE = 1.96
SIGNAL_LEVEL = NormalDist().cdf(-SIGNAL_CRITICAL_VALUE)

_MAX_GAP_FRACTION = 0.5
_MOVING_AVERAGE_CRITICAL_VALUE = -2.33  # one-sided 1%
# A cause that explains less of a statistic than this only tips a borderline result.
_MIN_MATERIAL_FRACTION = 0.1


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The results of the weighted tests."""

    signal: Significance
    timing: Significance
    level_timing: Significance | None
    accuracy: dict[str, Significance]
    """Diebold-Mariano against each benchmark of `VerdictTerms.loss_differences`."""

    @classmethod
    def from_terms(cls, terms: VerdictTerms) -> Self:
        level_terms = terms.level_timing
        return cls(
            signal=run_signal_test(terms.signal),
            timing=run_signal_test(terms.timing),
            level_timing=None if level_terms is None else run_signal_test(level_terms),
            accuracy={
                name: run_diebold_mariano_test(differences, terms.horizon)
                if differences.any()
                else Significance()
                for name, differences in terms.loss_differences.items()
            },
        )

    @property
    def signal_p_value(self) -> float:
        """The largest p-value of the signal tests, which all must reject."""
        tests = filter(None, (self.signal, self.timing, self.level_timing))
        return max(1.0 if test.p_value is None else test.p_value for test in tests)

    def has_signal(self, comparison_count: int) -> bool:
        """Return whether every signal test rejects, corrected for `comparison_count` forecasts."""
        return self.signal_p_value < SIGNAL_LEVEL / comparison_count

    def select_label(self, return_r2: float, is_suspect: bool, comparison_count: int) -> Label:
        """Return the first label that applies. `is_suspect` says that a check failed."""
        signs = {
            name: get_significant_sign(test, comparison_count)
            for name, test in self.accuracy.items()
        }
        if not self.has_signal(comparison_count):
            return "worse" if signs["persistence"] > 0 and return_r2 < 0 else "no_evidence"
        if is_suspect:
            return "suspect"
        return "skill" if max(signs.values()) < 0 and return_r2 > 0 else "information"


def check_signal_source(
    terms: VerdictTerms, comparison_count: int, is_traded: bool
) -> dict[Flag, str]:
    """Return a sentence for each artifact of the data that explains a significant signal.

    The checks that replace opening prices apply only if the target `is_traded`.
    """
    critical_value = -scipy.special.ndtri(SIGNAL_LEVEL / comparison_count)

    def compute_statistic(values: Floats) -> float:
        return run_signal_test(values).statistic or 0.0

    def is_explained(values: Floats, remainder: Floats) -> bool:
        material_bound = (1 - _MIN_MATERIAL_FRACTION) * compute_statistic(values)
        return bool(compute_statistic(remainder) < min(critical_value, material_bound))

    causes: dict[Flag, str] = {}
    if terms.opening_gap is not None:
        fraction = safe_divide(terms.opening_gap.sum(), terms.signal.sum())
        if fraction > _MAX_GAP_FRACTION or (
            fraction > _MIN_MATERIAL_FRACTION
            and is_explained(terms.signal, terms.signal - terms.opening_gap)
        ):
            causes["untradeable"] = (
                f"The signal is untradeable: {fraction:.0%} of it comes from the gap between the "
                "origin's price and the next open. This is typical of an averaged price such as "
                "VWAP or (high + low)/2, of bid-ask bounce, and of misprints."
            )
    if is_explained(terms.signal, terms.clean_signal) or is_explained(
        terms.timing, terms.clean_timing
    ):
        causes["suspect_bars"] = (
            "The signal depends on suspect bars: it is not significant without the forecasts at "
            "and around spikes that reverse, or impossible bars. Look for misprints in the data."
        )
    if terms.opening_gap is not None or not is_traded:
        return causes
    if compute_statistic(terms.second_lag) < _MOVING_AVERAGE_CRITICAL_VALUE:
        causes["untradeable"] = (
            "The signal is probably untradeable: returns are correlated at lag 1 and not at lag 2, "
            "as for an averaged price such as VWAP or (high + low)/2, or for bid-ask bounce. Add "
            "opening prices to test it directly."
        )
    elif not causes and compute_statistic(terms.delayed_signal) < critical_value:
        causes["first_bar_only"] = (
            "The signal is gone one bar later, and without opening prices it cannot be told from "
            "an averaged price or bid-ask bounce."
        )
    return causes

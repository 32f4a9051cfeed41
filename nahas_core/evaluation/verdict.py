"""The evaluation of point forecasts: scores, significance tests and the verdict."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.evaluation.bars import ScoredBars
from nahas_core.evaluation.cross_section import evaluate_cross_section
from nahas_core.evaluation.evidence import SIGNAL_CRITICAL_VALUE, Evidence, check_signal_source
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.leakage import detect_look_ahead
from nahas_core.evaluation.metrics import (
    compute_mimicry,
    compute_network_effect,
    compute_scores,
    is_negligible,
    safe_divide,
)
from nahas_core.evaluation.pretraining import check_pretraining_overlap
from nahas_core.evaluation.probabilistic.verdict import evaluate_distribution
from nahas_core.evaluation.results import (
    RULE_VERSION,
    ConstantOutputScores,
    Evaluation,
    Flag,
    Label,
    Significance,
    SignificanceTests,
    StepScores,
    SymbolEvaluation,
    Verdict,
)
from nahas_core.evaluation.significance import (
    describe_correction,
    run_diebold_mariano_test,
    run_mean_test,
    run_pesaran_timmermann_test,
)
from nahas_core.evaluation.terms import average_terms, compute_verdict_terms
from nahas_core.evaluation.trading import evaluate_trading

_Z_POWER = 0.84  # 80% power


class Assessment:
    """The weighted tests and checks of `forecasts`, from which every command takes its verdict.

    `max_correlation` is the look-ahead limit; None selects it by the kind of target.
    """

    def __init__(self, forecasts: Forecasts, max_correlation: float | None = None) -> None:
        self._forecasts, self._max_correlation = forecasts, max_correlation
        self._bars = [ScoredBars.from_forecasts(member) for _, _, member in forecasts.members]
        self._terms = average_terms(
            [
                compute_verdict_terms(member, bars)
                for (_, _, member), bars in zip(forecasts.members, self._bars, strict=True)
            ]
        )
        self.evidence = Evidence.from_terms(self._terms)

    @cached_property
    def _look_ahead_warning(self) -> str:
        for (symbol, _, member), bars in zip(self._forecasts.members, self._bars, strict=True):
            if warning := detect_look_ahead(member, bars, self._max_correlation):
                return f"{symbol}: {warning}" if symbol else warning
        return ""

    def build_verdict(self, ablations: Sequence[str] = (), comparison_count: int = 1) -> Verdict:
        """Return the verdict, with significance levels divided by `comparison_count`."""
        forecasts = self._forecasts
        causes: dict[Flag, str] = {}
        if self.evidence.has_signal(comparison_count):
            causes = check_signal_source(self._terms, comparison_count, forecasts.is_traded)
        if self._look_ahead_warning:
            causes["look_ahead"] = self._look_ahead_warning
            causes.pop("first_bar_only", None)
        is_suspect = bool(causes.keys() - {"first_bar_only"})
        return_r2 = forecasts.return_r2
        label = self.evidence.select_label(return_r2, is_suspect, comparison_count)

        def has_same_label(subset: Forecasts) -> bool:
            verdict = Assessment(subset, self._max_correlation).build_verdict((), comparison_count)
            return verdict.label in ("skill", label)

        if label in ("skill", "information") and (
            overlap_warning := check_pretraining_overlap(forecasts, has_same_label)
        ):
            label, is_suspect, causes["pretraining_overlap"] = "suspect", True, overlap_warning
        is_small = (forecasts.replicate_returns**2).mean() <= 0.25 * (forecasts.realized**2).mean()
        copies_naive = bool(is_small) and label in ("worse", "no_evidence")
        detectable_correlation = self._compute_detectable_correlation()

        summary = self._describe_label(label, return_r2, copies_naive, detectable_correlation)
        sentences = [*causes.values(), summary] if is_suspect else [summary, *causes.values()]
        if comparison_count > 1:
            sentences.append(describe_correction(comparison_count))
        if ablations:
            sentences.append(
                f"This is an ablation that reproduces a known mistake: {'; '.join(ablations)}."
            )
        return Verdict(
            label=label,
            copies_persistence=copies_naive,
            too_good="look_ahead" in causes,
            sentence=" ".join(sentences),
            detectable_correlation=detectable_correlation,
            flags=list(causes),
            rule_version=RULE_VERSION,
        )

    def _compute_detectable_correlation(self) -> float:
        """Return the return correlation at which the timing test has 80% power."""
        forecasts, terms = self._forecasts, self._terms
        sample_count, horizon = forecasts.actual.shape
        # Overlapping horizons leave about one independent sample in every `horizon`.
        standard_error = np.sqrt(horizon / min(len(terms.bar_times), sample_count * horizon))
        if horizon == 1 and terms.timing.any():
            unit_terms = np.empty(sample_count)  # the expected terms at a correlation of one
            for (_, rows, member), bars in zip(forecasts.members, self._bars, strict=True):
                squares = (member.predicted[:, 0] - member.predicted.mean()) ** 2
                slope = np.sqrt((member.realized**2).sum() / (squares.sum() or np.inf))
                unit_terms[rows] = slope * bars.weights[bars.indices[:, 0]] * squares
            standard_error = safe_divide(
                np.sqrt((terms.timing**2).sum()), forecasts.average_by_origin(unit_terms).sum()
            )
        return float(np.fmin(1.0, (SIGNAL_CRITICAL_VALUE + _Z_POWER) * standard_error))

    def _describe_label(
        self, label: Label, return_r2: float, copies_naive: bool, detectable_correlation: float
    ) -> str:
        forecasts, evidence = self._forecasts, self.evidence
        direction = "below" if return_r2 > 0 else "above"
        difference = f"{abs(return_r2):.2%} {direction}"
        error_text = f"Its squared error in returns is {difference} the naive forecast's."
        if np.isnan(return_r2):
            error_text = "The price is constant in the test split."
        elif is_negligible(forecasts.predicted, forecasts.realized):
            error_text = "The forecast equals the naive forecast."
        elif copies_naive:
            is_returns = forecasts.target_kind == "returns"
            error_text += (
                " It stays near zero." if is_returns else " It mostly copies the last price."
            )

        def is_significant(test: Significance | None) -> bool:
            return test is None or (test.statistic or 0) > SIGNAL_CRITICAL_VALUE

        if label == "no_evidence" and is_significant(evidence.signal):
            if not is_significant(evidence.timing):
                error_text += " Its signal is explained by the drift of the test period."
            elif not is_significant(evidence.level_timing):
                error_text += (
                    " It knows no more than the mean of the level. If the target holds returns, "
                    'set data.changes = "returns".'
                )
        return {
            "suspect": f"Taken at face value: {error_text[0].lower()}{error_text[1:]}",
            "skill": "The model has skill: it is significantly more accurate than both the naive "
            f"forecast and drift. {error_text}",
            "information": "The model carries information about the next return, but is not "
            f"significantly more accurate than all of its baselines. {error_text}",
            "worse": "The model is significantly less accurate than the naive forecast. "
            f"{error_text}",
            "no_evidence": f"There is no evidence that the model has skill. {error_text} "
            f"{len(forecasts.actual):,} test samples could have detected a return correlation of "
            f"about {detectable_correlation:.2g} or more.",
        }[label]


def evaluate_forecasts(
    forecasts: Forecasts,
    ablations: Sequence[str] = (),
    fee_bp: float | Floats = 10,
    comparison_count: int = 1,
    max_correlation: float | None = None,
) -> Evaluation:
    """Score and test `forecasts`, and return the evaluation with its verdict.

    `ablations` describes the known mistakes that the run reproduces on purpose. `fee_bp` is the
    trading fee per side in basis points, or one for each sample. `comparison_count` divides the
    significance levels, to correct for multiple testing. `max_correlation` is the look-ahead limit.
    """
    naive_forecast = forecasts.persistence().forecast
    baselines = {"persistence": naive_forecast, **forecasts.baselines}
    scores = {name: compute_scores(forecasts, levels) for name, levels in baselines.items()}
    if (constant := baselines.get("constant_output")) is not None:
        scores["constant_output"] = ConstantOutputScores(
            **dict(scores["constant_output"]), equals_persistence=(constant == naive_forecast).all()
        )
    assessment = Assessment(forecasts, max_correlation)
    return Evaluation(
        verdict=assessment.build_verdict(ablations, comparison_count),
        test=compute_scores(forecasts, forecasts.replicates),
        baselines=scores,
        network=compute_network_effect(forecasts),
        mimicry=compute_mimicry(forecasts),
        tests=_collect_tests(forecasts, assessment.evidence),
        costs=evaluate_trading(forecasts, fee_bp),
        steps=[_score_step(forecasts, index) for index in range(forecasts.actual.shape[1])],
        distribution=evaluate_distribution(forecasts, comparison_count),
        symbols=_evaluate_symbols(forecasts, ablations, comparison_count, max_correlation),
        cross_section=evaluate_cross_section(forecasts, fee_bp) if forecasts.symbols else None,
    )


def _evaluate_symbols(
    forecasts: Forecasts,
    ablations: Sequence[str],
    comparison_count: int,
    max_correlation: float | None,
) -> dict[str, SymbolEvaluation] | None:
    if not forecasts.symbols:
        return None
    test_count = comparison_count * len(forecasts.members)
    return {
        symbol: SymbolEvaluation(
            verdict=Assessment(member, max_correlation).build_verdict(ablations, test_count),
            test=compute_scores(member, member.replicates),
            distribution=evaluate_distribution(member, test_count),
        )
        for symbol, _, member in forecasts.members
    }


def _collect_tests(forecasts: Forecasts, evidence: Evidence) -> SignificanceTests:
    """Return the weighted tests of `evidence` with the unweighted ones, which decide no label."""
    realized, predicted = forecasts.realized, forecasts.predicted
    horizon, loss = realized.shape[1], forecasts.squared_errors.mean(axis=1)
    is_flat, undefined = is_negligible(predicted, realized), Significance()

    average = forecasts.average_by_origin
    clark_west_terms = average((2 * realized * predicted).mean(axis=1))

    def compare_accuracy(benchmark: Floats) -> Significance:
        if is_flat or is_negligible(predicted - benchmark, realized):
            return undefined
        return run_diebold_mariano_test(average(loss - forecasts.loss(benchmark)), horizon)

    return SignificanceTests(
        diebold_mariano=compare_accuracy(np.zeros((len(realized), 1))),
        clark_west=undefined if is_flat else run_mean_test(clark_west_terms, horizon),
        signal=evidence.signal,
        diebold_mariano_drift=compare_accuracy(
            forecasts.to_simple_returns(forecasts.baselines["drift"])
        ),
        signal_drift=evidence.timing,
        pesaran_timmermann=(
            undefined
            if is_flat or forecasts.symbols
            else run_pesaran_timmermann_test(realized[:, -1], predicted[:, -1], horizon)
        ),
        weighted_diebold_mariano=evidence.accuracy["persistence"],
        weighted_diebold_mariano_drift=evidence.accuracy["drift"],
        signal_mean=undefined if is_flat else evidence.level_timing or undefined,
        weighted_diebold_mariano_mean=evidence.accuracy.get("mean", undefined),
    )


def _score_step(forecasts: Forecasts, index: int) -> StepScores:
    realized, predicted = forecasts.realized[:, index], forecasts.predicted[:, index]
    actual = forecasts.actual[:, index]
    difference = forecasts.squared_errors[:, index] - realized**2
    is_flat = is_negligible(predicted, realized)
    return StepScores(
        step=index + 1,
        rmse=np.sqrt(np.mean((actual - forecasts.replicates[..., index]) ** 2)),
        persistence_rmse=np.sqrt(np.mean((actual - forecasts.last) ** 2)),
        return_r2=0 - safe_divide(difference.sum(), (realized**2).sum()),
        diebold_mariano=Significance()
        if is_flat
        else run_diebold_mariano_test(forecasts.average_by_origin(difference), index + 1),
    )

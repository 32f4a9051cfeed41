"""The evaluation of a forecast distribution: scores, calibration and the verdict."""

from collections.abc import Mapping

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.mapped_arrays import release_mapped_pages
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.metrics import safe_divide
from nahas_core.evaluation.pretraining import check_pretraining_overlap
from nahas_core.evaluation.probabilistic.scores import TAIL_LEVELS, ProbabilisticScores
from nahas_core.evaluation.probabilistic.value_at_risk import backtest_value_at_risk
from nahas_core.evaluation.results import (
    BaselineDistributionSummary,
    DistributionScores,
    DistributionStepScores,
    DistributionSummary,
    DistributionVerdict,
    Significance,
    VarBacktest,
)
from nahas_core.evaluation.significance import (
    describe_correction,
    get_significant_sign,
    run_diebold_mariano_test,
)

_INTERVAL_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
_PIT_BIN_COUNT = 20
#: The zero-mean baselines, strongest first. Runs before format 3 have no `har`.
BENCHMARK_TITLES = {"har": "seasonal HAR", "garch": "GARCH-t", "ewma": "EWMA"}


def evaluate_distribution(
    forecasts: Forecasts, comparison_count: int = 1
) -> DistributionScores | None:
    """Evaluate the distribution in `forecasts`; return None if its baselines were not scored."""
    if "garch" not in forecasts.distribution_scores:
        return None
    outcomes, model = (
        forecasts.to_log_returns(forecasts.actual[:, :1]),
        forecasts.distribution_scores["model"],
    )
    horizon = forecasts.actual.shape[1]
    is_panel = len(forecasts.members) > 1

    def compare_losses(model_loss: Floats, baseline_loss: Floats) -> Significance:
        difference = forecasts.average_by_origin((model_loss - baseline_loss).mean(axis=(0, 2)))
        release_mapped_pages()
        if not np.isfinite(difference).all():  # an outcome had zero density
            return Significance()
        return run_diebold_mariano_test(difference, horizon)

    baselines = {
        name: BaselineDistributionSummary(
            **dict(_summarize_scores(baseline, outcomes, is_panel)),
            crps_gain=1 - safe_divide(model.crps.mean(), baseline.crps.mean()),
            diebold_mariano=compare_losses(model.crps, baseline.crps),
            diebold_mariano_log_score=compare_losses(model.log_score, baseline.log_score),
        )
        for name, baseline in forecasts.distribution_scores.items()
        if name != "model"
    }
    garch, har = forecasts.distribution_scores["garch"], forecasts.distribution_scores.get("har")
    scores = _summarize_scores(model, outcomes, is_panel)
    steps = [
        DistributionStepScores(
            step=index + 1,
            crps=model.crps[..., index].mean(),
            garch_crps=garch.crps[..., index].mean(),
            har_crps=har.crps[..., index].mean() if har else None,
            coverage=_compute_coverage(model.pit[..., index]),
        )
        for index in range(horizon)
    ]
    verdict = _build_verdict(baselines, scores.var[str(TAIL_LEVELS[0])], comparison_count)

    def has_skill(subset: Forecasts) -> bool:
        subset_scores = evaluate_distribution(subset, comparison_count)
        return subset_scores is not None and subset_scores.verdict.label == "skill"

    if verdict.label == "skill" and (warning := check_pretraining_overlap(forecasts, has_skill)):
        verdict = DistributionVerdict(label="suspect", sentence=warning)
    return DistributionScores(**dict(scores), verdict=verdict, baselines=baselines, steps=steps)


def _compute_coverage(pit: Floats) -> dict[str, float]:
    central_mass = 2 * np.abs(pit - 0.5)
    return {str(level): float((central_mass <= level).mean()) for level in _INTERVAL_LEVELS}


def _summarize_scores(
    scores: ProbabilisticScores, outcomes: Floats, is_panel: bool
) -> DistributionSummary:
    release_mapped_pages()
    counts = np.histogram(np.minimum(scores.pit, 1), _PIT_BIN_COUNT, (0, 1))[0]
    # Exceedances of correlated symbols cluster, so only each symbol's own tests are valid.
    test_names = ("kupiec", "independence", "christoffersen", "du_escanciano") if is_panel else ()
    return DistributionSummary(
        crps=scores.crps.mean(),
        log_score=scores.log_score.mean(),
        qlike=scores.qlike.mean(),
        coverage=_compute_coverage(scores.pit),
        pit=(counts / scores.pit.size).tolist(),
        var={
            str(level): backtest_value_at_risk(
                level, scores.pit[..., 0], scores.shortfall[..., index], outcomes[:, 0]
            ).model_copy(update=dict.fromkeys(test_names, Significance()))
            for index, level in enumerate(TAIL_LEVELS)
        },
    )


def _build_verdict(
    baselines: Mapping[str, BaselineDistributionSummary],
    backtest: VarBacktest,
    comparison_count: int,
) -> DistributionVerdict:
    def format_gain(name: str) -> str:
        gain = baselines[name].crps_gain or 0
        return f"{abs(gain):.2%} {'below' if gain > 0 else 'above'} {BENCHMARK_TITLES[name]}'s"

    signs = {
        name: get_significant_sign(baseline.diebold_mariano, comparison_count)
        for name, baseline in baselines.items()
    }
    benchmarks = [name for name in BENCHMARK_TITLES if name in baselines]
    benchmark_sign = max(signs[name] for name in benchmarks)
    summary = f"Its CRPS is {', '.join(map(format_gain, benchmarks))}."
    miscalibrated = (
        ", significantly different from 1%"
        if backtest.kupiec.p_value is not None and backtest.kupiec.p_value < 0.05
        else ""
    )
    summary += f" Its 1% value at risk is exceeded {backtest.rate:.2%} of the time{miscalibrated}."
    if comparison_count > 1:
        summary += f" {describe_correction(comparison_count)}"
    if max(signs.values()) < 0:
        conclusion = (
            "The distribution has skill: it is significantly more accurate than every baseline."
        )
        return DistributionVerdict(label="skill", sentence=f"{conclusion} {summary}")
    if benchmark_sign > 0:
        conclusion = "The distribution is significantly less accurate than a volatility baseline."
        return DistributionVerdict(label="worse", sentence=f"{conclusion} {summary}")
    conclusion = "There is no evidence that the distribution beats every volatility baseline."
    if benchmark_sign < 0:
        conclusion = "The distribution beats the baselines only through its location or mean scale."
    return DistributionVerdict(label="no_evidence", sentence=f"{conclusion} {summary}")

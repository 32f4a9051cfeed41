"""The leaderboard of candidates on common test bars, and the verdict on the selection."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nahas_core.application import (
    SIGNAL_LEVEL,
    Assessment,
    Evaluation,
    Forecasts,
    Record,
    Statistic,
    compute_scores,
    evaluate_forecasts,
    run_diebold_mariano_test,
    safe_divide,
)
from nahas_core.plugin import Floats
from nahas_study.multiple_testing import compute_holm_divisors, run_corrected_tests, sum_blocks
from nahas_study.selection import (
    METRICS,
    Candidate,
    ForecastLoader,
    Metric,
    compute_validation_scores,
    find_test_keys,
    select_candidates,
)


class LeaderboardRow(Record):
    """The validation and test scores of one configuration."""

    comparison: str
    name: str
    values: dict[str, Any]
    validation: Statistic
    """The selection metric, over all folds."""
    rmse: Statistic
    return_r2: Statistic
    seed_spread: Statistic
    """The standard deviation of return R² over seeds."""
    rmse_seed_spread: Statistic = None
    crps_seed_spread: Statistic = None
    fold_return_r2: list[Statistic]
    p_value: Statistic
    """Diebold-Mariano test against the naive forecast; two-sided and uncorrected."""
    crps: Statistic = None
    crps_gain: Statistic = None
    """The relative reduction in CRPS against GARCH-t."""
    beats_persistence: bool | None = None
    in_confidence_set: bool | None = None
    has_signal: bool | None = None
    """Whether the verdict's signal tests and checks pass, with Holm's correction over the rows."""
    ablations: list[str]
    runs: list[str]


class Selection(Record):
    """The configuration selected in one fold."""

    comparison: str
    fold: int
    name: str
    values: dict[str, Any]
    validation: Statistic
    return_r2: Statistic
    runs: list[str]


class ParameterEffect(Record):
    """Mean scores of the configurations in which grid parameter `axis` equals `value`."""

    axis: str
    value: Any
    settings: int
    validation: Statistic
    return_r2: Statistic


class PairwiseTest(Record):
    """The Diebold-Mariano test of candidate `name` against `benchmark` on one loss."""

    comparison: str
    name: str
    benchmark: str
    loss: str
    """`squared_error` in returns, or `crps`."""
    gain: Statistic
    """The fraction of the benchmark's loss that the candidate removes."""
    statistic: Statistic
    """Negative if the candidate is more accurate; None for identical forecasts."""
    p_value: Statistic
    """Two-sided and uncorrected; None if the better model may be pretrained on test bars."""
    adjusted_p_value: Statistic = None
    """With Holm's correction for all of the study's tests on this loss."""
    outcome: Literal["better", "worse", "no_evidence"] = "no_evidence"


class Comparison(Record):
    """Configurations that are scored on the same test bars."""

    name: str
    """The parameter values (data, target, horizon) that distinguish it within the study."""
    leaderboard: list[LeaderboardRow]
    selected: list[Selection]
    effects: list[ParameterEffect]
    evaluation: Evaluation | None
    """The selected pipeline over all folds; None until every fold has a selection."""
    pairwise: list[PairwiseTest] = []  # noqa: RUF012 (pydantic copies it)
    """The tests against `study.benchmark`."""

    def get_model_names(self) -> dict[str, str]:
        """Return the `model.name` of each row of a study, which is the prefix of its job ids."""
        return {row.name: row.runs[0].rpartition("-")[0] for row in self.leaderboard}

    def restore_candidates(self) -> list[Candidate]:
        """Return the candidate of each row of a study, whose folds have the same seeds."""
        return [
            Candidate(row.name, np.reshape(row.runs, (len(row.fold_return_r2), -1)).tolist())
            for row in self.leaderboard
        ]


@dataclass(frozen=True)
class SelectedPipeline:
    """The test forecasts of each fold's selected candidate, and the settings to evaluate them."""

    forecasts: Forecasts
    ablations: list[str]
    max_correlation: float | None


def compare_candidates(
    name: str,
    candidates: Sequence[Candidate],
    load_split: ForecastLoader,
    metric: Metric | None,
    comparison_count: int = 1,
) -> tuple[Comparison, SelectedPipeline | None]:
    """Return the comparison `name` of `candidates`, and its selected pipeline.

    `load_split` reads a run's forecasts. `metric` selects on validation; None disables selection.
    `comparison_count` divides the significance levels of the verdicts.
    """
    folds = range(len(candidates[0].runs))
    scores = np.full((len(candidates), len(folds)), np.nan)
    selected_indices: list[int | None] = []
    if metric:
        scores = compute_validation_scores(candidates, load_split, metric)
        selected_indices = select_candidates(scores, metric)
    keys = find_test_keys(candidates, load_split)

    def load_test_forecasts(candidate: Candidate, fold: int) -> Forecasts:
        return candidate.load_forecasts(load_split, fold, "test", keys[fold])

    index_by_fold = {
        fold: index for fold, index in enumerate(selected_indices) if index is not None
    }
    fold_forecasts = [
        load_test_forecasts(candidates[index], fold) for fold, index in index_by_fold.items()
    ]
    selected = [
        Selection(
            comparison=name,
            fold=fold + 1,
            name=candidates[index].name,
            values=dict(candidates[index].values),
            validation=scores[index, fold],
            return_r2=forecasts.return_r2,
            runs=candidates[index].get_run_ids(fold),
        )
        for (fold, index), forecasts in zip(index_by_fold.items(), fold_forecasts, strict=True)
    ]
    pipeline, evaluation = None, None
    if len(fold_forecasts) == len(folds):
        pipeline, evaluation = _evaluate_selection(
            [candidates[index] for index in index_by_fold.values()],
            fold_forecasts,
            comparison_count,
        )

    complete_candidates = [
        (candidate, row[-1])
        for candidate, row in zip(candidates, scores, strict=True)
        if all(candidate.runs)
    ]
    leaderboard = _build_leaderboard(
        name, complete_candidates, load_test_forecasts, metric is METRICS["crps"]
    )
    # Sort by validation score: a test-score order would encourage selection on test data.
    sign = -1 if metric and metric.better == "higher" else 1
    leaderboard.sort(key=lambda row: sign * (row.validation or 0))
    comparison = Comparison(
        name=name,
        leaderboard=leaderboard,
        selected=selected,
        effects=_compute_effects(leaderboard),
        evaluation=evaluation,
    )
    return comparison, pipeline


def _evaluate_selection(
    selected: Sequence[Candidate], fold_forecasts: Sequence[Forecasts], comparison_count: int
) -> tuple[SelectedPipeline, Evaluation]:
    """Evaluate `fold_forecasts` as one series, each fold with its `selected` candidate's fee."""
    ablations = list(dict.fromkeys(name for candidate in selected for name in candidate.ablations))
    limit = min(filter(None, (candidate.max_correlation for candidate in selected)), default=None)
    fees = np.repeat(
        [candidate.fee_bp for candidate in selected],
        [len(forecasts.origins) for forecasts in fold_forecasts],
    )
    pipeline = SelectedPipeline(Forecasts.concatenate_folds(fold_forecasts), ablations, limit)
    return pipeline, evaluate_forecasts(
        pipeline.forecasts, ablations, fees, comparison_count, limit
    )


def _test_signals(
    candidates: Sequence[Candidate],
    p_values: Sequence[float],
    load_test_forecasts: Callable[[Candidate, int], Forecasts],
) -> list[bool]:
    """Return whether each candidate is labeled skill or information after Holm's correction."""

    def has_signal(candidate: Candidate, divisor: int) -> bool:
        folds = [load_test_forecasts(candidate, fold) for fold in range(len(candidate.runs))]
        assessment = Assessment(Forecasts.concatenate_folds(folds), candidate.max_correlation)
        return assessment.build_verdict((), divisor).label in ("skill", "information")

    divisors = compute_holm_divisors(p_values, SIGNAL_LEVEL)
    return [
        p_value < SIGNAL_LEVEL / divisor and has_signal(candidate, divisor)
        for candidate, p_value, divisor in zip(candidates, p_values, divisors, strict=True)
    ]


def _compute_seed_spread(scores: Sequence[float] | Floats) -> float | None:
    return float(np.std(scores, ddof=1)) if len(scores) > 1 else None


def _build_leaderboard(
    name: str,
    candidates: Sequence[tuple[Candidate, float]],
    load_test_forecasts: Callable[[Candidate, int], Forecasts],
    by_crps: bool,
) -> list[LeaderboardRow]:
    """Return a row for each (candidate, validation score), with its corrected tests."""
    rows, blocks, crps_blocks, signal_p_values, are_unseen = [], [], [], [], []
    for candidate, validation in candidates:  # sequential, to bound memory
        fold_forecasts = [
            load_test_forecasts(candidate, fold) for fold in range(len(candidate.runs))
        ]
        all_folds = Forecasts.concatenate_folds(fold_forecasts)
        average = all_folds.average_by_origin
        loss, naive_loss = (
            average(all_folds.squared_errors.mean(axis=1)),
            average(all_folds.loss(0.0)),
        )
        horizon = all_folds.actual.shape[1]
        seed_loss_ratios = [
            safe_divide(all_folds.loss(returns).sum(), all_folds.loss(0.0).sum())
            for returns in all_folds.replicate_returns
        ]
        crps = {
            source: float(scores.crps.mean())
            for source, scores in all_folds.distribution_scores.items()
        }
        blocks.append(sum_blocks(loss, horizon))
        are_unseen.append(not all_folds.overlaps_pretraining)
        signal_p_values.append(Assessment(all_folds).evidence.signal_p_value)
        if by_crps and crps:
            crps_pair = (
                all_folds.distribution_scores["garch"].crps,
                all_folds.distribution_scores["model"].crps,
            )
            crps_blocks.append(
                [sum_blocks(average(losses.mean(axis=(0, 2))), horizon) for losses in crps_pair]
            )
        rows.append(
            LeaderboardRow(
                comparison=name,
                name=candidate.name,
                values=dict(candidate.values),
                validation=validation,
                rmse=compute_scores(all_folds, all_folds.replicates).rmse,
                return_r2=all_folds.return_r2,
                seed_spread=_compute_seed_spread(seed_loss_ratios),
                rmse_seed_spread=_compute_seed_spread(
                    np.sqrt(((all_folds.replicates - all_folds.actual) ** 2).mean(axis=(1, 2)))
                ),
                crps_seed_spread=_compute_seed_spread(
                    all_folds.distribution_scores["model"].crps.mean(axis=(1, 2))
                )
                if crps
                else None,
                fold_return_r2=[forecasts.return_r2 for forecasts in fold_forecasts],
                p_value=run_diebold_mariano_test(loss - naive_loss, horizon).p_value,
                crps=crps.get("model"),
                crps_gain=1 - safe_divide(crps["model"], crps["garch"]) if crps else None,
                ablations=list(candidate.ablations),
                runs=candidate.get_run_ids(),
            )
        )
    if not rows:
        return []
    beats_naive, in_mcs = run_corrected_tests(sum_blocks(naive_loss, horizon), np.array(blocks))
    # StepM uses every test bar, so it cannot support a model that was pretrained on some.
    beats_naive = [all(pair) for pair in zip(beats_naive, are_unseen, strict=True)]
    if len(crps_blocks) == len(rows):
        garch, models = np.swapaxes(crps_blocks, 0, 1)
        in_mcs = run_corrected_tests(garch.mean(axis=0), models)[1]
    signals = _test_signals([pair[0] for pair in candidates], signal_p_values, load_test_forecasts)
    fields = ("beats_persistence", "in_confidence_set", "has_signal")
    return [
        row.model_copy(update=dict(zip(fields, test_results, strict=True)))
        for row, *test_results in zip(rows, beats_naive, in_mcs, signals, strict=True)
    ]


def _compute_effects(leaderboard: Sequence[LeaderboardRow]) -> list[ParameterEffect]:
    """Return the mean scores for each value of each grid parameter that varies."""
    groups: dict[str, dict[str, list[LeaderboardRow]]] = defaultdict(lambda: defaultdict(list))
    for row in leaderboard:
        for parameter, value in row.values.items():
            groups[parameter][json.dumps(value)].append(row)

    def compute_mean(values: list[float | None]) -> float:
        return float(np.mean(np.array(values, dtype=float)))

    effects = [
        ParameterEffect(
            axis=parameter,
            value=json.loads(value),
            settings=len(rows),
            validation=compute_mean([row.validation for row in rows]),
            return_r2=compute_mean([row.return_r2 for row in rows]),
        )
        for parameter, by_value in groups.items()
        for value, rows in by_value.items()
        if len(by_value) > 1
    ]

    def get_sort_key(effect: ParameterEffect) -> tuple[str, float, str]:
        numeric_value = effect.value if isinstance(effect.value, int | float) else 0
        return effect.axis, numeric_value, str(effect.value)

    return sorted(effects, key=get_sort_key)

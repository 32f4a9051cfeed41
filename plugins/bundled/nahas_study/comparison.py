"""The `compare` command, and the comparison logic shared with `study`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, cast

import numpy as np

from nahas_core.application import (
    MIN_SAMPLES,
    SIGNAL_LEVEL,
    Assessment,
    Forecasts,
    ResultReference,
    ResultStore,
    RunResult,
    ScoredResult,
    SplitName,
    compute_digest,
    flatten_config,
    format_parameters,
)
from nahas_core.plugin import NahasError
from nahas_study.leaderboard import Comparison, SelectedPipeline, compare_candidates
from nahas_study.multiple_testing import compute_holm_divisors
from nahas_study.pairwise import add_pairwise_tests
from nahas_study.report import render_comparison_report
from nahas_study.results import ComparisonResult
from nahas_study.selection import RUN_SEPARATOR, Candidate, get_metric

Result = TypeVar("Result", bound=ComparisonResult)


@dataclass(frozen=True)
class CandidateGroup:
    """Candidates that forecast the same target on the same test bars."""

    name: str
    candidates: list[Candidate]
    has_validation: bool = True


def _load_joined_forecasts(store: ResultStore, joined_run_ids: str, split: SplitName) -> Forecasts:
    """Load the concatenated test forecasts of joined runs, or the first run's validation ones."""
    run_ids = joined_run_ids.split(RUN_SEPARATOR)[: None if split == "test" else 1]
    folds = [store.load_forecasts(run_id, split) for run_id in run_ids]
    return folds[0] if len(folds) == 1 else Forecasts.concatenate_folds(folds)


def compare_groups(
    store: ResultStore,
    groups: Sequence[CandidateGroup],
    metric_name: str,
    notes: Sequence[str],
    benchmark: str | None = None,
) -> tuple[ComparisonResult, list[Forecasts | None]]:
    """Return the comparison of every group, and each group's selected test forecasts."""
    metric, load_split = get_metric(metric_name), partial(_load_joined_forecasts, store)
    # Only a group with validation forecasts selects a pipeline, and so has verdicts.
    comparison_count = sum(group.has_validation for group in groups)
    comparisons, pipelines = [], []
    for group in groups:
        selection_metric = metric if group.has_validation else None
        comparison, pipeline = compare_candidates(
            group.name, group.candidates, load_split, selection_metric, comparison_count
        )
        if comparison.evaluation and pipeline:
            earlier_run_count = store.count_earlier_runs(pipeline.forecasts)
            group_run_count = len(
                {run for candidate in group.candidates for run in candidate.get_run_ids()}
            )
            update = {
                "earlier_runs": earlier_run_count and max(0, earlier_run_count - group_run_count)
            }
            evaluation = comparison.evaluation.model_copy(update=update)
            comparison = comparison.model_copy(update={"evaluation": evaluation})
        comparisons.append(comparison)
        pipelines.append(pipeline)
    if sum(pipeline is not None for pipeline in pipelines) > 1:
        comparisons = _apply_holm_correction(comparisons, pipelines)
        notes = [*notes, "The verdicts are corrected for the number of comparisons (Holm)."]
    if benchmark:
        comparisons = add_pairwise_tests(comparisons, benchmark, load_split, metric)
        if not all(comparison.pairwise for comparison in comparisons):
            notes = [*notes, f"Tests against {benchmark} need it and another candidate to finish."]
    result = ComparisonResult(
        metric=metric_name, better=metric.better, comparisons=comparisons, notes=list(notes)
    )
    return result, [pipeline.forecasts if pipeline else None for pipeline in pipelines]


def _apply_holm_correction(
    comparisons: Sequence[Comparison], pipelines: Sequence[SelectedPipeline | None]
) -> list[Comparison]:
    """Return `comparisons` with Holm's levels in place of Bonferroni's in the point verdicts."""
    assessments = {
        index: (Assessment(pipeline.forecasts, pipeline.max_correlation), pipeline.ablations)
        for index, pipeline in enumerate(pipelines)
        if pipeline
    }
    p_values = [assessment.evidence.signal_p_value for assessment, _ in assessments.values()]
    divisors = compute_holm_divisors(p_values, SIGNAL_LEVEL)
    corrected = list(comparisons)
    for (index, (assessment, ablations)), divisor in zip(
        assessments.items(), divisors, strict=True
    ):
        evaluation = comparisons[index].evaluation
        assert evaluation is not None
        verdict = assessment.build_verdict(ablations, divisor)
        evaluation = evaluation.model_copy(update={"verdict": verdict})
        corrected[index] = comparisons[index].model_copy(update={"evaluation": evaluation})
    return corrected


def write_comparison_report(
    store: ResultStore, name: str, result: Result, selected_forecasts: Sequence[Forecasts | None]
) -> Result:
    """Write the HTML report `name`, and return `result` with its `report` path set."""
    path = store.write_report(name, render_comparison_report(name, result, selected_forecasts))
    return result.model_copy(update={"report": path})


def compare(runs: Sequence[ResultReference], metric: str = "return_mse") -> ComparisonResult:
    """Compare stored runs on their common test bars, and write a study report.

    `runs` are runs or their ids, and `metric` is the validation metric for selection. Runs that
    differ only by seed or fold count as one configuration.
    """
    store = ResultStore()
    return write_comparison_report(store, *compute_comparison(store, runs, metric))


def compute_comparison(
    store: ResultStore, runs: Sequence[ResultReference], metric: str = "return_mse"
) -> tuple[str, ComparisonResult, list[Forecasts | None]]:
    """Return the name, the result and the selected forecasts of `compare`, writing nothing."""
    results = list(
        {result.run: result for result in (store.load_result(run) for run in runs)}.values()
    )
    if len(results) < 2:
        raise NahasError(
            f"runs must name at least two different runs; got {len(results)}. "
            "List them with `nahas runs`."
        )
    trained = [result for result in results if isinstance(result, RunResult)]
    notes = []
    for attribute, distinct_values in {
        "inputs": {", ".join(result.setup.channels) for result in trained},
        "data, by hash": {result.setup.data_sha256[:12] for result in trained},
    }.items():
        if len(distinct_values) > 1:
            notes.append(
                f"These runs differ in their {attribute}: {' | '.join(sorted(distinct_values))}."
            )
    clusters = _cluster_runs(store, results)
    if len(clusters) > 1:
        notes.append(
            f"These runs share no test bars, or forecast different series or horizons, so they "
            f"form {len(clusters)} separate comparisons."
        )
    groups = [_build_group(cluster, len(clusters) > 1, notes) for cluster in clusters]
    comparison_result, selected_forecasts = compare_groups(store, groups, metric, notes)
    name = f"compare-{compute_digest([sorted(result.run for result in results), metric], 12)}"
    return name, comparison_result, selected_forecasts


def _get_identifying_settings(result: ScoredResult) -> dict[str, object]:
    """Return the flattened settings that identify the configuration of `result`."""
    if not isinstance(result, RunResult):
        return {"run": result.run}
    unseeded = {
        key: value for key, value in flatten_config(result.config).items() if key != "train.seed"
    }
    return unseeded | {"data": result.setup.data_sha256[:8], "parent": result.parent}


def _cluster_runs(
    store: ResultStore, results: Sequence[ScoredResult]
) -> list[list[list[ScoredResult]]]:
    """Group `results` into nested lists, indexed [comparison][configuration][run]."""
    runs_by_configuration: dict[str, list[ScoredResult]] = {}
    for result in results:
        is_fold = isinstance(result, RunResult) and result.setup.fold is not None
        runs_by_configuration.setdefault(
            compute_digest([_get_identifying_settings(result), is_fold], 32), []
        ).append(result)
    clusters: list[tuple[Forecasts, list[list[ScoredResult]]]] = []
    for runs in runs_by_configuration.values():
        test_forecasts = _load_joined_forecasts(store, _join_folds(runs)[0], "test")
        if (np.diff(test_forecasts.keys) <= 0).any():
            raise NahasError(
                f"Runs with the configuration of {runs[0].run} have overlapping folds. "
                "Pass the runs of only one study."
            )
        for index, (cluster_forecasts, members) in enumerate(clusters):
            if common := _intersect_forecasts(cluster_forecasts, test_forecasts):
                clusters[index] = common, [*members, runs]
                break
        else:
            clusters.append((test_forecasts, [runs]))
    return [members for _, members in clusters]


def _group_by_fold(runs: Sequence[ScoredResult]) -> list[list[ScoredResult]]:
    test_starts = sorted({run.setup.test.start for run in runs})
    return [[run for run in runs if run.setup.test.start == start] for start in test_starts]


def _join_folds(runs: Sequence[ScoredResult]) -> list[str]:
    """Return, for each seed, the run ids of its folds joined by `RUN_SEPARATOR`."""
    return [
        RUN_SEPARATOR.join(run.run for run in folds)
        for folds in zip(*_group_by_fold(runs), strict=False)
    ]


def _intersect_forecasts(left: Forecasts, right: Forecasts) -> Forecasts | None:
    """Return `left` at the common origins; None if they are too few or the series differ."""
    keys = np.intersect1d(left.keys, right.keys)
    is_compatible = left.changes == right.changes and left.actual.shape[1] == right.actual.shape[1]
    if not is_compatible or left.symbols != right.symbols or len(keys) < MIN_SAMPLES:
        return None
    left, right = left.select_samples(keys), right.select_samples(keys)
    return left if np.allclose(left.actual, right.actual, rtol=1e-6, atol=0) else None


def _build_group(
    members: list[list[ScoredResult]], is_named: bool, notes: list[str]
) -> CandidateGroup:
    """Build one comparison's candidates from `members`, and append caveats to `notes`."""
    representatives = [runs[0] for runs in members]
    settings = [_get_identifying_settings(run) for run in representatives]
    keys = dict.fromkeys(key for values in settings for key in values)
    # Absence of a key (e.g. `model.layers`) is implied by `model.name` and is not a difference.
    differing_keys = [
        key for key in keys if len({repr(values[key]) for values in settings if key in values}) > 1
    ]
    if "window.size" in differing_keys or "window.horizon" in differing_keys:
        differing_keys = [key for key in differing_keys if key != "split.embargo"]
    has_same_folds = len({frozenset(run.setup.test.start for run in runs) for runs in members}) == 1
    candidates = []
    for runs, values in zip(members, settings, strict=True):
        point = {key: values[key] for key in differing_keys if key in values}
        run_ids = (
            [[run.run for run in fold] for fold in _group_by_fold(runs)]
            if has_same_folds
            else [_join_folds(runs)]
        )
        candidates.append(
            Candidate(
                format_parameters(point) or runs[0].run,
                run_ids,
                point,
                runs[0].setup.ablations,
                runs[0].costs.fee_bp if runs[0].costs else 0,
                cast("float | None", values.get("verdict.max_correlation")),
            )
        )
    periods = {
        (min(run.setup.test.start for run in runs), max(run.setup.test.end for run in runs))
        for runs in members
    }
    start, end = max(period[0] for period in periods), min(period[1] for period in periods)
    if len(periods) > 1:
        notes.append(f"Test times differ. Only the shared bars, {start} to {end}, are compared.")
    has_validation = all(isinstance(run, RunResult) for run in representatives)
    if not has_validation:
        notes.append("Judged forecasts have no validation split, so nothing is selected.")
    representative = representatives[0]
    name = (
        f"{representative.data_name}, horizon {representative.setup.horizon}, from {start[:10]}"
        if is_named
        else ""
    )
    return CandidateGroup(name, candidates, has_validation)

"""The protocol of one run: prepare, fit, backtest, evaluate."""

import platform
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from nahas_core.config.resolution import ResolvedConfig
from nahas_core.contracts.models import Curve, Progress, ignore_progress
from nahas_core.contracts.registry import Registry
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.metrics import ScoreAccumulator, compute_scores
from nahas_core.evaluation.parent_comparison import compare_with_parent
from nahas_core.evaluation.results import Scores
from nahas_core.evaluation.verdict import evaluate_forecasts
from nahas_core.models.forecaster import fit_pooled
from nahas_core.pipeline.backtest import (
    add_baselines,
    forecast_split,
    forecast_validation_split,
    score_in_sample,
)
from nahas_core.pipeline.compatibility import check_no_parent_overlap
from nahas_core.pipeline.finetune import backtest_parent, replay_parent_updates
from nahas_core.pipeline.jobs import Job, JobOutput
from nahas_core.pipeline.panel import Member, combine_forecasts, combine_states, prepare_members
from nahas_core.pipeline.predictor import Predictor
from nahas_core.pipeline.preparation import prepare_job
from nahas_core.pipeline.results import RunResult, Timing
from nahas_core.pipeline.setup import describe_setup

_Models: TypeAlias = Sequence[tuple[Member, Predictor]]

# Forecasting a whole training split would take a network as long as several epochs.
_MAX_IN_SAMPLE_ORIGINS = 2048


def run_job(
    job: Job, registry: Registry, threads: int = 1, progress: Progress = ignore_progress
) -> JobOutput:
    """Train the model of `job` on up to `threads` cores, and evaluate it out of sample."""
    # 1. Prepare: resolve the config, build each series' dataset and split it in time order.
    members = prepare_members(job, registry)
    resolved, setup = members[0].resolved, describe_setup(job, members)
    if job.parent:
        check_no_parent_overlap(job.parent, setup)
    if job.is_finetune and job.reuses_parent_model and (origin := setup.first_adapting_origin):
        setup = setup.model_copy(update={"seen_until": origin})
    if not resolved.is_pooled:  # A model of its own is useless for a symbol that is not tested.
        members = [member for member in members if len(member.splits.test)]
    models = [(member, _create_predictor(member, threads)) for member in members]
    tested_models = [(member, predictor) for member, predictor in models if len(member.splits.test)]

    # 2. Fit: the samples passed here end before the test split.
    start_time = time.perf_counter()
    curve = Curve() if job.reuses_parent_model else _fit_forecasters(models, progress)
    for member, predictor in tested_models:
        _fit_error_model(member, predictor)
    fit_seconds = time.perf_counter() - start_time

    # 3. Backtest: forecast from every origin of each split.
    train_scores = _score_training_split(tested_models, progress)
    validations, tests = {}, {}
    for member, predictor in tested_models:
        validations[member.symbol], tests[member.symbol] = _backtest(member, predictor, progress)
    validation, test = combine_forecasts(job, validations), combine_forecasts(job, tests)

    # 4. Evaluate: test the forecasts against the baselines, and a fine-tuned model's parent.
    evaluation = evaluate_forecasts(
        test,
        setup.ablations,
        resolved.settings.costs.fee_bp,
        max_correlation=resolved.settings.verdict.max_correlation,
    )
    parent_comparison = None
    if job.is_finetune:
        parent_tests = {
            member.symbol: backtest_parent(
                member.job, member.dataset, member.splits, registry, threads
            )
            for member, _ in tested_models
        }
        parent_comparison = compare_with_parent(test, combine_forecasts(job, parent_tests))
        parent_comparison = parent_comparison.restrict_by_verdict(evaluation.verdict)

    predictor = tested_models[0][1]
    gpu_peak_bytes = _pop_peak_gpu_bytes(resolved, predictor)
    result = RunResult(
        **dict(evaluation),
        parent=job.parent.run if job.parent else None,
        finetune=parent_comparison,
        setup=setup,
        train=train_scores,
        validation=compute_scores(validation, validation.forecast),
        timing=Timing(fit_seconds=fit_seconds, steps=curve.steps, gpu_peak_bytes=gpu_peak_bytes),
        curve=curve,
        details=dict(predictor.describe()),
        versions=_collect_versions(resolved),
        config=resolved.settings.model_dump(mode="json"),
    )
    symbols = [member.symbol for member, _ in tested_models]
    state = combine_states(job, symbols, (predictor.get_state() for _, predictor in tested_models))
    return JobOutput(result, state, validation, test)


def backtest_saved_model(job: Job, registry: Registry) -> Forecasts:
    """Forecast the test split of `job.candles` with the model in `job.state`, without fitting."""
    assert job.state is not None
    resolved, dataset, splits = prepare_job(job, registry)
    predictor = Predictor(resolved, dataset.task).restore(job.state)
    return forecast_split(predictor, dataset, splits.test)


def _create_predictor(member: Member, threads: int) -> Predictor:
    predictor = Predictor(member.resolved, member.dataset.task, threads)
    return predictor.restore(member.job.state) if member.job.state else predictor


def _fit_forecasters(models: _Models, progress: Progress) -> Curve:
    """Fit one forecaster to all series, or one to each. Return the curve of the first."""
    series: list[tuple[Any, Any, Any]] = []
    for member, predictor in models:
        get_samples, splits = member.dataset.get_fit_samples, member.splits
        validation = get_samples(splits.validation) if len(splits.validation) else None
        series.append((predictor.forecaster, get_samples(splits.train), validation))
    if models[0][0].resolved.is_pooled:
        return fit_pooled(series, progress)
    curves: list[Curve] = [forecaster.fit(*samples, progress) for forecaster, *samples in series]
    return replace(curves[0], steps=sum(curve.steps for curve in curves))


def _fit_error_model(member: Member, predictor: Predictor) -> None:
    reuses_error_model = member.job.reuses_parent_model and predictor.is_calibrated
    if member.splits.calibration is not None and not reuses_error_model:
        predictor.fit_error_model(member.dataset, member.splits.calibration)


def _score_training_split(models: _Models, progress: Progress) -> Scores:
    first_member, first_predictor = models[0]
    accumulator = ScoreAccumulator(first_member.dataset.task.changes)
    is_sampled = (
        first_member.resolved.framework or first_predictor.pretraining_end or len(models) > 1
    )
    max_count = max(_MAX_IN_SAMPLE_ORIGINS // len(models), 64) if is_sampled else None
    for member, predictor in models:
        origins = member.splits.train
        score_in_sample(
            accumulator, predictor.forecaster, member.dataset, origins, max_count, progress
        )
    sample_count = sum(len(member.splits.train) for member, _ in models)
    return accumulator.get_scores().model_copy(update={"n": sample_count})


def _backtest(
    member: Member, predictor: Predictor, progress: Progress
) -> tuple[Forecasts, Forecasts]:
    """Return the validation forecasts, and the test forecasts with their baselines."""
    job, dataset, splits = member.job, member.dataset, member.splits
    validation, validated = forecast_validation_split(
        predictor, dataset, splits.validation, progress
    )
    continues_parent = job.is_finetune and job.reuses_parent_model
    if continues_parent and job.parent and job.parent.setup.first_adapting_origin:
        replay_parent_updates(predictor, job, dataset, splits)
    else:
        predictor.seed_recalibration(validated)
    test = forecast_split(predictor, dataset, splits.test, progress)
    return validation, add_baselines(test, dataset, splits, member.resolved.baselines)


def _collect_versions(resolved: ResolvedConfig) -> dict[str, str]:
    versions = {"python": platform.python_version(), "numpy": np.__version__, **resolved.versions}
    if resolved.framework:
        versions |= resolved.framework.load()().get_versions()
    return versions


def _pop_peak_gpu_bytes(resolved: ResolvedConfig, predictor: Predictor) -> int | None:
    if not resolved.framework or predictor.describe().get("Device") != "cuda":
        return None
    peak_bytes: int | None = resolved.framework.load()().pop_peak_gpu_bytes()
    return peak_bytes

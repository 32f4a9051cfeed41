"""The `flexibility` command."""

import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from nahas_core.application import (
    Config,
    Forecasts,
    Input,
    Job,
    Overrides,
    RunResult,
    Settings,
    SimulatedOptions,
    Workspace,
    compute_expected_returns,
    flatten_config,
    format_value,
    resolve_paths,
    show_progress,
    simulate_market,
)
from nahas_core.plugin import NahasError, compute_bar_returns, get_return_unit
from nahas_selftest.bias_variance import SweepPoint, SweepResult, decompose_error
from nahas_selftest.flexibility_report import render_sweep_report
from nahas_study.api import (
    METRICS,
    Candidate,
    compute_validation_scores,
    defines_comparison,
    open_scheduler,
    study,
)

_RIDGE_SWEEP = {"model.penalty": np.logspace(3, -4, 8).tolist()}


def flexibility(
    input: Input = None,
    settings: Overrides = None,
    *,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    refits: int | None = None,
    progress: bool = False,
) -> SweepResult:
    """Measure training and held-out error over the values of one hyperparameter.

    `input` is a config file, data file or DataFrame, and `settings` overrides its keys. `sweep`
    maps one key to its values, from least to most flexible. `progress` displays progress.

    Real data is scored on the validation split, never the test split. Simulated data is refitted on
    `refits` independent markets to decompose the error. Without arguments, run the spline example.
    """
    if refits is not None and refits < 2:
        raise NahasError(f"refits must be at least 2 to estimate a variance; got {refits}.")
    if input is None and not settings and not sweep:
        result = _run_example(refits or 100, progress)
    else:
        result = _run_sweep(input, dict(settings or {}), sweep, refits or 8, progress)
    name = f"flexibility-{secrets.token_hex(5)}" if result.study else "flexibility"
    path = Workspace().store.write_report(name, render_sweep_report(result))
    return result.model_copy(update={"report": path})


def _build_sweep_result(
    key: str, held_out: str, points: list[SweepPoint], **extra_fields: Any
) -> SweepResult:
    best = min(points, key=lambda point: point.test_mse)
    sentence = (
        f"Error on the {held_out} data is lowest, {best.test_mse:.4g}, at {key} = "
        f"{format_value(key, best.value)}, where training error is {best.train_mse:.4g}."
    )
    if extra_fields["floor"] is not None:
        sentence += f" The true model's error is {extra_fields['floor']:.4g}."
    fields = {"key": key, "held_out": held_out, "sweep": points, "best": best, "sentence": sentence}
    return SweepResult.model_validate(fields | extra_fields)


def _run_example(refits: int, progress: bool) -> SweepResult:
    from nahas_selftest.spline_example import NOISE_STD, run_spline_example

    with show_progress(progress) as report_progress:
        examples, points = run_spline_example(refits, report_progress)
    return _build_sweep_result("λ", "test", points, floor=NOISE_STD**2, examples=examples)


def _resolve_sweep(
    config: Config, sweep: Mapping[str, Sequence[Any]] | None
) -> tuple[str, list[Any]]:
    """Return the swept key and its values, from `sweep`, `study.grid` or the ridge default."""
    default = _RIDGE_SWEEP if config.model.name == "ridge" else {}
    grid = flatten_config(resolve_paths(sweep or config.study.grid or default, Path.cwd()))
    key, values = next(iter(grid.items()), ("", []))
    if len(grid) != 1 or not isinstance(values, list | tuple) or len(values) < 2:
        raise NahasError(
            "sweep must have one key with at least 2 values, such as "
            f"--sweep 'model.layers=[4, 16, 64]', or study.grid must; got {grid}."
        )
    if defines_comparison(key) or config.study.trials or config.study.grid.keys() - {key}:
        raise NahasError(
            f"sweep must be one key of the model or its inputs, without study.trials or other "
            f"study.grid keys; got {key}."
        )
    return key, list(values)


def _run_sweep(
    input: Input,
    overrides: dict[str, Any],
    sweep: Mapping[str, Sequence[Any]] | None,
    refits: int,
    progress: bool,
) -> SweepResult:
    workspace = Workspace()
    config, _ = workspace.load_config(input, overrides)
    key, values = _resolve_sweep(config, sweep)
    source = workspace.resolve_source_options(config.data)
    market = (
        source if isinstance(source, SimulatedOptions) and config.data.target == "close" else None
    )
    grid = {key: values} | (
        {"data.seed": [market.seed + offset for offset in range(refits)]} if market else {}
    )
    # Use one fold: later validation splits overlap earlier test splits. Early stopping and ridge's
    # automatic penalty would mask overfitting and tune on the held-out bars, so disable them.
    sweep_overrides = {"split.folds": 1, "study.grid": grid}
    if "early_stopping" not in config.train.model_fields_set:
        sweep_overrides["train.early_stopping"] = False
    if config.model.name == "ridge" and not config.model.options:
        sweep_overrides["model.penalty"] = min(_RIDGE_SWEEP["model.penalty"])
    if "seeds" not in config.study.model_fields_set:
        sweep_overrides["study.seeds"] = [config.train.seed]
    study_result = study(input, overrides | sweep_overrides, progress=progress)
    if study_result.failures:
        raise NahasError(f"{study_result.failures[0].name}: {study_result.failures[0].error}")

    store = workspace.store

    def get_run_ids(value: Any) -> list[str]:
        point = flatten_config({key: value})
        rows = (
            row
            for row in study_result.leaderboard
            if all(item in point.items() for item in row.values.items())
        )
        return [run for row in rows if row.values for run in row.runs]

    runs_by_value = [(value, runs) for value in values if (runs := get_run_ids(value))]
    if len(runs_by_value) < 2:
        raise NahasError(f"{key} makes no difference to this model. Sweep another key.")
    results = [[store.load_trained_run(run) for run in run_ids] for _, run_ids in runs_by_value]
    points = [
        SweepPoint(
            value=value, train_mse=fmean(fit.train.return_mse or 0 for fit in fits), test_mse=0
        )
        for (value, _), fits in zip(runs_by_value, results, strict=True)
    ]
    if market:
        held_out_market = market.model_copy(update={"seed": market.seed + refits})
        points, floor = _evaluate_on_market(config, held_out_market, points, results)
        return _build_sweep_result(
            key, "fresh market", points, floor=floor, study=study_result.study
        )
    candidates = [Candidate("", [run_ids]) for _, run_ids in runs_by_value]
    scores = compute_validation_scores(candidates, store.load_forecasts, METRICS["return_mse"])
    pairs = zip(points, scores[:, 0].tolist(), strict=True)
    points = [point.model_copy(update={"test_mse": score}) for point, score in pairs]
    return _build_sweep_result(key, "validation", points, floor=None, study=study_result.study)


def _evaluate_on_market(
    config: Config, market: SimulatedOptions, points: list[SweepPoint], fits: list[list[RunResult]]
) -> tuple[list[SweepPoint], float]:
    """Return `points` with their errors on the unseen `market`, and the true model's MSE."""
    workspace, candles = Workspace(), simulate_market(market)
    store, interpreters = workspace.store, workspace.get_interpreters(config)
    with open_scheduler(workspace, config.study) as scheduler:

        def forecast_run(fit: RunResult) -> Forecasts:
            settings = Settings.model_validate(fit.config)
            job = Job(settings, candles, store.load_model(fit.run))
            return scheduler.run_task(
                interpreters.get(settings.train.framework),
                lambda client: client.backtest_model(job),
            )

        test_forecasts = [Forecasts.stack_seeds([*map(forecast_run, refits)]) for refits in fits]
    # A longer window starts its test split later, so restrict all to the shortest split.
    origins = min((forecasts.origins for forecasts in test_forecasts), key=len)
    test_forecasts = [forecasts.select_samples(origins) for forecasts in test_forecasts]
    reference = test_forecasts[0]
    row_indices = np.searchsorted(candles.times, origins)
    last_returns = compute_bar_returns(candles.columns["close"], "relative")[row_indices - 1]
    truth = compute_expected_returns(market, last_returns, reference.actual.shape[1])
    truth *= (reference.last / get_return_unit(reference.last, reference.changes))[:, None]
    noise_floor = float(reference.loss(truth).mean())
    decompositions = [
        decompose_error(forecasts.replicate_returns, truth, forecasts.realized, noise_floor)
        for forecasts in test_forecasts
    ]
    updates = ({"test_mse": terms.mse, "decomposition": terms} for terms in decompositions)
    return [
        point.model_copy(update=update) for point, update in zip(points, updates, strict=True)
    ], noise_floor

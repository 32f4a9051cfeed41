"""Replication of a self-test case: the full pipeline on a simulated market."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any, Literal

import numpy as np

from nahas_core.application import (
    Assessment,
    FittedJob,
    Forecasts,
    Job,
    Settings,
    WorkerClient,
    create_folds,
    merge_config,
)
from nahas_core.plugin import (
    Bundle,
    Component,
    Curve,
    Options,
    Prediction,
    Progress,
    Registry,
    Samples,
    Task,
    hookimpl,
)
from nahas_selftest.markets import simulate_case_market
from nahas_study.api import (
    METRICS,
    Candidate,
    compute_validation_scores,
    select_candidates,
)


@dataclass(frozen=True)
class Case:
    market: Mapping[str, Any]
    """The arguments of `simulate_case_market`, except the seed."""
    settings: Sequence[Mapping[str, Any]]
    """One configuration for a single run, or several for a study that selects among them."""


class NullForecasterOptions(Options):
    rule: Literal["momentum", "reversal", "mean", "constant"]
    lookback: int = 24
    strength: float = 0.1


class NullForecaster:
    """Rule-based forecasts that have no predictive power on a random walk.

    They extrapolate or reverse the mean change over `lookback` bars, revert to the training
    mean, or predict a constant return of `strength` a bar.
    """

    def __init__(self, options: NullForecasterOptions, task: Task) -> None:
        self._options, self._mean = options, 0.0

    def fit(self, train: Samples, validation: Samples, progress: Progress) -> Curve:
        self._mean = float(train.series.target[train.rows].mean())
        return Curve()

    def forecast(self, samples: Samples) -> Prediction:
        rule, lookback, last = self._options.rule, self._options.lookback, samples.last
        reference_level = (
            self._mean if rule == "mean" else samples.series.target[samples.origins - lookback]
        )
        step_change = (
            (last - reference_level)
            / lookback
            * (1 if rule == "momentum" else -1)
            * self._options.strength
        )
        if rule == "constant":
            step_change = self._options.strength * last
        return Prediction(
            last[:, None] + np.outer(step_change, np.arange(samples.task.horizon) + 1)
        )

    def state(self) -> Bundle:
        return Bundle(info={"mean": self._mean})

    def restore(self, state: Bundle) -> None:
        self._mean = state.info["mean"]

    def describe(self) -> Mapping[str, str]:
        return {}


class NullForecasterPlugin:
    @hookimpl
    def nahas_forecasters(self) -> list[Component]:
        return [Component("null_forecaster", NullForecaster, NullForecasterOptions)]


@cache
def _get_registry() -> Registry:
    return Registry([NullForecasterPlugin()])


def _forecast_selected_pipeline(jobs: Sequence[Job]) -> Forecasts:
    """Return the test forecasts of the job that validation selects in each fold."""
    settings = jobs[0].settings
    folds = create_folds(jobs[0].candles.times, settings.split, settings.window.horizon)
    run_ids = [[[f"{index} {fold.number}"] for fold in folds] for index in range(len(jobs))]
    fits = {
        runs[0]: FittedJob(replace(job, fold=fold), _get_registry())
        for job, by_fold in zip(jobs, run_ids, strict=True)
        for fold, runs in zip(folds, by_fold, strict=True)
    }
    metric = METRICS["return_mse"]
    candidates = [Candidate("", runs) for runs in run_ids]
    selected_indices = select_candidates(
        compute_validation_scores(
            candidates, lambda run, split: fits[run].get_forecasts(split), metric
        ),
        metric,
    )
    selected_fits = [
        fits[f"{index} {fold.number}"] for index, fold in zip(selected_indices, folds, strict=True)
    ]
    return Forecasts.concatenate_folds([fit.get_forecasts("test") for fit in selected_fits])


def replicate_case(case: Case, seeds: Sequence[int]) -> list[str]:
    """Return the verdict label of `case` on the market simulated from each of `seeds`."""
    settings = [
        Settings.model_validate(merge_config({}, configuration)) for configuration in case.settings
    ]
    labels: list[str] = []
    for seed in seeds:
        candles = simulate_case_market(**case.market, seed=seed)
        jobs = [Job(configuration, candles) for configuration in settings]
        test_forecasts = (
            _forecast_selected_pipeline(jobs)
            if len(jobs) > 1
            else FittedJob(jobs[0], _get_registry()).get_forecasts("test")
        )
        labels.append(Assessment(test_forecasts).build_verdict().label)
    return labels


def request_replications(case: Case, seeds: Sequence[int], client: WorkerClient) -> list[str]:
    """Return `replicate_case(case, seeds)`, computed by the worker of `client`."""
    payload = Bundle(info={"case": asdict(case), "seeds": list(seeds)})
    return list(client.send_request("replicate", payload).info["labels"])


def handle_request(payload: Bundle, progress: Progress) -> Bundle:
    """The worker's side of `request_replications`."""
    labels = replicate_case(Case(**payload.info["case"]), payload.info["seeds"])
    return Bundle(info={"labels": labels})

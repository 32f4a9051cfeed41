"""Adaptive search with Optuna, which replays exactly when a study is resumed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import optuna
from optuna import distributions

from nahas_core.application import SearchRange, flatten_config
from nahas_study.grid import Point

# Constant, so that the trials depend on neither the worker count nor the completion order.
_BATCH_SIZE = 4


def _build_distribution(bounds: SearchRange) -> distributions.BaseDistribution:
    if (
        isinstance(bounds.low, int)
        and isinstance(bounds.high, int)
        and not isinstance(bounds.step, float)
    ):
        return distributions.IntDistribution(bounds.low, bounds.high, bounds.log, bounds.step or 1)
    return distributions.FloatDistribution(bounds.low, bounds.high, bounds.log, bounds.step)


def _create_sampler() -> optuna.samplers.TPESampler:
    """Set every option that is not deprecated: a changed default would alter a resumed search."""
    return optuna.samplers.TPESampler(
        seed=0,
        n_startup_trials=10,
        n_ei_candidates=24,
        multivariate=True,
        group=False,
        constant_liar=True,
    )


class Search:
    """Yields batches of points from `choices` and `ranges`, `trials` points in total."""

    def __init__(
        self, choices: Mapping[str, Sequence[Any]], ranges: Mapping[str, SearchRange], trials: int
    ) -> None:
        self._choices, self._trial_count = choices, trials
        self._space = {key: _build_distribution(bounds) for key, bounds in ranges.items()}
        for key, values in choices.items():
            self._space[key] = distributions.CategoricalDistribution(range(len(values)))
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(sampler=_create_sampler())
        self._pending_trials: list[optuna.Trial] = []

    def __iter__(self) -> Iterator[list[Point]]:
        for start in range(0, self._trial_count, _BATCH_SIZE):
            trial_count = min(_BATCH_SIZE, self._trial_count - start)
            self._pending_trials = [self._study.ask(self._space) for _ in range(trial_count)]
            yield [self._build_point(trial.params) for trial in self._pending_trials]

    def _build_point(self, parameters: Mapping[str, Any]) -> Point:
        categorical_values = {key: values[parameters[key]] for key, values in self._choices.items()}
        return flatten_config({**parameters, **categorical_values})

    def record_scores(self, scores: Sequence[float | None]) -> None:
        """Record the last batch's `scores`: lower is better, and None marks a failed trial."""
        for trial, score in zip(self._pending_trials, scores, strict=True):
            state = optuna.trial.TrialState.FAIL if score is None else None
            self._study.tell(trial, score, state)

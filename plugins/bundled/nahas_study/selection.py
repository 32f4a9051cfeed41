"""Selection of a configuration in each fold, using validation data only."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal, TypeAlias

import numpy as np

from nahas_core.application import Forecasts, SplitName, compute_mimicry
from nahas_core.plugin import Floats, Int64Array, NahasError, suggest_name

ForecastLoader: TypeAlias = Callable[[str, SplitName], Forecasts]
#: Joins the ids of consecutive folds that are treated as one run.
RUN_SEPARATOR = "\n"


@dataclass(frozen=True)
class Metric:
    """A selection score on returns, which is comparable across normalizers."""

    better: Literal["lower", "higher"]
    compute_score: Callable[[Forecasts], float]

    def find_best_index(self, scores: Floats) -> int:
        """Return the index of the best of `scores`, ignoring NaN."""
        return int(np.nanargmin(scores if self.better == "lower" else -scores))


def _compute_crps(forecasts: Forecasts) -> float:
    """Return the mean CRPS. For a point forecast it equals the mean absolute error."""
    if "model" in forecasts.distribution_scores:
        return float(forecasts.distribution_scores["model"].crps.mean())
    return float(
        np.abs(
            forecasts.to_log_returns(forecasts.actual)
            - forecasts.to_log_returns(forecasts.replicates)
        ).mean()
    )


METRICS = {
    "return_mse": Metric("lower", lambda forecasts: forecasts.squared_errors.mean()),
    "return_mae": Metric(
        "lower", lambda forecasts: np.abs(forecasts.realized - forecasts.replicate_returns).mean()
    ),
    # For a no-change forecast, correlation defaults to 0 and directional accuracy to 0.5.
    "return_correlation": Metric(
        "higher", lambda forecasts: compute_mimicry(forecasts).return_correlation or 0
    ),
    "directional_accuracy": Metric(
        "higher", lambda forecasts: compute_mimicry(forecasts).directional_accuracy or 0.5
    ),
    "crps": Metric("lower", _compute_crps),
}


def get_metric(name: str) -> Metric:
    """Return the selection metric `name`, or raise `NahasError`."""
    if name not in METRICS:
        raise NahasError(f"study.metric cannot be {name!r}. {suggest_name(name, METRICS)}")
    return METRICS[name]


@dataclass(frozen=True)
class Candidate:
    """One configuration and its runs."""

    name: str
    runs: Sequence[Sequence[str]]
    """Run ids, [fold][seed]. A fold is empty unless all seeds finished (survivorship bias)."""
    values: Mapping[str, Any] = field(default_factory=dict)
    ablations: Sequence[str] = ()
    fee_bp: float = 0.0
    max_correlation: float | None = None
    """The configuration's `verdict.max_correlation`."""

    def get_run_ids(self, fold: int | None = None) -> list[str]:
        """Return the run ids of `fold` (zero-based), or of all folds if it is None."""
        folds = self.runs if fold is None else [self.runs[fold]]
        return [run for seeds in folds for joined in seeds for run in joined.split(RUN_SEPARATOR)]

    def load_forecasts(
        self, load_split: ForecastLoader, fold: int, split: SplitName, keys: Int64Array
    ) -> Forecasts:
        """Return the forecasts of all seeds for `split` of `fold`, restricted to `keys`."""
        return Forecasts.stack_seeds(
            [load_split(run, split).select_samples(keys) for run in self.runs[fold]]
        )

    def load_test_forecasts(
        self, load_split: ForecastLoader, keys: Sequence[Int64Array]
    ) -> Forecasts:
        """Return the test forecasts of all folds, each restricted to its item of `keys`."""
        return Forecasts.concatenate_folds(
            [self.load_forecasts(load_split, fold, "test", keys[fold]) for fold in range(len(keys))]
        )


def find_common_keys(
    candidates: Sequence[Candidate], load_split: ForecastLoader, fold: int, split: SplitName
) -> Int64Array:
    """Return the sample keys common to all candidates that have runs in `fold`.

    Origins differ between candidates because the embargo grows with `window.size`.
    """
    key_arrays = (
        load_split(candidate.runs[fold][0], split).keys
        for candidate in candidates
        if candidate.runs[fold]
    )
    initial = next(key_arrays, np.empty(0, np.int64))
    return reduce(
        lambda left, right: left if np.array_equal(left, right) else np.intersect1d(left, right),
        key_arrays,
        initial,
    )


def find_test_keys(candidates: Sequence[Candidate], load_split: ForecastLoader) -> list[Int64Array]:
    """Return `find_common_keys` of the test split of each fold."""
    folds = range(len(candidates[0].runs))
    return [find_common_keys(candidates, load_split, fold, "test") for fold in folds]


def compute_validation_scores(
    candidates: Sequence[Candidate], load_split: ForecastLoader, metric: Metric
) -> Floats:
    """Return [candidate, fold] means of `metric` up to each fold; NaN after a missing fold."""
    scores = np.full((len(candidates), len(candidates[0].runs)), np.nan)
    for fold in range(scores.shape[1]):
        keys = find_common_keys(candidates, load_split, fold, "validation")
        for index, candidate in enumerate(candidates):
            if candidate.runs[fold] and len(keys):
                scores[index, fold] = metric.compute_score(
                    candidate.load_forecasts(load_split, fold, "validation", keys)
                )
    return np.asarray(np.cumsum(scores, axis=1) / np.arange(1, scores.shape[1] + 1))


def select_candidates(scores: Floats, metric: Metric) -> list[int | None]:
    """Return the best candidate's index for each fold, or None if the fold has no score."""
    return [
        None if np.isnan(column).all() else metric.find_best_index(column) for column in scores.T
    ]

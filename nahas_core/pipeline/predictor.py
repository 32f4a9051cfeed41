"""The fitted components of a run, and their updates as they forecast in time order."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from nahas_core.config.resolution import ResolvedConfig
from nahas_core.contracts.arrays import Floats, Int64Array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.distributions import Distribution, compute_returns
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.models import (
    ErrorModel,
    LearnsOnline,
    Prediction,
    Pretrained,
    Progress,
    ignore_progress,
)
from nahas_core.contracts.samples import Samples, Task
from nahas_core.data.dataset import Dataset
from nahas_core.evaluation.probabilistic.scores import iterate_blocks
from nahas_core.models.forecaster import NormalizedForecaster, build_forecaster, validate_forecast
from nahas_core.models.recalibration import Recalibrator

_RECALIBRATION_KEY = "_recalibration"
_MIN_ADAPTATION_ORIGINS, _MAX_ADAPTATION_ORIGINS = 200, 5000


class Predictor:
    """A forecaster, with its optional error model and recalibration.

    With online learning or an adaptive distribution, forecasting changes the state, so origins must
    be passed in time order. Use `clone` to preserve the fitted state.
    """

    def __init__(self, resolved: ResolvedConfig, task: Task, threads: int = 1) -> None:
        self._resolved, self._task, self._threads = resolved, task, threads
        self.forecaster = build_forecaster(resolved, task, threads)
        self.error_model: ErrorModel | None = None
        if error_model := resolved.error_model:
            self.error_model = error_model.component.load()(error_model.options, task)
        self.is_calibrated = False
        self._recalibrator = Recalibrator(task) if resolved.uses_recalibration else None
        self._is_recalibration_seeded = False
        distribution = resolved.settings.distribution
        #: The probability levels of the reported quantiles.
        self.quantile_levels = () if distribution.method == "none" else distribution.quantiles
        #: The time (ms) of the latest origin processed; online updates resume after it.
        self.last_origin_time: int | None = None

    @property
    def has_fitted_distribution(self) -> bool:
        """False if the error model or the recalibration in the config has no fitted state."""
        return (not self.error_model or self.is_calibrated) and (
            not self._recalibrator or self._is_recalibration_seeded
        )

    @property
    def pretraining_end(self) -> int | None:
        forecaster = self.forecaster
        return forecaster.get_pretraining_end() if isinstance(forecaster, Pretrained) else None

    def get_state(self) -> Bundle:
        state = self._get_model_state()
        if not self._recalibrator:
            return state
        return Bundle().with_parts(model=state, **{_RECALIBRATION_KEY: self._recalibrator.state()})

    def _get_model_state(self) -> Bundle:
        if not (self.error_model and self.is_calibrated):
            return self.forecaster.state()
        method = Bundle(info={"_method": self._resolved.settings.distribution.fitted_keys})
        return method.with_parts(
            forecaster=self.forecaster.state(), errors=self.error_model.state()
        )

    def restore(self, state: Bundle) -> Self:
        """Load `state`. The error model is loaded only if its method and options are unchanged."""
        recalibration = None
        if _RECALIBRATION_KEY in state.info:
            state, recalibration = state.get_part("model"), state.get_part(_RECALIBRATION_KEY)
        method = state.info.get("_method")
        self.forecaster.restore(state.get_part("forecaster") if method else state)
        if self.error_model and method == self._resolved.settings.distribution.fitted_keys:
            self.error_model.restore(state.get_part("errors"))
            self.is_calibrated = True
        if self._recalibrator and recalibration and self.is_calibrated == bool(self.error_model):
            self._recalibrator.restore(recalibration)
            self._is_recalibration_seeded = True
        return self

    def clone(self) -> "Predictor":
        """Return a copy whose forecasts leave this state unchanged."""
        if self._has_adaptive_models:
            return Predictor(self._resolved, self._task, self._threads).restore(self.get_state())
        clone = copy(self)
        clone._recalibrator = copy(self._recalibrator)
        return clone

    @property
    def _has_adaptive_models(self) -> bool:
        return self._resolved.has_adaptive_error_model or self._task.training.online

    def seed_recalibration(self, clone: "Predictor") -> None:
        """Start the recalibration from the outcomes that `clone` has observed."""
        if clone._recalibrator:
            self._recalibrator, self._is_recalibration_seeded = copy(clone._recalibrator), True
            self._recalibrator.discard_pending()

    def describe(self) -> Mapping[str, str]:
        return {
            **self.forecaster.describe(),
            **(self.error_model.describe() if self.error_model else {}),
        }

    def fit_error_model(self, dataset: Dataset, origins: Int64Array) -> None:
        assert self.error_model is not None
        points = self.clone()._predict(dataset, origins, ignore_progress).points
        samples = dataset.get_fit_samples(origins)
        self.error_model.fit(samples, _compute_centers(samples, points))
        self.is_calibrated = True

    def adapt_to_new_series(self, dataset: Dataset) -> None:
        """Fit the normalizer and the error model of a pooled model to another symbol's history."""
        stop_index = len(dataset.series.times) - self._task.horizon
        origins = np.arange(dataset.first_origin, stop_index)[-_MAX_ADAPTATION_ORIGINS:]
        if len(origins) < _MIN_ADAPTATION_ORIGINS:
            raise NahasError(
                f"A new symbol needs {_MIN_ADAPTATION_ORIGINS} bars beyond the window and the "
                f"horizon; got {len(origins)}. Pass a longer history."
            )
        forecaster = cast(NormalizedForecaster, self.forecaster)
        forecaster.is_restored = False
        forecaster.fit_normalizer(dataset.get_fit_samples(origins))
        if error_model := self._resolved.error_model:
            self.error_model = error_model.component.load()(error_model.options, self._task)
            self.is_calibrated = False
            self.fit_error_model(dataset, origins)

    def forecast(
        self, dataset: Dataset, origins: Int64Array, progress: Progress = ignore_progress
    ) -> Prediction:
        prediction = self._predict(dataset, origins, progress)
        samples, distribution = dataset.get_forecast_samples(origins), prediction.distribution
        if self.error_model:
            centers = _compute_centers(samples, prediction.points)
            distribution = self.error_model.around(samples, centers)
        if self._recalibrator and distribution:
            distribution = self._recalibrator.recalibrate(samples, distribution)
        return replace(prediction, distribution=distribution)

    def advance_to(self, dataset: Dataset, start_time: int, stop_index: int) -> None:
        """Apply the online updates from `start_time` (ms) to row `stop_index` (exclusive)."""
        times = dataset.series.times
        start_index = max(int(np.searchsorted(times, start_time)), dataset.first_origin)
        if self._recalibrator and not self._has_adaptive_models:
            first_origin = self._recalibrator.find_first_relevant_origin(dataset.series, stop_index)
            start_index = max(start_index, first_origin)
        if not self._resolved.is_adaptive or start_index >= stop_index:
            return
        self.last_origin_time = int(times[start_index - 1])
        # An adaptive distribution needs the forecast at every origin; online training needs none.
        rows = np.array([stop_index - 1])
        if self._resolved.has_adaptive_distribution:
            rows = np.union1d(
                start_index + np.flatnonzero(dataset.observed[start_index:stop_index]), rows
            )
        for block in iterate_blocks(len(rows), self._task.horizon):
            self.forecast(dataset, rows[block])

    def _predict(self, dataset: Dataset, origins: Int64Array, progress: Progress) -> Prediction:
        times, previous_time = dataset.series.times, self.last_origin_time
        self.last_origin_time = int(times[origins[-1]])
        if not self._task.training.online:
            return validate_forecast(self.forecaster, dataset.get_forecast_samples(origins))
        assert isinstance(self.forecaster, LearnsOnline)
        start_index = origins[0]
        if previous_time is not None:
            start_index = np.searchsorted(times, previous_time, side="right")
        rows = range(int(start_index), origins[-1] + 1)
        origin_set, predictions = set(origins.tolist()), []
        for row in rows:
            # The targets of any later sample extend past `row`, so training on it would leak.
            latest_complete_origin = row - self._task.horizon
            if latest_complete_origin >= dataset.first_origin and dataset.series.learnable[row]:
                self.forecaster.update(dataset.get_fit_samples(np.array([latest_complete_origin])))
            if row in origin_set:
                samples = dataset.get_forecast_samples(np.array([row]))
                predictions.append(validate_forecast(self.forecaster, samples))
            progress("Learning online", row - rows.start + 1, len(rows))
        distributions = [result.distribution for result in predictions if result.distribution]
        return _concatenate_predictions(predictions, distributions)


def _compute_centers(samples: Samples, points: Floats) -> Floats:
    return compute_returns(samples.last[:, None], points, samples.task.changes)


def _concatenate_predictions(
    predictions: Sequence[Prediction], distributions: Sequence[Distribution]
) -> Prediction:
    """Concatenate along the sample axis. Each of `distributions` must cover exactly one sample."""
    constants = [
        block.constant_output for block in predictions if block.constant_output is not None
    ]
    return Prediction(
        np.vstack([block.points for block in predictions]),
        np.vstack(constants) if constants else None,
        _StackedDistribution(distributions) if distributions else None,
    )


@dataclass(frozen=True)
class _StackedDistribution:
    """Single-sample distributions, stacked along the sample axis."""

    distributions: Sequence[Distribution]

    def cdf(self, values: Floats) -> Floats:
        pairs = zip(self.distributions, values, strict=True)
        return np.vstack([distribution.cdf(row[None]) for distribution, row in pairs])

    def log_density(self, values: Floats) -> Floats:
        pairs = zip(self.distributions, values, strict=True)
        return np.vstack([distribution.log_density(row[None]) for distribution, row in pairs])

    def quantiles(self, levels: Floats) -> Floats:
        return np.vstack([distribution.quantiles(levels) for distribution in self.distributions])

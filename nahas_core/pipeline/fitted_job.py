"""A job that is fitted in this process and forecasts each split on demand, for simulations."""

from functools import cache

from nahas_core.contracts.models import ignore_progress
from nahas_core.contracts.registry import Registry
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.pipeline.backtest import add_baselines, forecast_split
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.predictor import Predictor
from nahas_core.pipeline.preparation import prepare_job
from nahas_core.pipeline.results import SplitName


class FittedJob:
    """Fits the point forecaster of `job`. `get_forecasts(split)` caches its result."""

    def __init__(self, job: Job, registry: Registry) -> None:
        self._config, self._dataset, self._splits = prepare_job(job, registry)
        self._predictor = Predictor(self._config, self._dataset.task)
        train = self._dataset.get_fit_samples(self._splits.train)
        validation = self._dataset.get_fit_samples(self._splits.validation)
        self._predictor.forecaster.fit(train, validation, ignore_progress)
        self.get_forecasts = cache(self._compute_forecasts)

    def _compute_forecasts(self, split: SplitName) -> Forecasts:
        forecasts = forecast_split(self._predictor, self._dataset, getattr(self._splits, split))
        if split == "validation":
            return forecasts
        return add_baselines(forecasts, self._dataset, self._splits, self._config.baselines)

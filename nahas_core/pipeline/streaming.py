"""Incremental forecasting with a saved model, used by `predict` and `live`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nahas_core.config.resolution import resolve_config
from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.registry import Registry
from nahas_core.contracts.timestamps import format_timestamp, parse_timestamp
from nahas_core.data.calendars import BarSchedule
from nahas_core.data.closed_bars import find_last_observed_row
from nahas_core.data.dataset import Dataset, build_dataset, find_stale_rows, forward_fill
from nahas_core.data.splits import mark_learnable_samples
from nahas_core.evaluation.probabilistic.scores import compute_risk_measures
from nahas_core.pipeline.backtest import compute_price_quantiles
from nahas_core.pipeline.compatibility import check_parent_compatibility, check_same_symbol
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.predictor import Predictor
from nahas_core.pipeline.results import Forecast, PredictResult


@dataclass(frozen=True)
class OriginForecast:
    """The forecast from one origin."""

    origin: int
    last: float
    times: list[int]
    points: list[float]
    quantiles: list[dict[str, float]]
    details: list[dict[str, Any]]
    """The symbol and risk fields of `Forecast` at each step."""


class StreamingPredictor:
    """Forecasts bar by bar after `job.candles`, retaining only the history that the model needs."""

    def __init__(self, job: Job, registry: Registry, checkpoint: Bundle | None = None) -> None:
        assert job.state is not None and job.parent is not None
        self._resolved = resolve_config(job.settings, registry)
        self._run, self._setup, self._state = job.parent.run, job.parent.setup, job.state
        settings = self._resolved.settings
        check_parent_compatibility(job.parent, settings, job.candles)
        check_same_symbol(job.parent, settings, job.candles)
        if settings.train.online and not self._setup.online_from:
            raise NahasError(f"Run {self._run} was not trained with train.online=true.")
        self._symbol = job.candles.symbol or self._setup.symbol
        self._candles = job.candles
        self._schedule = BarSchedule.from_candles(
            job.candles, settings.data, self._setup.interval, self._setup.gap_rule == "consecutive"
        )
        self._predictor: Predictor | None = None
        self._is_new_symbol = job.is_new_symbol
        self._checkpoint_time: int | None = None
        if checkpoint and checkpoint.info["reached"] in job.candles.times:
            self._state = checkpoint.get_part("state")
            self._checkpoint_time = checkpoint.info["reached"]

    def process_bars(self, bars: Candles) -> list[OriginForecast]:
        """Forecast from each of `bars` that has a target and covariates, before the next."""
        forecasts = []
        for row in range(len(bars)):
            bar = bars[row : row + 1]
            self._candles = self._candles.concatenate(bar)
            self._schedule.append_times(bar.times)
            is_stale = find_stale_rows(bar, self._resolved.settings.data)[0]
            if not is_stale and not np.isnan(self._candles.columns[self._setup.target][-1]):
                forecasts.append(self._forecast_last_bar())
                self._trim_history()
        return forecasts

    def get_checkpoint(self) -> Bundle | None:
        """Return the state of an adaptive predictor, from which a new instance can resume."""
        if not (self._predictor and self._resolved.is_adaptive):
            return None
        return Bundle(info={"reached": self._predictor.last_origin_time}).with_parts(
            state=self._predictor.get_state()
        )

    def _forecast_last_bar(self) -> OriginForecast:
        setup = self._setup
        dataset = build_dataset(self._resolved.settings, self._candles, self._resolved.indicators)
        times = dataset.series.times
        origins = np.array([len(times) - 1])
        if origins[0] < dataset.first_origin:
            warm_up_rows = max(dataset.warm_up_rows, setup.warm_up_rows)
            raise build_row_count_error(len(self._candles), warm_up_rows + setup.window)
        if self._resolved.is_adaptive:
            dataset = mark_learnable_samples(dataset, setup.interval, setup.gap_rule)
        if self._predictor is None:
            self._check_indicator_history()
            self._predictor = self._restore_predictor(dataset)
        predictor = self._predictor
        prediction = predictor.forecast(dataset, origins)
        offset = dataset.get_output_offsets(origins)[0]
        last = dataset.series.target[origins] - offset
        quantiles: Floats = compute_price_quantiles(
            prediction, last, dataset.task.changes, predictor.quantile_levels
        )[0]
        forecast_times = self._schedule.compute_next_times(setup.horizon)
        level_names = [str(level) for level in predictor.quantile_levels]
        risk_measures: list[dict[str, Any]] = [{}] * setup.horizon
        if level_names and prediction.distribution:
            risk_measures = compute_risk_measures(prediction.distribution, setup.horizon)
        return OriginForecast(
            int(times[-1]),
            float(last[0]),
            forecast_times.tolist(),
            (prediction.points[0] - offset).tolist(),
            [dict(zip(level_names, values, strict=True)) for values in quantiles.tolist()],
            [{"symbol": self._symbol, **measures} for measures in risk_measures],
        )

    def _check_indicator_history(self) -> None:
        """Raise if a recursive indicator would still depend on a later start than in training."""
        # After a quarter of its history, an indicator's first bar has a weight under 0.001.
        lengths = [(call.options.history() or 0) // 4 for call in self._resolved.indicators]
        required_row_count = max(lengths, default=0) + self._setup.window
        starts_later = self._candles.times[0] > parse_timestamp(self._setup.train.start)
        if starts_later and len(self._candles) < required_row_count:
            raise build_row_count_error(len(self._candles), required_row_count)

    def _restore_predictor(self, dataset: Dataset) -> Predictor:
        """Restore the predictor and apply its online updates up to the bar before the last."""
        predictor = Predictor(self._resolved, dataset.task).restore(self._state)
        times = dataset.series.times
        if self._is_new_symbol and self._checkpoint_time is None:
            predictor.adapt_to_new_series(dataset)
        if not predictor.has_fitted_distribution:
            raise NahasError(
                f"Run {self._run} was not fitted with this [distribution]. `nahas finetune` with "
                "it and train.epochs=0 fits one."
            )
        if self._checkpoint_time is not None:
            predictor.last_origin_time = self._checkpoint_time
            predictor.advance_to(dataset, self._checkpoint_time + 1, len(times) - 1)
        elif origin := self._setup.first_adapting_origin:
            row, setup = int(np.searchsorted(times, parse_timestamp(origin))), self._setup
            has_origin = dataset.first_origin + setup.horizon <= row < len(times)
            if dataset.task.training.online and not has_origin:
                raise NahasError(
                    f"This model learns online from {origin}, so the data must include that bar "
                    f"and {setup.window + setup.horizon} before it. Or set train.online=false."
                )
            predictor.advance_to(dataset, parse_timestamp(origin), len(times) - 1)
        return predictor

    def _trim_history(self) -> None:
        history_length = self._resolved.history_length
        if history_length is None or len(self._candles) <= history_length + history_length // 8:
            return
        # Forward-fill the first retained row from the discarded rows.
        columns = {
            name: np.concatenate(
                [forward_fill(values[: 1 - history_length])[-1:], values[1 - history_length :]]
            )
            for name, values in self._candles.columns.items()
        }
        self._candles = Candles(self._candles.times[-history_length:].copy(), columns)


def build_row_count_error(row_count: int, required_row_count: int) -> NahasError:
    return NahasError(
        f"Too few rows: the data has {row_count:,}, and the model needs at least "
        f"{required_row_count:,}. Pass a longer history."
    )


def forecast_next_bars(job: Job, registry: Registry) -> PredictResult:
    assert job.parent is not None
    row = find_last_observed_row(job.candles, job.settings.data.target)
    streaming_predictor = StreamingPredictor(replace(job, data=job.candles[:row]), registry)
    origin_forecasts = streaming_predictor.process_bars(job.candles[row : row + 1])
    if not origin_forecasts:
        raise NahasError(f"Column {job.settings.data.target} is empty. Pass data that has values.")
    (forecast,) = origin_forecasts
    steps = enumerate(zip(forecast.times, forecast.points, forecast.quantiles, strict=True), 1)
    forecasts = [
        Forecast(
            origin=format_timestamp(forecast.origin),
            time=format_timestamp(time),
            step=step,
            forecast=point,
            quantiles=quantiles,
            **forecast.details[step - 1],
        )
        for step, (time, point, quantiles) in steps
    ]
    return PredictResult(
        last=forecast.last, forecasts=forecasts, ablations=job.parent.setup.ablations
    )

"""The forecaster that combines a normalizer with a trainer, and the forecaster factory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, cast

import numpy as np

from nahas_core.config.resolution import ResolvedConfig
from nahas_core.contracts.arrays import Floats, Int64Array, validate_array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.distributions import apply_returns, compute_returns
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.heads import HEAD_PARAMETER_COUNTS, Head
from nahas_core.contracts.models import (
    Batch,
    Curve,
    Examples,
    Forecaster,
    LearnsOnline,
    Normalizer,
    Prediction,
    Progress,
    Trainer,
)
from nahas_core.contracts.networks import NetworkOptions, NetworkSpec
from nahas_core.contracts.samples import Samples, Task
from nahas_core.models.networks import heads
from nahas_core.models.networks.trainer import NetworkTrainer
from nahas_core.models.normalizers.affine import (
    NormalizedSamples,
    compute_scale_floor,
    compute_views,
    invert_outputs,
)
from nahas_core.models.normalizers.sequence import SequenceSamples
from nahas_core.models.pooling import concatenate_examples
from nahas_core.models.views import predict_by_view


@dataclass
class NormalizedForecaster:
    task: Task
    normalizer: Normalizer
    trainer: Trainer
    is_restored: bool = False
    scale_floor: float = 0.0

    def fit(self, train: Samples, validation: Samples, progress: Progress) -> Curve:
        return fit_pooled([(self, train, validation)], progress)

    def fit_normalizer(self, train: Samples) -> None:
        # Restored weights are valid only with the normalizer state that they were fitted with.
        if not self.is_restored:
            self.normalizer.fit(train)
        self.scale_floor = compute_scale_floor(train)

    def calibrate(self, series: "Sequence[tuple[Self, Samples | None]]") -> None:
        """Adjust the fitted forecasters in `series`, which share a trainer, on their samples."""

    def create_examples(self, samples: Samples) -> Examples:
        examples_class = SequenceSamples if self.task.position_count > 1 else NormalizedSamples
        return examples_class(samples, self.normalizer, self.scale_floor)

    def update(self, observed: Samples) -> None:
        if isinstance(self.normalizer, LearnsOnline):
            self.normalizer.update(observed)
        assert isinstance(self.trainer, LearnsOnline)
        self.trainer.update(self._create_online_batch(observed))

    def _create_online_batch(self, observed: Samples) -> Batch:
        return NormalizedSamples(observed, self.normalizer, self.scale_floor).batch(slice(None))

    def forecast(self, samples: Samples) -> Prediction:
        points, constant_output = np.empty((2, len(samples), self.task.horizon))
        for chunk in samples.chunks():
            windows = samples.windows(chunk)
            views = compute_views(self.normalizer, windows, self.task)
            points[chunk] = invert_outputs(
                views, windows.last, predict_by_view(self._predict, views.inputs)
            )
            constant_output[chunk] = invert_outputs(views, windows.last, 0.0)
        return Prediction(points, constant_output)

    def _predict(self, inputs: Floats) -> Floats:
        shape = len(inputs), self.task.horizon
        return validate_array(self.trainer.predict(inputs), shape, "The model's output")

    def state(self) -> Bundle:
        return Bundle(info={"floor": self.scale_floor}).with_parts(
            normalizer=self.normalizer.state(), trainer=self.trainer.state()
        )

    def restore(self, state: Bundle) -> None:
        self.normalizer.restore(state.get_part("normalizer"))
        self.trainer.restore(state.get_part("trainer"))
        self.is_restored, self.scale_floor = True, state.info["floor"]

    def describe(self) -> Mapping[str, str]:
        return {**self.trainer.describe(), **self.normalizer.describe()}


@dataclass(kw_only=True)
class HeadForecaster(NormalizedForecaster):
    """A network with a distribution head. The normalizer scales only its input windows."""

    head: Head
    return_scale: float = 0.0
    median_factors: list[float] = field(default_factory=lambda: [1.0])
    """The fraction of the network's median that is used, for each step or for all."""

    def fit_normalizer(self, train: Samples) -> None:
        super().fit_normalizer(train)
        if not self.is_restored:
            self.return_scale = train.compute_median_return()

    def calibrate(self, series: "Sequence[tuple[Self, Samples | None]]") -> None:
        """Shrink the median: early stopping follows the scale, so the median can be overfitted."""
        if self.task.training.online:  # The median keeps learning after the fit.
            return
        parts = [
            forecaster._standardize_outcomes(samples) for forecaster, samples in series if samples
        ]
        factors = heads.estimate_median_factors(*map(np.concatenate, zip(*parts, strict=True)))
        for forecaster, _ in series:
            forecaster.median_factors = factors.tolist()

    def _standardize_outcomes(self, samples: Samples) -> tuple[Int64Array, Floats, Floats]:
        """Return the origins' times, and the network's medians and the outcomes in its units."""
        outputs, units = self._compute_outputs(samples)
        returns = compute_returns(samples.last[:, None], samples.outcomes(), self.task.changes)
        return samples.series.times[samples.origins], outputs[..., 0], returns / units

    def create_examples(self, samples: Samples) -> Examples:
        features = heads.compute_head_inputs(samples, self.return_scale)
        return heads.HeadSamples(samples, self.normalizer, self.scale_floor, *features)

    def _create_online_batch(self, observed: Samples) -> Batch:
        batch, horizon = self.create_examples(observed).batch(slice(None)), self.task.horizon
        return Batch(batch.inputs, batch.mix[..., -horizon:], batch.target[:, -horizon:])

    def _compute_outputs(self, samples: Samples) -> tuple[Floats, Floats]:
        """Return the network's [sample, step, parameter] and their [sample, step] units."""
        head_inputs, volatility = heads.compute_head_inputs(samples, self.return_scale)
        task = self.task
        outputs = np.empty((len(samples), task.horizon, HEAD_PARAMETER_COUNTS[self.head]))
        for chunk in samples.chunks():
            views = compute_views(self.normalizer, samples.windows(chunk), task)
            inputs = heads.append_head_inputs(views, head_inputs[chunk, None])
            mix = np.repeat(views.weights[..., None], task.horizon, axis=2)
            outputs[chunk] = heads.mix_views(mix, predict_by_view(self.trainer.predict, inputs))
        return outputs, heads.compute_return_units(volatility, task.horizon)

    def forecast(self, samples: Samples) -> Prediction:
        task, last = self.task, samples.last[:, None]
        outputs, units = self._compute_outputs(samples)
        outputs[..., 0] *= self.median_factors
        return Prediction(
            apply_returns(last, units * outputs[..., 0], task.changes),
            np.repeat(last, task.horizon, axis=1),
            heads.build_head_distribution(self.head, outputs, units),
        )

    def state(self) -> Bundle:
        state = super().state()
        info = {"return_scale": self.return_scale, "median_factors": self.median_factors}
        return replace(state, info={**state.info, **info})

    def restore(self, state: Bundle) -> None:
        super().restore(state)
        self.return_scale = state.info["return_scale"]
        self.median_factors = state.info["median_factors"]

    def describe(self) -> Mapping[str, str]:
        return {**super().describe(), "Median used at step 1": f"{self.median_factors[0]:.0%}"}


def fit_pooled(
    series: Sequence[tuple[NormalizedForecaster, Samples, Samples | None]], progress: Progress
) -> Curve:
    """Fit one trainer to several series' (forecaster, train, validation), each normalized alone."""
    trainer, train_parts, validation_parts = series[0][0].trainer, [], []
    for forecaster, train, validation in series:
        forecaster.trainer = trainer
        forecaster.fit_normalizer(train)
        train_parts.append(forecaster.create_examples(train))
        if validation:
            validation_parts.append(forecaster.create_examples(validation))
    curve = trainer.fit(
        concatenate_examples(train_parts), concatenate_examples(validation_parts), progress
    )
    series[0][0].calibrate([(forecaster, validation) for forecaster, _, validation in series])
    return curve


def build_forecaster(resolved: ResolvedConfig, task: Task, threads: int = 1) -> Forecaster:
    model, options = resolved.model, resolved.model.options
    if not resolved.uses_normalizer:
        forecaster: Forecaster = model.component.load()(options, task)
        _check_online_support(forecaster, model.component.name, task)
        return forecaster
    if model.registration.is_network:
        assert resolved.framework is not None
        input_count = 0 if model.head == "point" else heads.count_head_inputs(task)
        spec = NetworkSpec(
            model.component, cast(NetworkOptions, options), task, threads, input_count
        )
        trainer = NetworkTrainer(resolved.framework.load()(), spec)
    else:
        trainer = model.component.load()(options, task)
    _check_online_support(trainer, model.component.name, task)
    normalizer = resolved.normalizer.component.load()(resolved.normalizer.options, task)
    if model.head != "point":
        return HeadForecaster(task, normalizer, trainer, head=model.head)
    return NormalizedForecaster(task, normalizer, trainer)


def _check_online_support(model: object, name: str, task: Task) -> None:
    if task.training.online and not isinstance(model, LearnsOnline):
        raise NahasError(f"{name} cannot learn online. Use a network, or set train.online=false.")


def validate_forecast(forecaster: Forecaster, samples: Samples) -> Prediction:
    """Return the forecast of `samples`, or raise if it has a wrong shape or is not finite."""
    prediction = forecaster.forecast(samples)
    shape, constant_output = (len(samples), samples.task.horizon), prediction.constant_output
    return Prediction(
        validate_array(prediction.points, shape, "The forecasts"),
        None
        if constant_output is None
        else validate_array(constant_output, shape, "The constant output"),
        prediction.distribution,
    )

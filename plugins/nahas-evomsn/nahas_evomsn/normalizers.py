"""The two normalizers, which differ only in how they estimate future slice statistics."""

from collections.abc import Mapping

import numpy as np

from nahas_core.plugin import (
    Bundle,
    Floats,
    Int64Array,
    NahasError,
    Samples,
    Task,
    Views,
    Windows,
    get_return_unit,
)
from nahas_evomsn.options import EvoMSNOptions, ScaleOptions
from nahas_evomsn.periods import compute_view_weights, select_dominant_bins
from nahas_evomsn.predictor import StatisticsPredictor
from nahas_evomsn.slices import compute_statistics, split_into_slices, standardize

_MLP_EPOCHS, _MLP_BATCH_SIZE = 3, 64


class EvoMSNLike:
    """Uses the last input slice's statistics for every future slice."""

    def __init__(self, options: ScaleOptions, task: Task) -> None:
        self._options, self._task = options, task
        self._bins = np.empty(0, np.int64)
        self._mean_weights = np.empty(0)
        self._relative_std_floor = 0.0

    @property
    def _periods(self) -> list[int]:
        return list((self._task.window // self._bins).tolist())

    def _is_window_stats_period(self, period: int) -> bool:
        return period > self._task.horizon and self._options.short_horizon == "window_stats"

    def fit(self, train: Samples) -> None:
        options, horizon = self._options, self._task.horizon
        self._bins = select_dominant_bins(train, options.scales, options.period_scaling == "zscore")
        if options.short_horizon == "error" and max(self._periods) > horizon:
            raise NahasError(
                f"The horizon of {horizon} is shorter than the period {max(self._periods)}, so a "
                "future slice would be mostly padding. Raise window.horizon, or set "
                'normalizer.short_horizon = "window_stats".'
            )
        weight_sums = [
            compute_view_weights(train.get_target_windows(sample_index), self._bins).sum(axis=0)
            for sample_index in train.chunks()
        ]
        self._mean_weights = np.sum(weight_sums, axis=0) / len(train)
        self._relative_std_floor = 0.1 * train.compute_median_return()

    def _apply_std_floor(self, std: Floats, target: Floats) -> Floats:
        """Clip `std` [batch, ...] from below at a tenth of the median absolute one-bar return."""
        std_floor = self._relative_std_floor * get_return_unit(target[:, -1], self._task.changes)
        return np.asarray(np.maximum(std.T, std_floor).T)

    def transform(self, windows: Windows) -> Views:
        batch_size, window_length, channel_count = windows.inputs.shape
        horizon, channel_major = self._task.horizon, windows.inputs.transpose(0, 2, 1)
        inputs = np.empty((batch_size, len(self._bins), channel_count, window_length))
        center, scale = np.empty((2, batch_size, len(self._bins), horizon))
        for view_index, period in enumerate(self._periods):
            z_scores = standardize(split_into_slices(channel_major, period))
            padded_inputs = z_scores.reshape(batch_size, channel_count, -1)
            inputs[:, view_index] = padded_inputs[..., :window_length]
            means, stds = self._compute_center_and_scale(windows.target, period)
            slice_indices = np.minimum(np.arange(horizon) // period, means.shape[1] - 1)
            center[:, view_index] = means[:, slice_indices]
            scale[:, view_index] = stds[:, slice_indices]
        weights = compute_view_weights(windows.target, self._bins)
        return Views(inputs.transpose(0, 1, 3, 2), center, scale, weights)

    def _compute_center_and_scale(self, target: Floats, period: int) -> tuple[Floats, Floats]:
        """Return the center and scale of the future slices, as [batch, slice] or [batch, 1]."""
        if self._is_window_stats_period(period):
            mean, std = compute_statistics(target[:, None, -period:])
            center = target[:, -1:] if self._options.short_center == "last" else mean
            return center, self._apply_std_floor(std, target)
        means, stds = self._predict_statistics(target, period)
        if period > self._task.horizon:
            # The legacy ablation reproduces the zero scale, so the floor does not apply to it.
            return means, np.maximum(stds, 0)
        return means, self._apply_std_floor(stds, target)

    def _predict_statistics(self, target: Floats, period: int) -> tuple[Floats, Floats]:
        recent_target = target[:, -self._task.horizon :] if period > self._task.horizon else target
        return compute_statistics(split_into_slices(recent_target, period)[:, -1:])

    def state(self) -> Bundle:
        return Bundle(
            {"bins": self._bins, "weights": self._mean_weights}, {"floor": self._relative_std_floor}
        )

    def restore(self, state: Bundle) -> None:
        self._bins, self._mean_weights = state.arrays["bins"], state.arrays["weights"]
        self._relative_std_floor = state.info["floor"]

    def describe(self) -> Mapping[str, str]:
        period_weights = zip(self._periods, self._mean_weights, strict=True)
        details = {
            "Periods, and mean weights": ", ".join(
                f"{period} ({weight:.0%})" for period, weight in period_weights
            )
        }
        if self._bins.max() == len(self._bins):
            details["What the periods reflect"] = (
                "Trend, not cycles: they are just the lowest frequencies of the window."
            )
        if long_periods := [str(period) for period in self._periods if period > self._task.horizon]:
            details["Periods past the horizon"] = (
                f"{', '.join(long_periods)}: {self._options.short_horizon}"
            )
        if (
            len(long_periods) == len(self._periods)
            and self._options.short_horizon == "window_stats"
        ):
            details["Future statistics"] = "None is predicted, so evomsn equals evomsn_like here."
        return details


class EvoMSN(EvoMSNLike):
    """Predicts each future slice's statistics, with one predictor for each period."""

    _options: EvoMSNOptions
    _predictors: dict[int, StatisticsPredictor]

    def _create_predictors(self) -> None:
        periods = (period for period in self._periods if not self._is_window_stats_period(period))
        self._predictors = {
            period: StatisticsPredictor(self._options.learning_rate) for period in periods
        }

    def fit(self, train: Samples) -> None:
        super().fit(train)
        self._create_predictors()
        rng = np.random.default_rng([self._task.training.seed, 2])
        for period, predictor in self._predictors.items():
            batches = (
                self._build_training_batch(train, sample_index, period)
                for sample_index in train.chunks()
            )
            predictor.fit_ridge(batches, self._options.penalty)
            if self._options.predictor == "mlp":
                self._train_mlp(train, period, rng)

    def _train_mlp(self, train: Samples, period: int, rng: np.random.Generator) -> None:
        predictor = self._predictors[period]
        predictor.add_hidden_layer(rng)
        shuffled_indices = np.concatenate([rng.permutation(len(train)) for _ in range(_MLP_EPOCHS)])
        batch_count = max(1, len(shuffled_indices) // _MLP_BATCH_SIZE)
        for sample_index in np.array_split(shuffled_indices, batch_count):
            predictor.apply_adam_step(*self._build_training_batch(train, sample_index, period))

    def update(self, observed: Samples) -> None:
        for period, predictor in self._predictors.items():
            predictor.apply_adam_step(*self._build_training_batch(observed, slice(None), period))

    def _compute_window_scaling(self, target: Floats) -> tuple[Floats, Floats]:
        """Return the last value and the standard deviation of each window, both [batch, 1]."""
        # The level is the last value, so the penalty shrinks towards the naive forecast.
        return target[:, -1:], self._apply_std_floor(compute_statistics(target[:, None])[1], target)

    def _build_features(self, target: Floats, period: int) -> Floats:
        level, window_std = self._compute_window_scaling(target)
        window = (target - level) / window_std
        return np.hstack(
            [*compute_statistics(split_into_slices(window, period)), window, np.ones_like(level)]
        )

    def _build_training_batch(
        self, samples: Samples, sample_index: slice | Int64Array, period: int
    ) -> tuple[Floats, Floats]:
        target = samples.get_target_windows(sample_index)
        level, window_std = self._compute_window_scaling(target)
        future_statistics = compute_statistics(
            split_into_slices((samples.outcomes(sample_index) - level) / window_std, period)
        )
        return self._build_features(target, period), np.hstack(future_statistics)

    def _predict_statistics(self, target: Floats, period: int) -> tuple[Floats, Floats]:
        level, window_std = self._compute_window_scaling(target)
        means, stds = np.hsplit(self._predictors[period](self._build_features(target, period)), 2)
        return level + window_std * means, window_std * stds

    def state(self) -> Bundle:
        sub_bundles = {
            str(period): predictor.to_bundle() for period, predictor in self._predictors.items()
        }
        return super().state().with_parts(**sub_bundles)

    def restore(self, state: Bundle) -> None:
        super().restore(state)
        self._create_predictors()
        for period, predictor in self._predictors.items():
            predictor.load_bundle(state.get_part(str(period)))

"""The GAMLSS error model, and the forecaster that applies it to the naive forecast."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from nahas_core.plugin import (
    Bundle,
    Curve,
    Floats,
    Int64Array,
    Prediction,
    Progress,
    Samples,
    Task,
    VolatilityFeatures,
    apply_returns,
    compute_returns,
    compute_volatility_features,
    select_fitted_steps,
)
from nahas_gamlss.forecasting import ErrorOptions, ForecasterOptions
from nahas_gamlss.forecasting.regression import (
    GaussianPosterior,
    LocationScaleDistribution,
    StepRegression,
)

# Samples older than this many half-lives are excluded, which bounds the cost of a fit.
_MAX_HALF_LIVES = 8
# Stored arrays, indexed by fitted step: the posterior, and the means that center the features.
_ARRAY_NAMES = "mean", "precision", "average"
# The stored key of the median nonzero absolute return.
_RETURN_SCALE_KEY = "typical"


class GamlssErrorModel:
    """One regression at each of steps 1, 2, 3, 4, 6, 8, 11, 16, ... and the horizon.

    The linear predictors of the other steps are interpolated.
    """

    def __init__(self, options: ErrorOptions, task: Task, shift_fraction: float = 0.0) -> None:
        self._options, self._task = options, task
        self._regression = StepRegression(options.family, shift_fraction)
        self._steps = select_fitted_steps(task.horizon)
        self._state = Bundle()

    def fit(self, held_out: Samples, centers: Floats) -> None:
        parent_state, options = self._state, self._options
        target, changes = held_out.series.target, self._task.changes
        is_recent = held_out.origins[-1] - held_out.origins < _MAX_HALF_LIVES * options.half_life
        origins, centers = held_out.origins[is_recent], centers[:, self._steps - 1][is_recent]
        absolute_returns = np.abs(compute_returns(target[:-1], target[1:], changes))
        return_scale = parent_state.info.get(_RETURN_SCALE_KEY) or float(
            np.median(absolute_returns[absolute_returns > 0])
        )
        features = compute_volatility_features(
            replace(held_out, origins=origins), self._steps, return_scale
        )
        returns = compute_returns(
            target[origins, None], target[origins[:, None] + self._steps], changes
        )
        error_scales = _compute_error_scales(features, centers, self._steps)
        errors = (_add_jitter(returns, return_scale) - centers) / error_scales
        weights = 0.5 ** ((origins[-1] - origins) / options.half_life)

        feature_names = [*features.by_origin, *features.by_step, "forecast magnitude"]
        initial_prior = posterior = self._regression.build_initial_prior(
            len(feature_names), options.penalty
        )
        decay = 0.5 ** (len(origins) / options.half_life)
        posteriors, feature_means = [], []
        for index, design in enumerate(self._build_designs(features, error_scales)):
            step = int(self._steps[index])
            if parent_state.arrays:
                mean, precision, feature_mean = (
                    parent_state.arrays[key][index] for key in _ARRAY_NAMES
                )
                prior = GaussianPosterior(
                    mean, decay * precision + (1 - decay) * initial_prior.precision
                )
            else:
                # Long steps have few independent outcomes, so the prior mean is the previous step's
                # posterior mean. The location slope is reset to zero.
                prior = GaussianPosterior(
                    np.append(0, posterior.mean[1:]), initial_prior.precision * np.sqrt(step)
                )
                feature_mean = np.average(design, axis=0, weights=weights)
            # Outcomes overlap, so each has weight 1 / step and the rows can be subsampled.
            stride = min(step // 8, len(origins) // 200) | 1
            rows = slice(None, None, -stride)
            data = errors[rows, index], features.momentum[rows], design[rows] - feature_mean
            posterior = self._regression.compute_posterior(
                prior, *data, weights[rows] * stride / step
            )
            posteriors.append(posterior)
            feature_means.append(feature_mean)
        arrays = map(np.stack, [*zip(*posteriors, strict=True), feature_means])
        info = {_RETURN_SCALE_KEY: return_scale, "features": feature_names}
        self._state = Bundle(dict(zip(_ARRAY_NAMES, arrays, strict=True)), info)

    def around(self, samples: Samples, centers: Floats) -> LocationScaleDistribution:
        means, _, feature_means = (self._state.arrays[key] for key in _ARRAY_NAMES)
        features = compute_volatility_features(
            samples, self._steps, self._state.info[_RETURN_SCALE_KEY]
        )
        designs = self._build_designs(
            features, _compute_error_scales(features, centers[:, self._steps - 1], self._steps)
        )
        shape_index = 2 + feature_means.shape[1]
        scale_predictors = [
            mean[1] + ((design - feature_mean) * mean[2:shape_index]).sum(axis=1)
            for design, mean, feature_mean in zip(designs, means, feature_means, strict=True)
        ]
        row_predictors = [
            features.momentum[:, None] * self._compute_shifts(),
            np.column_stack(scale_predictors),
        ]
        predictors = [
            self._interpolate_steps(eta) for eta in (*row_predictors, *means[:, shape_index:].T)
        ]
        error_scales = _compute_error_scales(
            features, centers, np.arange(1, self._task.horizon + 1)
        )
        return LocationScaleDistribution(
            self._regression.family,
            centers,
            error_scales,
            self._regression.apply_inverse_links(predictors),
        )

    def _build_designs(
        self, features: VolatilityFeatures, error_scales: Floats
    ) -> Iterator[Floats]:
        """Yield the design matrix [sample, feature] of each fitted step."""
        for index, step in enumerate(self._steps):
            forecast_magnitude = np.log(
                error_scales[:, index] / (features.volatility * np.sqrt(step))
            )
            step_columns = (values[:, index] for values in features.by_step.values())
            yield np.column_stack([*features.by_origin.values(), *step_columns, forecast_magnitude])

    def _compute_shifts(self) -> Floats:
        """Return the shrunk location slope of each fitted step."""
        return self._regression.compute_shift(
            GaussianPosterior(*(self._state.arrays[key] for key in _ARRAY_NAMES[:2]))
        )

    def _interpolate_steps(self, values: Floats) -> Floats:
        """Interpolate [..., fitted step] to [..., step], linearly in the logarithm of the step."""
        log_steps, last_index = np.log(np.arange(1, self._task.horizon + 1)), len(self._steps) - 1
        integer_part, fraction = np.divmod(
            np.interp(log_steps, np.log(self._steps), np.arange(last_index + 1)), 1
        )
        lower_index = integer_part.astype(np.int64)
        upper_index = np.minimum(lower_index + 1, last_index)
        return np.asarray(
            (1 - fraction) * values[..., lower_index] + fraction * values[..., upper_index]
        )

    def state(self) -> Bundle:
        return self._state

    def restore(self, state: Bundle) -> None:
        self._state = state

    def describe(self) -> Mapping[str, str]:
        regression, feature_names = self._regression, self._state.info["features"]
        mean = self._state.arrays["mean"][0]
        slopes, shape_predictors = np.split(mean[2:], [len(feature_names)])
        values = regression.apply_inverse_links([*mean[:2], *shape_predictors])
        shape_labels = [
            f"{name} = {value:.3g}"
            for name, value in zip(regression.parameter_names, values, strict=True)
        ][2:]
        slope_labels = [
            f"{feature_names[index]} {slopes[index]:+.2f}"
            for index in np.argsort(-np.abs(slopes))[:5]
        ]
        description = {
            "Family at step 1": ", ".join([regression.family.name, *shape_labels]),
            "Largest slopes of log scale": "; ".join(slope_labels),
        }
        if shift := self._compute_shifts()[0]:
            direction = "momentum" if shift > 0 else "mean reversion"
            description["Median shift"] = f"{direction}, up to {abs(shift):.2g} standard deviations"
        return description


def _compute_error_scales(
    features: VolatilityFeatures, centers: Floats, steps: Int64Array
) -> Floats:
    """Return [sample, step]: the scale of the forecast errors if prices follow a random walk."""
    return np.asarray(np.hypot(features.volatility[:, None] * np.sqrt(steps), centers))


def _add_jitter(returns: Floats, return_scale: float) -> Floats:
    """Add deterministic uniform jitter to `returns`, since ties would bias the scale to zero.

    The jitter's width is `return_scale` for zero returns, and 0.1% of it for the others.
    """
    jitter = np.arange(len(returns))[:, None] * (np.sqrt(5) - 1) / 2 % 1 - 0.5
    return np.asarray(returns + return_scale * jitter * np.where(returns == 0, 1, 1e-3))


class GamlssForecaster:
    """Forecasts the median of a `GamlssErrorModel` that is centered on zero returns."""

    def __init__(self, options: ForecasterOptions, task: Task) -> None:
        self._error_model, self._task = GamlssErrorModel(options, task, options.location), task

    def fit(self, train: Samples, validation: Samples, progress: Progress) -> Curve:
        self._error_model.fit(train, self._get_zero_returns(train))
        return Curve()

    def forecast(self, samples: Samples) -> Prediction:
        distribution = self._error_model.around(samples, self._get_zero_returns(samples))
        median = distribution.quantiles(np.array([0.5]))[..., 0]
        points = apply_returns(samples.last[:, None], median, self._task.changes)
        return Prediction(points, distribution=distribution)

    def _get_zero_returns(self, samples: Samples) -> Floats:
        return np.broadcast_to(0.0, (len(samples), self._task.horizon))

    def state(self) -> Bundle:
        return self._error_model.state()

    def restore(self, state: Bundle) -> None:
        self._error_model.restore(state)

    def describe(self) -> Mapping[str, str]:
        return self._error_model.describe()

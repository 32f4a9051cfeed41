"""The inputs, targets and forecast distributions of a network with a distribution head."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from nahas_core.contracts.arrays import Float32Array, Floats, Int64Array
from nahas_core.contracts.distributions import Distribution, compute_returns, select_fitted_steps
from nahas_core.contracts.heads import (
    QUANTILE_SCORES,
    Head,
    compute_head_quantiles,
    compute_student_t_parameters,
)
from nahas_core.contracts.models import Batch, Views
from nahas_core.contracts.samples import SampleIndex, Samples, Series, Task
from nahas_core.models.normalizers.affine import NormalizedSamples, compute_views
from nahas_core.models.quantile_distribution import QuantileDistribution
from nahas_core.models.volatility import compute_volatility_features

_MIN_MEDIAN_Z_SCORE = 2


def get_numpy_ops() -> SimpleNamespace:
    """Return the `ops` of `contracts.heads` for NumPy arrays."""
    from scipy.special import erf, expit, gammaln

    functions = {name: getattr(np, name) for name in ("cumsum", "exp", "log", "log1p", "tanh")}
    return SimpleNamespace(**functions, erf=erf, sigmoid=expit, lgamma=gammaln)


def mix_views(mix: Floats, outputs: Floats) -> Floats:
    """Map mix[batch, view, step] and outputs[batch, view, output] to [batch, step, parameter]."""
    return np.asarray((mix[..., None] * outputs.reshape(*mix.shape, -1)).sum(axis=1))


def compute_head_inputs(samples: Samples, return_scale: float) -> tuple[Float32Array, Floats]:
    """Return the [sample, feature] inputs of a head, and the [sample] volatility of one bar."""
    steps = select_fitted_steps(samples.task.horizon)
    features = compute_volatility_features(samples, steps, return_scale)
    columns = [*features.by_origin.values(), *features.by_step.values()]
    return np.column_stack(columns).astype(np.float32), features.volatility


def count_head_inputs(task: Task) -> int:
    """Return the number of features that `compute_head_inputs` computes for `task`."""
    series = Series(np.arange(1), np.ones((len(task.channels), 1)), np.ones(1), np.ones(1, bool))
    return compute_head_inputs(Samples(task, series, np.arange(1)), 1.0)[0].size


def compute_return_units(volatility: Floats, horizon: int) -> Floats:
    """Return [..., step]: the unit in which a head models the return to each step."""
    return volatility[..., None] * np.sqrt(np.arange(1, horizon + 1))


def append_head_inputs(views: Views, head_inputs: Float32Array) -> Floats:
    """Return `views.inputs` with head_inputs[batch, position, feature] as further channels."""
    *shape, channel_count = views.inputs.shape
    inputs = np.zeros((*shape, channel_count + head_inputs.shape[2]))
    inputs[..., :channel_count] = views.inputs
    inputs[:, :, -head_inputs.shape[1] :, channel_count:] = head_inputs[:, None]
    return inputs


@dataclass(frozen=True)
class HeadSamples(NormalizedSamples):
    """`Examples` of standardized returns, masked as those of `SequenceSamples` are."""

    head_inputs: Float32Array
    volatility: Floats

    def batch(self, indices: SampleIndex) -> Batch:
        task, origins, prices = self.samples.task, self.samples.origins, self.samples.series.target
        views = compute_views(self.normalizer, self.samples.windows(indices), task)
        rows = origins[indices, None] + np.arange(1 - task.position_count, 1)
        sample_indices: Int64Array = np.searchsorted(origins, rows)
        outcomes = prices[rows[..., None] + np.arange(1, task.horizon + 1)]
        returns = compute_returns(prices[rows, None], outcomes, task.changes)
        target = returns / compute_return_units(self.volatility[sample_indices], task.horizon)
        mask = np.repeat(origins[sample_indices] == rows, task.horizon, axis=1)
        return Batch(
            append_head_inputs(views, self.head_inputs[sample_indices]),
            views.weights[..., None] * mask[:, None],
            np.where(mask, target.reshape(mask.shape), 0),
        )


def estimate_median_factors(times: Int64Array, medians: Floats, outcomes: Floats) -> Floats:
    """Return [step]: the fraction of the `medians` that out-of-sample `outcomes` support.

    It is the regression slope of outcomes[sample, step] on medians[sample, step], shrunk to zero
    at `_MIN_MEDIAN_Z_SCORE` standard errors. Symbols' samples at equal `times` count as one.
    """
    products = medians * outcomes
    terms = np.zeros_like(products)
    np.add.at(terms, np.unique(times, return_inverse=True)[1], products)
    covariances, tiny = terms.sum(axis=0).clip(0), np.finfo(float).tiny
    # At step h, the outcomes of h adjacent origins overlap.
    variances = np.arange(1, terms.shape[1] + 1) * (terms**2).sum(axis=0)
    shrunk = (covariances**2 - _MIN_MEDIAN_Z_SCORE**2 * variances).clip(0)
    return np.asarray(shrunk / (covariances * (medians**2).sum(axis=0) + tiny)).clip(0, 1)


def build_head_distribution(head: Head, outputs: Floats, units: Floats) -> Distribution:
    """Return the distribution of outputs[sample, step, parameter], scaled by `units`."""
    from nahas_core.contracts.student_t import StudentTDistribution  # It imports SciPy.

    if head == "quantile":
        quantiles = units[..., None] * compute_head_quantiles(outputs, get_numpy_ops())
        return QuantileDistribution(quantiles, np.array(QUANTILE_SCORES))
    location, scale, nu = compute_student_t_parameters(outputs, get_numpy_ops())
    return StudentTDistribution(units * location, units * scale * np.sqrt(nu / (nu - 2)), nu)

"""The losses, distributions and samples of the distribution heads."""

import numpy as np
import pytest
from scipy import stats

from nahas_core.contracts.heads import HEAD_PARAMETER_COUNTS, QUANTILE_SCORES, compute_head_losses
from nahas_core.contracts.samples import Channel, Samples, Series, Task
from nahas_core.contracts.training import TrainingSettings
from nahas_core.models.networks import heads
from nahas_core.models.normalizers.local import LocalNormalizer, LocalOptions

LEVELS = stats.norm.cdf(QUANTILE_SCORES)


def draw_head(head, output_scale=1.0):
    """Return the outputs, targets and distribution of 50 samples of 2 steps."""
    rng = np.random.default_rng(0)
    outputs = output_scale * rng.normal(size=(50, 2, HEAD_PARAMETER_COUNTS[head]))
    distribution = heads.build_head_distribution(head, outputs, np.ones((50, 2)))
    return outputs, rng.standard_t(3, (50, 2)), distribution


def test_student_t_loss_is_the_negative_log_density_of_the_forecast():
    outputs, target, distribution = draw_head("student_t")
    nu = distribution.degrees_of_freedom
    expected = stats.t(nu, outputs[..., 0], distribution.standard_deviation / stats.t(nu).std())
    losses = compute_head_losses("student_t", outputs, target, heads.get_numpy_ops())
    assert losses == pytest.approx(-expected.logpdf(target))
    assert distribution.quantiles(np.array([0.01]))[..., 0] == pytest.approx(expected.ppf(0.01))


def test_quantile_loss_is_the_pinball_loss_of_the_forecast():
    outputs, target, distribution = draw_head("quantile")
    errors = target[..., None] - distribution.quantiles(LEVELS)
    expected = np.maximum(LEVELS * errors, (LEVELS - 1) * errors).sum(axis=-1)
    losses = compute_head_losses("quantile", outputs, target, heads.get_numpy_ops())
    assert losses == pytest.approx(expected)


@pytest.mark.parametrize("head", ["student_t", "quantile"])
def test_quantiles_increase_around_the_first_output_for_extreme_outputs(head):
    outputs, _, distribution = draw_head(head, output_scale=1000)
    quantiles = distribution.quantiles(LEVELS)
    assert np.diff(quantiles).min() > 0
    assert quantiles[..., len(LEVELS) // 2] == pytest.approx(outputs[..., 0])


def test_zero_outputs_have_unit_scale():
    assert draw_head("student_t", 0)[2].standard_deviation == pytest.approx(1, abs=0.01)
    assert draw_head("quantile", 0)[2].quantiles(LEVELS)[0, 0] == pytest.approx(QUANTILE_SCORES)


def test_each_position_has_the_inputs_and_target_of_its_own_origin():
    prices = np.exp(np.random.default_rng(0).normal(0, 0.01, 200).cumsum())
    training = TrainingSettings(supervision="sequence")
    task = Task(12, 2, (Channel("close", "price"),), "close", "relative", training)
    series = Series(3_600_000 * np.arange(200), prices[None], prices, np.ones(200, bool))
    samples = Samples(task, series, np.array([100, 102, 103]))
    head_inputs, volatility = heads.compute_head_inputs(samples, 0.01)
    normalizer = LocalNormalizer(LocalOptions(), task)
    batch = heads.HeadSamples(samples, normalizer, 0, head_inputs, volatility).batch(slice(2, 3))
    assert batch.mix.ravel().tolist() == [1, 1, 0, 0, 1, 1, 1, 1]
    assert np.array_equal(batch.inputs[0, 0, [-4, -2, -1], 1:], head_inputs)
    expected = np.log(prices[[101, 102]] / prices[100]) / volatility[0] / np.sqrt([1, 2])
    assert batch.target[0, :4] == pytest.approx([*expected, 0, 0])

"""Sequence supervision: causal scaling, masked targets, tiling and its resolution."""

from dataclasses import replace

import numpy as np
import pytest
from support import create_job, simulate_candles

from nahas_core import NahasError
from nahas_core.contracts.registry import Registry
from nahas_core.models.networks.sampling import draw_epoch_order, select_tiles
from nahas_core.models.normalizers.affine import NormalizedSamples
from nahas_core.models.normalizers.sequence import SequenceSamples
from nahas_core.pipeline.preparation import prepare_job
from nahas_core.plugin import Candles, Framework, Windows, hookimpl

WINDOW_SIZE, POSITION_COUNT, HORIZON = 24, 16, 3
NORMALIZERS = pytest.mark.parametrize("normalizer_name", ["local", "global"])


class MockFrameworkPlugin:
    @hookimpl
    def nahas_trainers(self):
        return [Framework("mock", object)]


def prepare_network_job(overrides, candles=None):
    settings = {"model.name": "lstm", "train.framework": "mock"}
    settings |= {"window.size": WINDOW_SIZE, "window.horizon": HORIZON}
    job = create_job(candles or simulate_candles(1000), settings | overrides)
    return prepare_job(job, Registry([MockFrameworkPlugin()]))


def create_examples(overrides, candles=None):
    resolved, dataset, splits = prepare_network_job(overrides, candles)
    samples = dataset.get_fit_samples(splits.train)
    normalizer = resolved.normalizer.component.load()(resolved.normalizer.options, dataset.task)
    normalizer.fit(samples)
    return SequenceSamples(samples, normalizer, 1e-9)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, "sequence"),
        ({"model.name": "transformer"}, "sequence"),
        ({"normalizer.name": "global"}, "sequence"),
        ({"train.supervision": "last"}, "last"),
        ({"model.bidirectional": True}, "last"),
        ({"model.name": "linear"}, "last"),
        ({"normalizer.x": "zscore"}, "last"),
        ({"model.name": "ridge", "train.supervision": "sequence"}, "last"),
    ],
)
def test_supervision_is_sequence_only_if_network_and_normalizer_are_causal(overrides, expected):
    resolved, _, _ = prepare_network_job(overrides)
    assert resolved.settings.train.supervision == expected


def test_sequence_supervision_of_a_bidirectional_network_raises():
    with pytest.raises(NahasError, match=r"network lstm.*auto or last"):
        prepare_network_job({"model.bidirectional": True, "train.supervision": "sequence"})


@NORMALIZERS
@pytest.mark.parametrize("bar_count", [9, 15, 23])
def test_later_bars_do_not_change_earlier_positions(normalizer_name, bar_count):
    examples = create_examples({"normalizer.name": normalizer_name, "data.indicators": "rsi(5)"})
    windows = examples.samples.windows(slice(5))
    factors = np.random.default_rng(bar_count).uniform(0.5, 2, WINDOW_SIZE)
    factors[:bar_count] = 1
    perturbed = Windows(windows.inputs * factors[:, None], windows.target * factors)
    expected, actual = (
        examples.normalizer.transform_causally(item, POSITION_COUNT)
        for item in (windows, perturbed)
    )
    np.testing.assert_array_equal(actual.inputs[:, :bar_count], expected.inputs[:, :bar_count])
    stop = bar_count - (WINDOW_SIZE - POSITION_COUNT)
    np.testing.assert_array_equal(actual.center[:, :stop], expected.center[:, :stop])
    np.testing.assert_array_equal(actual.scale[:, :stop], expected.scale[:, :stop])


def test_inputs_and_targets_are_returns_over_their_expanding_root_mean_square():
    batch = create_examples({}).batch(np.array([100]))
    close = simulate_candles(1000).columns["close"][100:]
    returns, position = close[1:] / close[:-1] - 1, 12
    scale = np.sqrt(np.mean(returns[:position] ** 2))
    assert batch.inputs[0, 0, position, 3] == pytest.approx(returns[position - 1] / scale)
    targets = batch.target.reshape(POSITION_COUNT, HORIZON)[position - WINDOW_SIZE]
    expected = (close[position + 1 : position + 4] / close[position] - 1) / scale
    assert targets == pytest.approx(expected / np.sqrt([1, 2, 3]))


@NORMALIZERS
def test_last_position_equals_the_sample_that_is_forecast(normalizer_name):
    examples = create_examples({"normalizer.name": normalizer_name})
    expected = NormalizedSamples(examples.samples, examples.normalizer, 1e-9).batch(slice(50))
    actual = examples.batch(slice(50))
    np.testing.assert_array_equal(actual.inputs, expected.inputs)
    np.testing.assert_allclose(actual.target[:, -HORIZON:], expected.target)


def test_no_target_crosses_an_outage_an_empty_cell_or_the_split_boundary():
    source = simulate_candles(1000)
    columns = {name: values.copy() for name, values in source.columns.items()}
    columns["close"][300] = np.nan
    times = source.times + 5 * 3_600_000 * (np.arange(1000) >= 200)
    examples = create_examples({}, Candles(times, columns))
    origins = examples.samples.origins
    rows = origins[:, None] + np.arange(1 - POSITION_COUNT, 1)
    has_target = examples.batch(slice(None)).mix[:, 0, ::HORIZON] > 0
    unusable_rows = {197, 198, 199, 297, 298, 299, 300}
    assert set(rows[has_target]) == set(range(WINDOW_SIZE - 1, origins[-1] + 1)) - unusable_rows


@pytest.mark.parametrize("sample_count", [20, 64, 1001])
def test_validation_tiles_contain_each_target_once(sample_count):
    examples = create_examples({}, simulate_candles(2000))
    samples = replace(examples.samples, origins=examples.samples.origins[:sample_count])
    batch = replace(examples, samples=samples).batch(select_tiles(sample_count, samples.task))
    assert batch.count_targets() == sample_count * HORIZON


@pytest.mark.parametrize("sample_count", [20, 700, 30_000])
def test_epoch_has_full_batches_that_cover_the_samples(sample_count):
    task = create_examples({}).samples.task
    order = draw_epoch_order(sample_count, task, np.random.default_rng(0))
    assert len(order) % 16 == 0
    covered = set((order[:, None] - np.arange(POSITION_COUNT)).ravel())
    assert len(set(range(sample_count)) - covered) <= POSITION_COUNT

import re

import numpy as np
import pytest
from hypothesis import assume, given, strategies as st
from support import (
    INLINE_RIDGE_SETTINGS,
    REGISTRY,
    create_job,
    run_pipeline,
    simulate_candles,
    simulate_frame,
)

import nahas_core as nahas
from nahas_core import NahasError
from nahas_core.pipeline.preparation import prepare_job
from nahas_core.plugin import Candles


def drop_rows(candles, rows):
    columns = {name: np.delete(values, rows) for name, values in candles.columns.items()}
    return Candles(np.delete(candles.times, rows), columns)


def replace_cells(candles, name, rows, value):
    values = candles.columns[name].copy()
    values[rows] = value
    return Candles(candles.times, {**candles.columns, name: values})


@given(st.integers(400, 3000), st.integers(2, 20), st.integers(1, 12))
def test_splits_share_no_bars(bar_count, window_size, horizon):
    sample_count = bar_count - window_size - horizon + 1
    assume(sample_count * 15 // 100 - (window_size + horizon - 1) >= 20)
    window = {"window.size": window_size, "window.horizon": horizon}
    _, _, splits = prepare_job(create_job(simulate_candles(bar_count), window), REGISTRY)
    assert splits.train[-1] + horizon == splits.validation[0] - window_size
    assert splits.validation[-1] + horizon == splits.test[0] - window_size
    assert len(splits.test) == sample_count - sample_count * 70 // 100 - sample_count * 15 // 100
    assert splits.test[-1] + horizon == bar_count - 1


@pytest.mark.parametrize(
    "settings", [{}, {"window.size": 96, "window.horizon": 7}, {"data.indicators": ["sma(30)"]}]
)
def test_too_few_rows_error_reports_exact_minimum(settings):
    with pytest.raises(NahasError, match="the data has 50,") as error:
        run_pipeline(simulate_candles(50), settings)
    min_rows = int(re.search(r"at least ([\d,]+)", str(error.value))[1].replace(",", ""))
    assert run_pipeline(simulate_candles(min_rows), settings).result.validation.n == 20
    with pytest.raises(NahasError, match="Too few rows"):
        run_pipeline(simulate_candles(min_rows - 1), settings)


def test_samples_across_outage_are_dropped():
    outcome = run_pipeline(drop_rows(simulate_candles(1000), [300, 950]), {"window.horizon": 3})
    setup, test = outcome.result.setup, outcome.test
    assert (setup.gaps, setup.gap_rule, setup.samples_across_gaps) == (2, "outages", 6)
    assert (test.times[:, -1] - test.origins == 3 * 3_600_000).all()


def test_regular_closures_count_as_consecutive():
    setup = run_pipeline(drop_rows(simulate_candles(1000), np.arange(5, 1000, 7))).result.setup
    assert (setup.gap_rule, setup.samples_across_gaps) == ("consecutive", 0)


def test_a_filled_target_is_never_scored():
    candles = replace_cells(
        replace_cells(simulate_candles(), "close", [200, 580], np.nan), "high", [0, 9], np.nan
    )
    outcome = run_pipeline(candles, {"window.horizon": 2})
    setup = outcome.result.setup
    assert candles.times[580] not in outcome.test.times
    assert (setup.samples_with_filled_target, setup.filled_cells, setup.warm_up_rows) == (6, 3, 1)
    assert candles.times[580] not in outcome.test.origins


@pytest.mark.parametrize(
    ("policy", "normalizer", "included"),
    [
        ("equalized", "global", True),
        ("equalized", "local", True),
        ("never", "global", False),
        ("never", "local", False),
        ("legacy", "global", False),
        ("legacy", "local", True),
    ],
)
@pytest.mark.parametrize("columns", [["high", "volume"], ["volume", "high"], ["volume"]])
def test_target_channel_policy(policy, normalizer, included, columns):
    data = {"include_target_channel": policy, "target": "high", "columns": columns}
    result = run_pipeline(simulate_candles(), {"data": data, "normalizer.name": normalizer}).result
    assert result.setup.target_in_inputs == ("high" in result.setup.channels) == included
    assert ("ablation" in result.verdict.sentence) == (policy == "legacy")


def test_short_embargo_is_recorded_as_ablation():
    assert run_pipeline(simulate_candles(), {"split.embargo": 0}).result.setup.ablations == [
        "split.embargo = 0, under 12"
    ]


@pytest.mark.parametrize(
    ("name", "rows", "value", "message"),
    [
        ("close", slice(None), 5.0, "close is constant"),
        ("close", 30, 0.0, "close is 0 at 2020-01-02T06:00:00Z"),
        ("low", 590, -1.0, "must be positive"),
        ("volume", 7, -1.0, "cannot be negative"),
    ],
)
def test_invalid_prices_are_rejected(name, rows, value, message):
    with pytest.raises(NahasError, match=message):
        run_pipeline(replace_cells(simulate_candles(), name, rows, value))


def test_empty_closes_do_not_make_a_random_walk_predictable():
    signals = []
    for seed in range(10):
        is_missing = np.random.default_rng(seed).random(30_000) < 0.1
        candles = replace_cells(simulate_candles(30_000, seed=seed), "close", is_missing, np.nan)
        signals.append(run_pipeline(candles).result.tests.signal.statistic)
    assert np.mean(signals) < 3 / np.sqrt(10)


def test_too_few_rows_error_names_the_warm_up_cause():
    with pytest.raises(NahasError, match=r"sma\(2000\) is still warming up"):
        run_pipeline(simulate_candles(1500), {"data.indicators": ["sma(2000)"]})
    with pytest.raises(NahasError, match="volume has no value in the first 1,400 rows"):
        run_pipeline(replace_cells(simulate_candles(1500), "volume", slice(1400), np.nan))


def test_split_dates_are_the_first_forecast_bars():
    dates = {"split.validation_start": "2020-01-15", "split.test_start": "2020-01-20T06:00"}
    setup = run_pipeline(simulate_candles(), dates).result.setup
    assert setup.validation.start == "2020-01-15T00:00:00Z"
    assert setup.test.start == "2020-01-20T06:00:00Z"
    assert setup.train.end == "2020-01-14T11:00:00Z"  # the embargo is 12 samples
    with pytest.raises(NahasError, match="leave 0 test samples"):
        run_pipeline(simulate_candles(), {"split.test_start": "2021-01-01"})


def test_test_start_applies_to_panels_and_studies_but_not_to_finetuning():
    settings = {**INLINE_RIDGE_SETTINGS, "split.test_start": "2020-01-20"}
    frames = {"AAA": simulate_frame(), "BBB": simulate_frame(seed=2)}
    assert nahas.train(frames, settings).setup.test.start == "2020-01-20T00:00:00Z"
    parent = nahas.train(frames["AAA"], settings)
    child = nahas.finetune(parent.run, simulate_frame(1200), {"study.engine": "inline"})
    assert child.setup.test.start > "2020-02"
    nahas.study(frames["AAA"], settings | {"split.folds": 2, "study.seeds": [0]})
    setups = [nahas.show(row.run).setup for row in nahas.runs()[:2]]
    assert min(setup.test.start for setup in setups) == "2020-01-20T00:00:00Z"
    assert max(setup.test.end for setup in setups) == "2020-01-25T23:00:00Z"

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from point_forecasts import build_forecasts
from statsmodels.regression.linear_model import OLS
from support import ROOT, run_pipeline, simulate_candles

from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.metrics import ScoreAccumulator
from nahas_core.evaluation.significance import (
    run_diebold_mariano_test,
    run_mean_test,
    run_pesaran_timmermann_test,
)
from nahas_core.evaluation.verdict import evaluate_forecasts
from nahas_study.multiple_testing import run_corrected_tests

REFERENCE_DIRECTORY = ROOT / "tests" / "reference"


@pytest.mark.parametrize(
    "case", json.loads((REFERENCE_DIRECTORY / "returns_tests.json").read_text())
)
def test_statistics_match_r(case):
    realized, predicted = pd.read_csv(REFERENCE_DIRECTORY / "returns.csv").to_numpy().T
    diebold_mariano = run_diebold_mariano_test(
        (realized - predicted) ** 2 - realized**2, case["horizon"]
    )
    clark_west = run_mean_test(2 * realized * predicted, case["horizon"])
    assert diebold_mariano.lags == clark_west.lags == case["lags"]
    statistics = (
        diebold_mariano.statistic,
        diebold_mariano.p_value,
        clark_west.statistic,
        clark_west.p_value,
    )
    assert statistics == pytest.approx(list(case.values())[2:], abs=1e-8, rel=0)


@given(st.integers(0, 999), st.integers(40, 400), st.integers(1, 30))
def test_clark_west_matches_statsmodels(seed, sample_count, horizon):
    realized, predicted = np.random.default_rng(seed).normal(size=(2, sample_count, horizon))
    clark_west = run_mean_test((2 * realized * predicted).mean(axis=1), horizon)
    model = OLS((2 * realized * predicted).mean(axis=1), np.ones(sample_count))
    fit = model.fit(cov_type="HAC", cov_kwds={"maxlags": clark_west.lags, "use_correction": False})
    assert clark_west.statistic == pytest.approx(fit.tvalues[0])


NOISE = np.random.default_rng(0).normal(size=(19_998, 1))


@pytest.mark.parametrize(
    ("options", "predict_returns", "label", "copies_naive"),
    [
        ({"process": "ar1"}, lambda last: 0.15 * last, "skill", False),
        ({"process": "ar1"}, lambda last: 0.6 * last, "information", False),
        ({}, lambda last: last, "worse", False),
        ({}, lambda last: 0.001 * NOISE, "worse", True),
        ({}, lambda last: 0.00001 * NOISE, "no_evidence", True),
    ],
)
def test_verdict_label_matches_simulated_process(options, predict_returns, label, copies_naive):
    evaluation = evaluate_forecasts(
        build_forecasts(simulate_candles(20_000, **options).columns["close"], predict_returns)
    )
    assert (evaluation.verdict.label, evaluation.verdict.copies_persistence) == (
        label,
        copies_naive,
    )
    assert evaluation.test.r2 > 0.99


def test_a_perfect_signal_of_negligible_size_has_no_statistics():
    close = simulate_candles(5000, process="ar1", phi=0.9).columns["close"]
    evaluation = evaluate_forecasts(build_forecasts(close, lambda last: 1e-5 * last))
    assert evaluation.verdict.label == "no_evidence"
    assert all(test.statistic is test.p_value is None for _, test in evaluation.tests)


@given(st.integers(0, 999), st.integers(1, 49))
def test_scores_do_not_depend_on_how_samples_are_blocked(seed, split_index):
    last, actual, forecast = np.random.default_rng(seed).uniform(90, 110, (3, 50, 2))
    last, accumulator = last[:, 0], ScoreAccumulator("relative")
    for block in (slice(split_index), slice(split_index, None)):
        accumulator.add(last[block], actual[block], forecast[block])
    errors, realized = forecast - actual, actual / last[:, None] - 1
    assert accumulator.get_scores().model_dump() == pytest.approx(
        {
            "n": 50,
            "mse": np.mean(errors**2),
            "rmse": np.mean(errors**2) ** 0.5,
            "mae": np.abs(errors).mean(),
            "mape": 100 * np.abs(errors / actual).mean(),
            "r2": 1 - np.mean(errors**2) / actual.var(),
            "return_mse": np.mean((errors / last[:, None]) ** 2),
            "return_r2": 1 - np.sum((errors / last[:, None]) ** 2) / np.sum(realized**2),
        }
    )


def test_baselines_follow_their_definitions():
    close = pd.Series(simulate_candles().columns["close"])
    outcome = run_pipeline(simulate_candles(), {"data.indicators": ["sma(30)"]})
    sample_count = outcome.result.test.n
    expected = {
        "persistence": close,
        "moving_average": close.rolling(3).mean(),
        "drift": close * (1 + close.pct_change().expanding().mean()),
    }
    for name, forecast in expected.items():
        error = (forecast.shift() - close)[-sample_count:]
        assert outcome.result.baselines[name].mse == pytest.approx((error**2).mean())


def test_pesaran_timmermann_follows_the_1992_formula():
    realized, noise = np.random.default_rng(0).normal(0.1, 1, (2, 500))
    predicted = 0.2 * realized + noise
    realized_up, predicted_up, hit_rate = (
        np.mean(realized > 0),
        np.mean(predicted > 0),
        np.mean(realized * predicted > 0),
    )
    null_hit_rate = realized_up * predicted_up + (1 - realized_up) * (1 - predicted_up)
    null_variance = (2 * realized_up - 1) ** 2 * predicted_up * (1 - predicted_up) + (
        2 * predicted_up - 1
    ) ** 2 * realized_up * (1 - realized_up)
    null_variance += 4 * realized_up * predicted_up * (1 - realized_up) * (1 - predicted_up) / 500
    expected = (hit_rate - null_hit_rate) / np.sqrt(
        (null_hit_rate * (1 - null_hit_rate) - null_variance) / 500
    )
    assert run_pesaran_timmermann_test(realized, predicted, 1).statistic == pytest.approx(expected)


def test_seeds_are_scored_by_mean_loss_not_as_ensemble():
    close = simulate_candles(5000, process="ar1").columns["close"]
    seeds = [
        build_forecasts(close, lambda last, sign=sign: 0.15 * last + sign * 0.004)
        for sign in (1, -1)
    ]
    evaluation = evaluate_forecasts(Forecasts.stack_seeds(seeds))
    assert evaluation.test.mse == pytest.approx(
        np.mean([evaluate_forecasts(forecasts).test.mse for forecasts in seeds])
    )
    assert evaluation.test.return_r2 < 0
    assert evaluation.verdict.label == "information"


def test_multiple_testing_identifies_only_superior_candidates():
    rng = np.random.default_rng(0)
    benchmark = rng.uniform(5, 6, 250)
    losses = benchmark + rng.normal(0, 0.1, (40, 250))
    losses[0] -= 0.06
    losses[1], losses[2], losses[3] = losses[0], benchmark, 50 * losses[3]
    beats_naive, in_confidence_set = run_corrected_tests(benchmark, losses)
    assert beats_naive == in_confidence_set == [True, True] + [False] * 38

"""Tests against `study.benchmark`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from statsmodels.api import OLS
from statsmodels.stats.multitest import multipletests
from support import INLINE_RIDGE_SETTINGS, invoke_cli, simulate_frame

import nahas_core as nahas
from nahas_study.multiple_testing import adjust_p_values
from nahas_study.pairwise import compare_losses, match_benchmark

BARS = simulate_frame(2000, process="ar1", phi=0.7)
BENCHMARK = "model.penalty=1e+06"
SETTINGS = {
    **INLINE_RIDGE_SETTINGS,
    "split.folds": 2,
    "split.test_size": 300,
    "study.seeds": [0],
    "study.grid": {"model.penalty": [0.01, 0.1, 1e6]},
    "study.benchmark": BENCHMARK,
}


def compute_squared_errors(run_ids):
    forecasts = pd.concat(map(nahas.export, run_ids))
    errors = ((forecasts.forecast - forecasts.actual) / forecasts["last"]) ** 2
    return errors.groupby(forecasts.origin).mean().to_numpy()


@settings(max_examples=8, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_adjusted_p_values_match_statsmodels(p_values):
    with np.errstate(all="ignore"):
        expected = multipletests(p_values, method="holm")[1]
    assert adjust_p_values(p_values) == pytest.approx(expected)


@pytest.mark.parametrize("is_panel", [False, True])
def test_statistic_matches_hac_regression_on_exported_forecasts(is_panel):
    panel = {"A": BARS, "B": simulate_frame(2000, process="ar1", phi=0.7, seed=1)}
    result = nahas.study(panel if is_panel else BARS, SETTINGS)
    losses = {row.name: compute_squared_errors(row.runs) for row in result.leaderboard}
    tests = result.pairwise()
    difference = losses[tests.name[0]] - losses[BENCHMARK]
    fit = OLS(difference, np.ones(600)).fit(cov_type="HAC", cov_kwds={"maxlags": 5})
    assert tests.statistic[0] == pytest.approx(fit.tvalues[0], rel=2e-3)
    assert tests.outcome.tolist() == ["better", "better"]
    assert tests.adjusted_p_value.min() == pytest.approx(2 * tests.p_value.min(), abs=0)


def test_crps_is_tested_and_shown_in_every_output():
    result = nahas.study(BARS, {**SETTINGS, "distribution.method": "conformal"})
    assert result.pairwise().loss.tolist() == ["squared_error", "crps"] * 2
    outputs = Path(result.report).read_text(), invoke_cli("show", result.study)
    assert [f"Against {BENCHMARK}" in output for output in outputs] == [True, True]


def test_benchmark_can_be_chosen_after_the_study():
    result = nahas.study(BARS, {**SETTINGS, "study.benchmark": None})
    tests = result.pairwise("model.penalty=0.01").set_index("name")
    assert tests.outcome[BENCHMARK] == "worse"
    assert nahas.study(BARS, SETTINGS).study == result.study


def test_label_matches_all_of_its_candidates():
    model_names = {"base, size=4": "ridge", "baseline, size=4": "gru", "base, size=8": "ridge"}
    assert match_benchmark("base", model_names) == ["base, size=4", "base, size=8"]


def test_model_name_matches_all_of_its_candidates():
    assert match_benchmark("lstm", {"a": "lstm", "b": "ridge", "c": "lstm"}) == ["a", "c"]


@pytest.mark.parametrize(("benchmark", "message"), [("lstm", "got 'lstm'"), ("ridge", "every")])
def test_invalid_benchmark_is_refused_before_training(benchmark, message):
    with pytest.raises(nahas.NahasError, match=message):
        nahas.study(BARS, {**SETTINGS, "study.benchmark": benchmark})
    assert nahas.runs() == []


def test_identical_losses_have_no_statistic():
    loss = np.random.default_rng(0).exponential(size=500)
    assert compare_losses(loss * (1 - 1e-9), loss, 1) == (None, None)


@pytest.mark.parametrize("horizon", [1, 24])
def test_equally_accurate_forecasts_are_rejected_near_the_nominal_rate(horizon):
    rng = np.random.default_rng(0)
    sums = rng.standard_t(4, (2000, 2000 + horizon)).cumsum(axis=1)
    returns = sums[:, horizon:] - sums[:, :-horizon]
    # Constant forecasts of opposite sign give the most autocorrelated loss difference.
    p_values = [compare_losses((row - 1) ** 2, (row + 1) ** 2, horizon)[1] for row in returns]
    assert 0.035 < np.mean(np.array(p_values) < 0.05) < 0.075


def test_models_without_labels_are_refused():
    with pytest.raises(nahas.NahasError, match=r"must map each label to a model.*got a list"):
        nahas.study(BARS, models=["ridge"])

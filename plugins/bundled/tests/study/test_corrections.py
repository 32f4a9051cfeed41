import numpy as np
import pytest
from hypothesis import given, strategies as st
from statsmodels.stats.multitest import multipletests
from support import INLINE_RIDGE_SETTINGS, simulate_frame

import nahas_core as nahas
from nahas_study.multiple_testing import compute_holm_divisors


@given(st.integers(0, 9999), st.integers(1, 12))
def test_holm_divisors_match_statsmodels(seed, test_count):
    p_values = np.random.default_rng(seed).exponential(0.01, test_count)
    is_rejected = p_values < 0.05 / np.array(compute_holm_divisors(p_values, 0.05))
    assert is_rejected.tolist() == multipletests(p_values, 0.05, "holm")[0].tolist()


def test_corrected_signal_test_finds_only_the_causal_signal():
    bars = simulate_frame(3000, process="ar1")
    predicted_returns = {
        "overscaled": 0.6 * bars.close.pct_change(),
        "noise": np.random.default_rng(0).normal(0, 1e-3, len(bars)),
        "leak": bars.close.pct_change().shift(-1),
    }
    columns = {name: (bars.close * (1 + r)).shift() for name, r in predicted_returns.items()}
    leaderboard = nahas.judge(bars[["time", "close"]].assign(**columns)).leaderboard
    assert [row.name for row in leaderboard if row.has_signal] == ["overscaled"]


def test_verdicts_of_several_comparisons_are_corrected():
    settings = {"split.folds": 1, "study.grid": {"window.horizon": [1, 2, 3]}}
    result = nahas.study(simulate_frame(1500), {**INLINE_RIDGE_SETTINGS, **settings})
    sentences = [comparison.evaluation.verdict.sentence for comparison in result.comparisons]
    assert ["divided by 3" in sentence for sentence in sentences] == [True] * 3


@pytest.mark.parametrize("order", [1, -1])
def test_compare_charges_the_selected_run_its_own_fee(order):
    bars = simulate_frame(3000, process="ar1", phi=0.3)
    selected = nahas.train(bars, {**INLINE_RIDGE_SETTINGS, "costs.fee_bp": 1})
    other = nahas.train(bars, {**INLINE_RIDGE_SETTINGS, "costs.fee_bp": 50, "model.penalty": 1e6})
    (comparison,) = nahas.compare([selected.run, other.run][::order]).comparisons
    assert comparison.evaluation.costs == selected.costs


def test_distribution_and_symbol_verdicts_of_several_comparisons_are_corrected():
    panel = {name: simulate_frame(1500, seed=seed) for seed, name in enumerate("AB")}
    settings = {**INLINE_RIDGE_SETTINGS, "split.folds": 1, "distribution.method": "conformal"}
    result = nahas.study(panel, {**settings, "study.grid": {"window.horizon": [1, 2, 3]}})
    evaluation = result.comparisons[0].evaluation
    assert "divided by 3" in evaluation.distribution.verdict.sentence
    assert "divided by 6" in evaluation.symbols["A"].verdict.sentence

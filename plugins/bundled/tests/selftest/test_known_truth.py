"""`selftest` and `flexibility`."""

import numpy as np
import pytest
from browser import open_page
from scipy.stats import binomtest
from support import INLINE_RIDGE_SETTINGS, run_cli_json, simulate_frame

import nahas_core as nahas
from nahas_core.evaluation import evidence
from nahas_selftest.error_rates import Rate


def test_false_positive_rate_is_bounded_and_power_increases_with_signal():
    result = nahas.selftest(replications=20, only="6000 bars, horizon 1,")
    null_cases = [case for case in result.cases if not case.correlation]
    assert result.ok
    assert len(null_cases) == 53
    assert not nahas.runs()
    assert np.mean([case.rates["skill_or_information"].rate for case in null_cases]) <= 0.03
    power = [case.rates["skill_or_information"].rate for case in result.cases if case.correlation]
    assert power == sorted(power)
    assert power[0] < 0.5
    assert power[-1] >= 0.9
    with open_page(result.report) as page:
        assert page.locator("tbody tr").count() == len(result.cases)


def test_selftest_fails_when_significance_threshold_is_zero(monkeypatch):
    monkeypatch.setattr(evidence, "SIGNAL_LEVEL", 0.5)
    result = nahas.selftest(
        {"study.engine": "inline"},
        replications=60,
        only="random walk, 6000 bars, horizon 1, momentum",
    )
    assert not result.ok
    assert "random walk" in result.sentence


def test_artifact_of_averaging_has_no_skill_at_a_long_horizon():
    only = "averaged prices, 6000 bars, horizon 24, reversal"
    (case,) = nahas.selftest({"study.engine": "inline"}, replications=40, only=only).cases
    assert case.rates["skill_or_information"].rate <= 0.05


@pytest.mark.parametrize("skill_count", [0, 3, 40])
def test_interval_matches_scipy_clopper_pearson(skill_count):
    rate = Rate.from_labels(["skill"], ["skill"] * skill_count + ["worse"] * (40 - skill_count))
    assert (rate.low, rate.high) == pytest.approx(binomtest(skill_count, 40).proportion_ci())


def test_spline_example_matches_reference_errors():
    result = run_cli_json("flexibility")
    errors = [
        round(example[key], 2)
        for example in result["examples"]
        for key in ("train_mse", "test_mse")
    ]
    assert errors == [5.83, 5.28, 1.66, 2.31, 1.05, 2.77]
    best, sweep = result["best"], result["sweep"]
    assert (round(best["value"], 2), round(best["test_mse"], 2), result["floor"]) == (
        0.3,
        2.41,
        2.25,
    )
    assert (np.diff([point["train_mse"] for point in sweep]) < 0).all()
    for terms in (point["decomposition"] for point in sweep):
        total = terms["bias2"] + terms["variance"] + terms["noise"]
        assert total == pytest.approx(terms["mse"], rel=0.01)
    with open_page(result["report"]) as page:
        assert page.locator(".chart:has(.trace)").count() == 2


def test_simulated_sweep_shows_bias_variance_tradeoff():
    data = {"source": "simulated", "process": "ar1", "phi": 0.3, "bars": 6000}
    result = nahas.flexibility(
        None, {**INLINE_RIDGE_SETTINGS, "data": data, "window.size": 48}, refits=4
    )
    regularized, *_, unregularized = decompositions = [
        point.decomposition for point in result.sweep
    ]
    assert regularized.bias2 > 10 * regularized.variance
    assert unregularized.variance > 10 * unregularized.bias2
    assert result.best not in (result.sweep[0], result.sweep[-1])
    assert result.floor == pytest.approx(0.005**2 * (1 - 0.3**2), rel=0.15)
    for terms in decompositions:
        assert terms.bias2 + terms.variance + terms.noise == pytest.approx(terms.mse, rel=0.05)


def test_real_data_sweep_is_independent_of_test_split():
    bars, perturbed_bars = simulate_frame(2000), simulate_frame(2000)
    perturbed_bars.loc[1720:, "close"] *= 1.5
    original, perturbed = (
        nahas.flexibility(frame, INLINE_RIDGE_SETTINGS, sweep={"window.size": [2, 8, 32]})
        for frame in (bars, perturbed_bars)
    )
    assert original.sweep == perturbed.sweep
    assert (original.held_out, original.floor) == ("validation", None)
    assert original.sweep[0].train_mse != original.sweep[2].train_mse


def test_sweep_rejects_key_without_effect():
    with pytest.raises(nahas.NahasError, match="makes no difference"):
        nahas.flexibility(
            simulate_frame(2000), INLINE_RIDGE_SETTINGS, sweep={"train.epochs": [1, 2]}
        )

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from point_forecasts import build_forecasts
from support import simulate_candles

from nahas_core.evaluation.bars import ScoredBars
from nahas_core.evaluation.significance import run_signal_test
from nahas_core.evaluation.terms import compute_verdict_terms
from nahas_core.evaluation.verdict import evaluate_forecasts

CLOSE = simulate_candles(300, process="garch", drift=0.002).columns["close"]


def predict_three_steps(last_returns):
    return last_returns * [0.5, -0.2, 0.1] + 0.001


def compute_terms(close):
    forecasts = build_forecasts(close, predict_three_steps, horizon=3)
    return compute_verdict_terms(forecasts, ScoredBars.from_forecasts(forecasts))


def compute_expected_weights(close):
    """Return 1/σ² by row of `close`, with pandas. The first scored return is that of row 2."""
    squares = pd.Series(close).pct_change()[2:] ** 2
    variances = squares.ewm(span=24).mean() ** 0.75 * squares.ewm(span=168).mean() ** 0.25
    floors = 0.05 * squares.expanding(min_periods=8).mean()
    return (1 / np.maximum(variances, floors)).shift().fillna(0)


def test_weights_match_pandas():
    bars = ScoredBars.from_forecasts(build_forecasts(CLOSE, lambda last: last))
    assert bars.weights == pytest.approx(compute_expected_weights(CLOSE).to_numpy())


@pytest.mark.parametrize("name", ["signal", "timing"])
def test_terms_match_their_definition(name):
    forecasts = build_forecasts(CLOSE, predict_three_steps, horizon=3)
    weights, predicted = compute_expected_weights(CLOSE), pd.DataFrame(forecasts.predicted)
    drifts = 0 * weights
    if name == "timing":
        predicted -= predicted.expanding().mean()
        weighted_returns = weights * pd.Series(CLOSE).pct_change()[2:]
        drifts = (weighted_returns.cumsum() / weights.cumsum()).shift().fillna(0)
    expected = defaultdict(float)
    for index, origin in enumerate(forecasts.origins):
        for step in range(1, 4):
            exposure = predicted.iloc[index, step - 1] / CLOSE[origin]
            for bar in range(origin + 1, origin + step + 1):
                innovation = CLOSE[bar] - (1 + drifts[bar]) * CLOSE[bar - 1]
                expected[bar] += weights[bar] * exposure * innovation
    assert getattr(compute_terms(CLOSE), name) == pytest.approx(list(expected.values()))


@given(st.integers(30, 280))
def test_terms_do_not_depend_on_later_bars(row):
    changed = np.concatenate([CLOSE[: row + 1], CLOSE[:row:-1]])
    original_terms, changed_terms = compute_terms(CLOSE), compute_terms(changed)
    is_earlier = original_terms.bar_times <= row
    assert np.array_equal(original_terms.timing[is_earlier], changed_terms.timing[is_earlier])


@given(st.floats(-8, 8))
def test_terms_do_not_depend_on_the_price_unit(exponent):
    assert compute_terms(CLOSE * 10**exponent).timing == pytest.approx(compute_terms(CLOSE).timing)


def test_signal_statistic_has_unit_variance_for_lag_one_correlated_terms():
    noise = np.random.default_rng(0).normal(size=(2000, 501))
    statistics = [run_signal_test(row[1:] + row[:-1]).statistic for row in noise]
    assert np.std(statistics) == pytest.approx(1, abs=0.05)


def test_detectable_correlation_of_gaussian_returns_matches_the_textbook_value():
    forecasts = build_forecasts(simulate_candles(10_000).columns["close"], lambda last: 0.1 * last)
    verdict = evaluate_forecasts(forecasts).verdict
    assert verdict.detectable_correlation == pytest.approx(2.8 / 100, rel=0.1)


@given(st.lists(st.sampled_from([1e-6, 1.0, 1.0, 1.5, 1e6]), min_size=25, max_size=80))
def test_degenerate_prices_get_a_verdict(prices):
    forecasts = build_forecasts(np.array(prices), lambda last: np.tanh(last) / 2, horizon=2)
    assert 0 <= evaluate_forecasts(forecasts).verdict.detectable_correlation <= 1

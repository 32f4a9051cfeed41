"""Causal rolling statistics, compared with pandas and explicit loops."""

import numpy as np
import pandas as pd
from hypothesis import given, settings, strategies as st

from nahas_core.models.rolling import (
    compute_ewma,
    compute_forward_means,
    compute_rolling_max,
    compute_trailing_means,
)

DETERMINISTIC_SETTINGS = settings(max_examples=60, derandomize=True, deadline=None)
SERIES_STRATEGY = st.lists(st.floats(-1, 1), min_size=1, max_size=200).map(np.array)


@DETERMINISTIC_SETTINGS
@given(SERIES_STRATEGY, st.integers(1, 50))
def test_ewma_matches_pandas_within_truncation_error(values, span):
    expected = pd.Series(values).ewm(span=span).mean()
    np.testing.assert_allclose(compute_ewma(values, span), expected, atol=0.005)


@DETERMINISTIC_SETTINGS
@given(SERIES_STRATEGY, st.integers(1, 50))
def test_rolling_max_matches_pandas(values, window_length):
    expected = pd.Series(values).rolling(window_length, min_periods=1).max()
    assert np.array_equal(compute_rolling_max(values, window_length), expected)


@DETERMINISTIC_SETTINGS
@given(SERIES_STRATEGY, st.integers(1, 7), st.integers(1, 60))
def test_trailing_means_use_only_completed_rows_within_lookback(values, period, lookback_bars):
    rows, steps = np.arange(0, len(values), period), np.array([1, 3, 10])
    trailing_means = compute_trailing_means(
        compute_forward_means(values.cumsum(), rows, steps), rows, rows, steps, lookback_bars
    )
    for origin, step_means in zip(rows, trailing_means, strict=True):
        for step, mean in zip(steps, step_means, strict=True):
            eligible_rows = [row for row in rows if origin - lookback_bars <= row <= origin - step]
            forward_means = [values[row + 1 : row + 1 + step].mean() for row in eligible_rows]
            assert abs(mean - np.mean([0, 0, *forward_means])) < 1e-12

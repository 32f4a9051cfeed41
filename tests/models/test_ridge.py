"""Ridge against a direct least-squares solution, and on simulated markets."""

import numpy as np
import pytest
from support import (
    fit_forecaster,
    run_pipeline,
    simulate_candles,
)

from nahas_core.models.normalizers.affine import NormalizedSamples


def test_ridge_matches_penalized_least_squares_with_unpenalized_intercept():
    forecaster, train, curve = fit_forecaster({"model.penalty": 0.1, "window.horizon": 2})
    batch = NormalizedSamples(train, forecaster.normalizer, 0).batch(slice(None))
    design = np.column_stack([np.ones(len(train)), batch.inputs.reshape(len(train), -1)])
    prior = np.sqrt(0.1 * len(train)) * np.eye(design.shape[1])[1:]
    targets = np.vstack([batch.target, np.zeros((len(prior), 2))])
    expected = design @ np.linalg.lstsq(np.vstack([design, prior]), targets)[0]
    np.testing.assert_allclose(forecaster.trainer.predict(batch.inputs[:, 0]), expected, atol=1e-9)
    assert curve.train[0] == pytest.approx(np.mean((expected - batch.target) ** 2))


def test_ridge_finds_a_planted_signal_and_none_in_a_random_walk():
    settings = {"window.size": 96, "data.columns": ["close"]}

    def compute_labels(process):
        markets = (simulate_candles(20_000, process=process, seed=seed) for seed in range(10))
        return [run_pipeline(candles, settings).result.verdict.label for candles in markets]

    assert compute_labels("ar1").count("skill") >= 8
    assert "skill" not in compute_labels("random_walk")

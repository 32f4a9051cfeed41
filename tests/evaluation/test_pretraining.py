"""Test bars that a pretrained model may have seen cannot earn `skill`."""

from dataclasses import replace

import numpy as np
import pytest
from support import run_pipeline, simulate_candles

from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.evaluation.verdict import evaluate_forecasts


@pytest.fixture(scope="module")
def test_forecasts():
    """Forecasts with a signal in the mean, and a distribution that beats every baseline."""
    candles = simulate_candles(8000, process="ar1", phi=0.25)
    test = run_pipeline(candles, {"distribution.method": "conformal", "split.train": 0.4}).test
    scores = test.distribution_scores["model"]
    return replace(
        test,
        distribution_scores={
            **test.distribution_scores,
            "model": scores._replace(crps=scores.crps / 2),
        },
    )


@pytest.mark.parametrize(
    ("seen_count", "label"), [(0, "skill"), (500, "skill"), (-5, "suspect"), (-1, "suspect")]
)
def test_label_needs_enough_later_bars(test_forecasts, seen_count, label):
    end_time = int(test_forecasts.times[seen_count, 0])
    evaluation = evaluate_forecasts(replace(test_forecasts, pretraining_end=end_time))
    assert evaluation.verdict.label == label
    assert evaluation.distribution.verdict.label == label
    assert ("pretraining_overlap" in evaluation.verdict.flags) == (label == "suspect")


def test_signal_in_seen_bars_alone_is_suspect(test_forecasts):
    replicates = test_forecasts.replicates.copy()
    replicates[:, 3000:] = test_forecasts.last[3000:, None]
    forecasts = replace(test_forecasts, replicates=replicates)
    assert evaluate_forecasts(forecasts).verdict.label == "skill"
    verdict = evaluate_forecasts(
        replace(forecasts, pretraining_end=int(forecasts.times[3000, 0]))
    ).verdict
    assert verdict.label == "suspect"
    assert "pretraining data" in verdict.sentence


def test_pretraining_end_survives_storage_and_pooling(test_forecasts):
    first_fold, second_fold = map(
        test_forecasts.select_samples, np.array_split(test_forecasts.origins, 2)
    )
    stored_fold = Forecasts.from_bundle(replace(second_fold, pretraining_end=123).to_bundle())
    assert Forecasts.concatenate_folds([first_fold, stored_fold]).pretraining_end == 123

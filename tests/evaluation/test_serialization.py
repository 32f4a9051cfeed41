"""The stored keys of `Forecasts` and `ProbabilisticScores`, which every release must read."""

import numpy as np
import pytest

from nahas_core.contracts.bundle import Bundle
from nahas_core.evaluation.forecasts import Forecasts

REQUIRED_KEYS = ["origins", "times", "last", "actual", "replicates"]
OPTIONAL_KEYS = [
    "next_open",
    "baselines/moving_average",
    "baselines/drift",
    "quantiles/0.1",
    "quantiles/0.9",
    "spreads/model/crps",
    "spreads/model/log_score",
    "spreads/model/pit",
    "spreads/model/shortfall",
    "spreads/model/qlike",
]
# Each array has a distinct value, so that two swapped keys are detected.
STORED_ARRAYS = {
    key: np.array([float(index)]) for index, key in enumerate(REQUIRED_KEYS + OPTIONAL_KEYS)
}
STORED_INFO = {
    "changes": "relative",
    "baselines": {"order": ["moving_average", "drift"]},
    "quantiles": {"order": ["0.1", "0.9"]},
    "spreads": {"model": {}},
}


@pytest.fixture
def forecasts():
    return Forecasts.from_bundle(Bundle(dict(sorted(STORED_ARRAYS.items())), STORED_INFO))


def test_stored_keys_are_read_into_their_fields(forecasts):
    scores = forecasts.distribution_scores["model"]
    arrays = {
        "origins": forecasts.origins,
        "times": forecasts.times,
        "last": forecasts.last,
        "actual": forecasts.actual,
        "replicates": forecasts.replicates,
        "next_open": forecasts.next_open,
        "baselines/moving_average": forecasts.baselines["moving_average"],
        "baselines/drift": forecasts.baselines["drift"],
        "quantiles/0.1": forecasts.quantiles["0.1"],
        "quantiles/0.9": forecasts.quantiles["0.9"],
        "spreads/model/crps": scores.crps,
        "spreads/model/log_score": scores.log_score,
        "spreads/model/pit": scores.pit,
        "spreads/model/shortfall": scores.shortfall,
        "spreads/model/qlike": scores.qlike,
    }
    assert arrays == STORED_ARRAYS


def test_arrays_are_written_under_stored_keys(forecasts):
    assert forecasts.to_bundle().arrays == STORED_ARRAYS


def test_metadata_is_written_under_stored_keys(forecasts):
    assert forecasts.to_bundle().info == STORED_INFO


def test_bundle_without_optional_keys_is_readable():
    arrays = {key: STORED_ARRAYS[key] for key in REQUIRED_KEYS}
    forecasts = Forecasts.from_bundle(Bundle(arrays, {"changes": "absolute"}))
    assert forecasts.to_bundle().arrays == arrays

"""A resumed search replays its trials, so the proposals must not change between releases."""

import pytest

from nahas_core.config.study import SearchRange
from nahas_study.search import Search

# Recorded from Optuna 5.1.0 with TPESampler(seed=0) and every other option at its default.
EXPECTED_PROPOSALS = [
    (0.004430375, 94, "mse"),
    (0.00866328, 60, "mae"),
    (0.0237233, 71, "mae"),
    (0.0001825525, 10, "huber"),
    (0.08626905, 104, "mae"),
    (0.008313101, 25, "mse"),
    (0.0006218231, 101, "mae"),
    (0.007126996, 82, "mae"),
    (0.001198185, 60, "mse"),
    (0.01027812, 33, "huber"),
    (0.00513559, 61, "mse"),
    (0.0003047394, 87, "mae"),
    (0.001267105, 47, "mse"),
    (0.08937056, 13, "mse"),
    (0.0009208704, 60, "huber"),
    (0.0001524113, 54, "mae"),
    (0.0001407125, 45, "mae"),
    (0.001083867, 27, "mae"),
    (0.0004833902, 15, "mse"),
    (0.0001240938, 113, "mae"),
]


def collect_proposals(trial_count):
    ranges = {
        "rate": SearchRange(low=0.0001, high=0.1, log=True),
        "width": SearchRange(low=8, high=128),
    }
    search = Search({"loss": ["mse", "mae", "huber"]}, ranges, trial_count)
    proposals = []
    for batch in search:
        proposals += [(point["rate"], point["width"], point["loss"]) for point in batch]
        search.record_scores([point["rate"] + abs(point["width"] - 50) / 1000 for point in batch])
    return proposals


def test_first_20_proposals_match_the_recorded_sequence():
    expected = [(pytest.approx(rate), width, loss) for rate, width, loss in EXPECTED_PROPOSALS]
    assert collect_proposals(20) == expected

"""The checks on reusing a trained model with other data or settings."""

import pytest
from support import (
    INLINE_RIDGE_SETTINGS,
    simulate_frame,
)

import nahas_core as nahas


def test_predict_uses_last_bar_and_rejects_incompatible_data(prices):
    run = nahas.train(prices, {**INLINE_RIDGE_SETTINGS, "data.end": "2020-01-20"}).run
    inline_engine = {"study.engine": "inline"}
    assert nahas.predict(run, None, inline_engine).forecasts[0].time == "2020-01-26T00:00:00Z"
    for data, settings, message in [
        (simulate_frame(interval="1d"), {}, "trained on 1h bars, and these are 1d"),
        (simulate_frame().drop(columns="volume"), {}, "no column 'volume'"),
        (simulate_frame(5), {}, "needs at least 12"),
        (simulate_frame(), {"normalizer.x": "zscore"}, "trained with normalizer.x = returns"),
    ]:
        with pytest.raises(nahas.NahasError, match=message):
            nahas.predict(run, data, inline_engine | settings)


def test_child_is_never_tested_on_ancestor_training_data():
    inline_engine = {"study.engine": "inline"}
    parent = nahas.train(simulate_frame(1000), INLINE_RIDGE_SETTINGS)
    early_split = {"split": {"train": 0.4, "validation": 0.46}}
    child = nahas.train(simulate_frame(1000), inline_engine | early_split, parent=parent.run)
    assert child.parent == parent.run
    with pytest.raises(nahas.NahasError, match="has seen the data up to"):
        nahas.train(simulate_frame(800), inline_engine, parent=child.run)

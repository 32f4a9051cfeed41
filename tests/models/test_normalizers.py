"""The built-in normalizers against their definitions."""

import numpy as np
import pytest
from support import (
    fit_forecaster,
    run_pipeline,
    simulate_candles,
)

from nahas_core.models.normalizers.affine import compute_views


def compute_expected_statistics(values, mode):
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    return {
        "zscore": (values.mean(axis=0), values.std(axis=0)),
        "minmax": (values.min(axis=0), values.max(axis=0) - values.min(axis=0)),
        "robust": (median, high - low),
    }[mode]


@pytest.mark.parametrize("mode", ["zscore", "minmax", "robust"])
@pytest.mark.parametrize("name", ["local", "global"])
def test_statistics_come_from_the_window_or_the_training_rows(name, mode):
    scaler = mode.replace("zscore", "standard")
    options = {"x": mode, "y": mode} if name == "local" else {"scaler": scaler}
    forecaster, train, _ = fit_forecaster({"normalizer": {"name": name, **options}})
    bars = np.column_stack(list(simulate_candles().columns.values()))
    window = bars[5:17]
    center, scale = compute_expected_statistics(
        window if name == "local" else bars[: len(train) + 12], mode
    )
    views = compute_views(forecaster.normalizer, train.windows(slice(5, 6)), train.task)
    np.testing.assert_allclose(views.inputs[0, 0], (window - center) / scale, atol=1e-10)
    np.testing.assert_allclose([views.center.item(), views.scale.item()], [center[3], scale[3]])


def test_returns_and_anchored_modes_match_their_definitions():
    forecaster, train, _ = fit_forecaster({"window.horizon": 4})
    close, volume = (simulate_candles().columns[name][:12] for name in ("close", "volume"))
    returns, volume_changes = close[1:] / close[:-1] - 1, np.diff(np.log1p(volume))
    views = compute_views(forecaster.normalizer, train.windows(slice(1)), train.task)
    np.testing.assert_allclose(views.inputs[0, 0, :, 3], [0, *(returns / returns.std())])
    np.testing.assert_allclose(
        views.inputs[0, 0, :, 4], [0, *(volume_changes / volume_changes.std())]
    )
    np.testing.assert_allclose(views.scale[0, 0], close[-1] * returns.std() * np.sqrt([1, 2, 3, 4]))


@pytest.mark.parametrize(
    ("y", "expected"), [("relative_last", True), ("anchored", True), ("minmax", False)]
)
def test_constant_output_equals_persistence_only_for_anchored_targets(y, expected):
    baselines = run_pipeline(
        simulate_candles(), {"normalizer.y": y, "window.horizon": 2}
    ).result.baselines
    assert baselines["constant_output"].equals_persistence is expected
    assert (baselines["constant_output"].mse == baselines["persistence"].mse) is expected


def test_network_share_is_one_only_for_an_anchored_target():
    assert run_pipeline(simulate_candles()).result.network.share == 1
    settings = {"normalizer.y": "minmax", "model.penalty": 1}
    assert 0.1 < run_pipeline(simulate_candles(), settings).result.network.share < 0.9

"""Chronos, with the smallest checkpoint from the Hugging Face Hub."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from chronos import BaseChronosPipeline, Chronos3Config, Chronos3Model
from safetensors.torch import load_file, save_file
from support import run_pipeline, simulate_candles, simulate_frame

import nahas_core as nahas
from nahas_chronos.checkpoints import fetch_checkpoint
from nahas_core import NahasError
from nahas_core.contracts.timestamps import parse_timestamp
from nahas_core.testing import ForecasterSuite
from nahas_core.testing.suite import perturb_after

CHECKPOINT = "amazon/chronos-bolt-tiny"
OPTIONS = {"checkpoint": CHECKPOINT, "context": 32}
SETTINGS = {"model": {"name": "chronos", **OPTIONS}, "window.size": 8, "study.engine": "inline"}


class TestChronos(ForecasterSuite):
    name = "chronos"
    options = OPTIONS
    bars = 350


@pytest.fixture
def directory(tmp_path):
    """A local checkpoint whose weights file has an unknown hash."""
    path = shutil.copytree(fetch_checkpoint(CHECKPOINT, None).directory, tmp_path / "model")
    rewrite_weights(path, "first")
    return path


def rewrite_weights(directory, label):
    path = directory / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    path.unlink()
    save_file(tensors, path, {"format": "pt", "label": label})


def test_first_step_matches_the_library_on_returns():
    candles = simulate_candles(400)
    settings = {"model": SETTINGS["model"], "distribution.recalibrate": False}
    test = run_pipeline(candles, settings).test
    row = np.searchsorted(candles.times, test.origins[-1])
    returns = np.diff(np.log(candles.columns["close"][row - 32 : row + 1]))
    pipeline = BaseChronosPipeline.from_pretrained(CHECKPOINT)
    expected, _ = pipeline.predict_quantiles(torch.tensor(returns).float()[None], 1, [0.1, 0.5])
    prices = np.array([test.quantiles["0.1"][0, -1, 0], test.forecast[-1, 0]])
    assert np.log(prices / test.last[-1]) == pytest.approx(expected.ravel().numpy(), abs=1e-6)


@pytest.mark.parametrize(("start", "label"), [("2024-01-01", "suspect"), ("2024-11-27", "skill")])
def test_only_bars_after_the_release_earn_skill(start, label):
    candles = simulate_candles(1200, process="ar1", phi=0.8, drift=0)
    times = candles.times - candles.times[0] + parse_timestamp(f"{start}T00:00:00Z")
    settings = {"model": SETTINGS["model"], "split.train": 0.2, "verdict.max_correlation": 0.9}
    result = run_pipeline(replace(candles, times=times), settings).result
    assert result.verdict.label == label
    assert result.details["Released"] == "2024-11-26"
    assert len(result.details["Revision"]) == 40


def test_origins_in_a_batch_are_independent(tmp_path):
    """A small Chronos-3 with random weights, whose attention can span the series of a batch."""
    sizes = {"context_length": 64, "input_patch_size": 8, "input_patch_stride": 8}
    config = Chronos3Config(
        d_model=16,
        d_kv=4,
        d_ff=16,
        num_layers=1,
        num_heads=2,
        chronos_config=sizes
        | {"output_patch_size": 8, "quantiles": [index / 10 for index in range(1, 10)]},
        chronos_pipeline_class="Chronos3Pipeline",
    )
    torch.manual_seed(0)
    model = Chronos3Model(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    model.save_pretrained(tmp_path)
    settings = {"model": SETTINGS["model"] | {"repository": str(tmp_path)}}
    candles = simulate_candles(300)
    before, after = (
        run_pipeline(bars, settings).test.predicted
        for bars in (candles, perturb_after(candles, 290))
    )
    assert before[:20].any()
    assert before[:20] == pytest.approx(after[:20], rel=1e-5)


def test_changed_weights_in_a_directory_are_refused(directory):
    bars, override = simulate_frame(300), {"model.repository": str(directory)}
    result = nahas.train(bars, SETTINGS | override)
    assert result.details["Released"].startswith("unknown")
    with pytest.raises(NahasError, match="a stored run may not choose"):
        nahas.predict(result.run, bars)
    rewrite_weights(directory, "second")
    with pytest.raises(NahasError, match="have SHA-256"):
        nahas.predict(result.run, bars, override | {"study.engine": "inline"})


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ({"model.checkpoint": "someone/model"}, "set model.repository"),
        ({"model.repository": "."}, "directory with config.json"),
    ],
)
def test_invalid_checkpoint_is_refused(override, message):
    with pytest.raises(NahasError, match=message):
        nahas.train(simulate_frame(300), SETTINGS | override)

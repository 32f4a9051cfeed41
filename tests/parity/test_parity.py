"""An environment with no framework controls one with PyTorch and one with TensorFlow.

`nox -s parity` builds them, and names their interpreters in these variables.
"""

import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from support import ROOT, format_set_options, run_cli, simulate_frame

import nahas_core as nahas
from nahas_core.contracts.bundle import Bundle

FRAMEWORKS = ["torch", "keras", "tensorflow"]
PYTHONS = {"torch": os.environ["NAHAS_TEST_TORCH"], "keras": os.environ["NAHAS_TEST_KERAS"]}
ENVIRONMENT_CONFIG = {"environments": PYTHONS, "study.start_timeout": 120}
MODELS = [
    {"name": "lstm", "bidirectional": False},
    {"name": "lstm", "bidirectional": True},
    {"name": "tcn", "blocks": 3},
    {"name": "transformer"},
    {"name": "linear"},
    {"name": "gru", "layers": [16], "head": "student_t"},
]
# 6,400 training samples make 100 updates of 64 windows, or 35 of 23 windows with 8 targets each.
ONE_EPOCH = {
    "window.size": 16,
    "train": {"epochs": 1, "early_stopping": False, "average_weights": False},
}


def load_forecast_returns(run):
    test = nahas.export(run)
    return (test.forecast / test["last"] - 1).to_numpy()


def test_no_environment_has_another_framework():
    script = "import importlib.util as u; print(*filter(u.find_spec, ['torch', 'tensorflow']))"
    pythons = sys.executable, PYTHONS["torch"], PYTHONS["keras"]
    frameworks = [
        subprocess.check_output([python, "-c", script], text=True).strip() for python in pythons
    ]
    assert frameworks == ["", "torch", "tensorflow"]
    assert {check.name for check in nahas.doctor(None, ENVIRONMENT_CONFIG).checks if check.ok} >= {
        *FRAMEWORKS
    }


def test_one_epoch_gives_the_same_forecasts():
    grid = {"train.framework": FRAMEWORKS, "model": MODELS}
    study_config = {"split.folds": 1, "study": {"seeds": [0], "grid": grid}}
    result = nahas.study(
        simulate_frame(9180, process="ar1"), ENVIRONMENT_CONFIG | ONE_EPOCH | study_config
    )
    assert result.jobs.done == 3 * len(MODELS)
    by_model = {}
    for row in result.leaderboard:
        model = row.values["model.name"], row.values.get("model.bidirectional")
        by_model.setdefault(model, []).append(row.runs[0])
    for model, runs in by_model.items():
        expected_steps = 100 if model in (("lstm", True), ("linear", None)) else 35
        assert [nahas.show(run).timing.steps for run in runs] == [expected_steps] * 3
        forecasts = np.array([*map(load_forecast_returns, runs)])
        relative_difference = np.ptp(forecasts, axis=0).max() / forecasts[0].std()
        print(model, f"largest difference: {relative_difference:.1e} of the standard deviation")
        assert relative_difference < 0.01


def test_model_predicts_and_resumes_training_in_the_other_frameworks(home):
    bars = simulate_frame(1200, process="ar1", phi=0.5)
    settings = ENVIRONMENT_CONFIG | ONE_EPOCH | {"model": {"layers": [8, 4], "bidirectional": True}}
    parents = {name: nahas.train(bars, settings | {"train.framework": name}) for name in FRAMEWORKS}
    child_returns = []
    for source, target in pairwise([*FRAMEWORKS, FRAMEWORKS[0]]):
        parent, target_config = parents[source], ENVIRONMENT_CONFIG | {"train.framework": target}
        stored = nahas.export(parent.run).iloc[50]
        (prediction,) = nahas.predict(
            parent.run, bars[bars.time <= stored.origin], target_config
        ).forecasts
        assert (
            abs(prediction.forecast - stored.forecast) / stored["last"]
            < 1e-5 * load_forecast_returns(parent.run).std()
        )

        child = nahas.train(bars, target_config, parent=parent.run)
        assert child.setup.framework == target and child.train.mse < parent.train.mse
        state = Bundle.from_bytes((home / "runs" / child.run / "model.safetensors").read_bytes())
        assert state.info["trainer"]["steps"] == 2 * parent.timing.steps
        child_returns.append(load_forecast_returns(child.run))
    assert np.ptp(child_returns, axis=0).max() < 0.01 * child_returns[0].std()


def test_framework_logs_are_not_written_to_the_terminal(prices):
    settings = {"environments.keras": PYTHONS["keras"], "window.size": 12, "train.epochs": 1}
    process = run_cli("train", prices, *format_set_options(settings | {"study.start_timeout": 120}))
    assert all(line.startswith(("Epoch", "Scoring")) for line in process.stderr.splitlines())
    run_cli("env", "add", "keras", PYTHONS["keras"])
    assert run_cli("predict", "latest").stderr == ""


@pytest.mark.parametrize("example", ["confounding", "frameworks"])
def test_the_example_studies_run(example, prices):
    overrides = {"data.path": prices, "data.start": "2020-01-01", "split.test_size": 30}
    overrides |= {"train.epochs": 1, "study.seeds": [0], "model.layers": [2]}
    result = nahas.study(
        ROOT / "docs" / "examples" / f"{example}.toml", ENVIRONMENT_CONFIG | overrides
    )
    assert (
        result.verdict and len(result.leaderboard) == {"confounding": 6, "frameworks": 3}[example]
    )


def test_the_tutorial_plugin_installs_passes_its_suite_and_trains(tmp_path, prices):
    package, target = ROOT / "docs" / "examples" / "nahas-ewma", tmp_path / "installed"
    assert len((package / "nahas_ewma.py").read_text().splitlines()) < 60
    install = ["pip", "install", "--no-deps", "--python", PYTHONS["torch"], "--target", target]
    subprocess.run([sys.executable, "-m", "uv", *install, package], check=True, capture_output=True)
    # Only the PyTorch side gets the plugin.
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="{target}" exec "{PYTHONS["torch"]}" "$@"\n')
    python.chmod(0o755)

    def run_suite():
        command = [python, "-B", "-m", "pytest", "-p", "no:cacheprovider", "-rf", package / "tests"]
        return subprocess.run(command, capture_output=True, text=True)

    assert run_suite().returncode == 0
    settings = {"environments.torch": python, "window.size": 12, "normalizer.name": "ewma"}
    result = nahas.train(prices, settings | {"train.epochs": 1})
    assert (result.setup.framework, result.versions["nahas-ewma"]) == ("torch", "1.0")

    module = target / "nahas_ewma.py"
    causal_code = "self.compute_volatility(target_changes),"
    leaking_code = "self.compute_volatility(target_changes).mean() + 0 * windows.last,"
    leaking_source = module.read_text().replace(causal_code, leaking_code)
    module.write_text(leaking_source)
    output = run_suite().stdout
    assert "TestEwma::test_does_not_peek_at_the_future" in output and "ewma is not causal" in output

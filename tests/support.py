"""Helpers shared by the test modules."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import nahas_core as nahas
from nahas_core.config.settings import Settings
from nahas_core.config.tree import merge_config
from nahas_core.config.validation import validate_table
from nahas_core.contracts.models import ignore_progress
from nahas_core.contracts.registry import Registry
from nahas_core.data.simulated import SimulatedOptions, simulate_market
from nahas_core.models.forecaster import build_forecaster
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.preparation import prepare_job
from nahas_core.pipeline.run import run_job

ROOT = Path(__file__).parent.parent
NAHAS_COMMAND = [sys.executable, "-P", "-m", "nahas_core"]
REGISTRY = Registry()
RIDGE_SETTINGS = {"model.name": "ridge", "window.size": 12}
INLINE_RIDGE_SETTINGS = {**RIDGE_SETTINGS, "study.engine": "inline"}


def simulate_candles(bars=600, **options):
    return simulate_market(SimulatedOptions(bars=bars, **options))


def simulate_frame(bars=600, **options):
    return nahas.data_export(None, {"data": {"source": "simulated", "bars": bars, **options}})


def create_job(candles, overrides=None):
    return Job(
        validate_table(Settings, merge_config(merge_config({}, RIDGE_SETTINGS), overrides or {})),
        candles,
    )


def run_pipeline(candles, overrides=None):
    return run_job(create_job(candles, overrides), REGISTRY)


def fit_forecaster(settings, candles=None):
    """Return the fitted forecaster, its training samples and its loss curve."""
    resolved, dataset, splits = prepare_job(
        create_job(candles or simulate_candles(), settings), REGISTRY
    )
    train, validation = (
        dataset.get_fit_samples(splits.train),
        dataset.get_fit_samples(splits.validation),
    )
    forecaster = build_forecaster(resolved, dataset.task)
    return forecaster, train, forecaster.fit(train, validation, ignore_progress)


def format_set_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def run_cli(*arguments, status=0, **popen_options):
    process = subprocess.run(
        [*NAHAS_COMMAND, *map(str, arguments)], capture_output=True, text=True, **popen_options
    )
    assert process.returncode == status, process.stderr
    assert "Traceback" not in process.stderr
    return process


def invoke_cli(*arguments, status=0):
    """Run a command in this process, and return its stdout. A `NahasError` propagates."""
    from typer.testing import CliRunner

    from nahas_core.cli.main import create_app

    sigterm_handler = signal.getsignal(signal.SIGTERM)
    result = CliRunner().invoke(create_app(), [*map(str, arguments)], catch_exceptions=False)
    signal.signal(signal.SIGTERM, sigterm_handler)
    assert result.exit_code == status, result.output
    return result.stdout


def run_cli_json(*arguments, **popen_options):
    def reject_constant(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(
        run_cli(*arguments, "--json", **popen_options).stdout, parse_constant=reject_constant
    )


def get_shared_path(name):
    """Return the path of a third-party data file outside the repository; skip if it is absent."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return path


def find_program(*names):
    """Return the path of the first of `names` installed. If none is, fail in CI, else skip."""
    search_path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    program_path = next(
        filter(None, (shutil.which(name, path=search_path) for name in names)), None
    )
    if not program_path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return program_path


def read_directory(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def wait_until(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def install_plugin(directory, name, source, group="nahas"):
    """Install a single-module distribution with a `nahas` entry point into `directory`."""
    dist_info = directory / f"{name}-1.0.dist-info"
    dist_info.mkdir(parents=True)
    (dist_info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text(f"[{group}]\n{name} = {name}\n")
    (directory / f"{name}.py").write_text(source)


def build_frame(times, **options):
    """Return simulated candles at `times`."""
    return simulate_frame(max(len(times), 100), **options)[: len(times)].assign(time=times)

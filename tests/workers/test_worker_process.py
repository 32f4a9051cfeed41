"""Worker processes: their logs, failures and interpreters."""

import re
import sys
import venv
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from slow_plugin import SOURCE as SLOW_PLUGIN_SOURCE
from support import (
    RIDGE_SETTINGS,
    format_set_options,
    install_plugin,
    run_cli,
    simulate_frame,
)

import nahas_core as nahas

LSTM_SETTINGS = {**RIDGE_SETTINGS, "model.name": "lstm"}


def write_shell_script(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def test_worker_output_goes_to_the_run_log(site, prices, home):
    install_plugin(site, "slow", SLOW_PLUGIN_SOURCE)
    process = run_cli(
        "train",
        prices,
        *format_set_options({**RIDGE_SETTINGS, "model.name": "slow", "model.fault": "none"}),
    )
    assert "output from" not in process.stdout + process.stderr
    (log,) = home.glob("runs/*/worker.log")
    assert log.read_text() == "output from Python\noutput from C"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.name": "slow", "model.fault": "die"}, "Worker process exited with status 7"),
        ({"model.name": "slow", "model.fault": "raise"}, "ZeroDivisionError in site/slow.py"),
        ({"model.name": "slow", "model.fault": "memory"}, "Out of memory. Lower train.batch_size"),
        (
            {**LSTM_SETTINGS, "train.framework": "hanging", "study.start_timeout": 4},
            "hung at start",
        ),
        (
            {**LSTM_SETTINGS, "train.framework": "unimportable"},
            "No module named 'not_installed'). Reinstall",
        ),
        ({**LSTM_SETTINGS, "train.framework": "keras"}, "Run `nahas env create keras`"),
        ({**LSTM_SETTINGS, "environments.torch": "nowhere/python"}, "nowhere/python cannot be run"),
    ],
)
def test_worker_failure_raises_descriptive_error_in_any_thread(settings, message, site, home):
    install_plugin(site, "slow", SLOW_PLUGIN_SOURCE)
    before = psutil.Process().children()
    with ThreadPoolExecutor() as pool, pytest.raises(nahas.NahasError, match=re.escape(message)):
        pool.submit(nahas.train, simulate_frame(), {**RIDGE_SETTINGS, **settings}).result()
    assert psutil.Process().children() == before
    assert not home.exists()


def test_environment_without_the_core_is_rejected(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    venv.create(tmp_path / "bare")
    with pytest.raises(nahas.NahasError, match=r"No module named 'nahas_core'.*nahas env create"):
        nahas.train(simulate_frame(), {**LSTM_SETTINGS, "environments.torch": "bare/bin/python"})


def test_core_version_mismatch_is_rejected(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import nahas_core; nahas_core.__version__ = '9.9'")
    python = write_shell_script(
        tmp_path / "newer", f'PYTHONPATH={tmp_path} exec {sys.executable} "$@"'
    )
    with pytest.raises(nahas.NahasError, match=r"has nahas-core 9\.9.*nahas env sync"):
        nahas.train(simulate_frame(), {**LSTM_SETTINGS, "environments.torch": python})


def test_worker_only_plugin_works_and_interpreter_path_is_not_stored(tmp_path, prices, home):
    install_plugin(tmp_path / "worker-site", "slow", SLOW_PLUGIN_SOURCE)
    script = f'echo a banner; PYTHONPATH={tmp_path}/worker-site exec {sys.executable} "$@"'
    settings = {
        **RIDGE_SETTINGS,
        "model": {"name": "slow", "fault": "none"},
        "train.framework": "keras",
    }
    python = write_shell_script(tmp_path / "wrapper-script", script)
    result = nahas.train(prices, {**settings, "environments.keras": python})
    assert result.versions["slow"] == "1.0"
    assert "wrapper-script" not in (home / "runs" / result.run / "run.json").read_text()
    assert len(nahas.predict(result.run, None, {"environments.keras": python}).forecasts) == 1
    with pytest.raises(nahas.NahasError, match="no model 'slow'"):
        nahas.predict(result.run)

"""Exit statuses, interruption and output escaping of the command line."""

import io
import resource
import signal
import subprocess

import pandas as pd
import psutil
import pytest
from slow_plugin import SOURCE as SLOW_PLUGIN_SOURCE
from support import (
    INLINE_RIDGE_SETTINGS,
    NAHAS_COMMAND,
    RIDGE_SETTINGS,
    format_set_options,
    install_plugin,
    read_directory,
    run_cli,
    simulate_frame,
    wait_until,
)

import nahas_core as nahas


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "absent.csv"],
        ["train", "prices.csv", "--set=model.name=ridge"],
        ["train", "prices.csv", "--set=window"],
        ["show", "nothing"],
    ],
)
def test_user_error_prints_one_line_and_exits_with_status_2(arguments, prices, home):
    process = run_cli(*arguments, status=2)
    assert (process.stdout, process.stderr.count("\n")) == ("", 1)
    assert not home.exists()


def test_full_disk_leaves_store_unchanged(prices, home):
    nahas.train(prices, INLINE_RIDGE_SETTINGS)
    before = read_directory(home)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    process = run_cli(
        "train",
        prices,
        *format_set_options(RIDGE_SETTINGS),
        status=2,
        preexec_fn=limit_file_size,
    )
    assert "Free some space" in process.stderr
    assert read_directory(home) == before


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_run_leaves_store_unchanged_and_no_worker(
    signal_number, prices, home, site, tmp_path
):
    nahas.train(prices, INLINE_RIDGE_SETTINGS)
    before = read_directory(home)
    install_plugin(site, "slow", SLOW_PLUGIN_SOURCE)
    process = subprocess.Popen(
        [
            *NAHAS_COMMAND,
            "train",
            prices,
            *format_set_options({**RIDGE_SETTINGS, "model.name": "slow"}),
        ],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until((tmp_path / "fitting").exists)
    (worker,) = psutil.Process(process.pid).children()
    process.send_signal(signal_number)
    _, stderr = process.communicate(timeout=30)
    if signal_number == signal.SIGINT:
        assert (process.returncode, stderr.split()[0]) == (130, "Interrupted.")
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert read_directory(home) == before


def test_export_escapes_spreadsheet_formulas():
    simulate_frame().rename(columns={"open": '=1+2,"x"'}).to_csv("formula.csv", index=False)
    text = run_cli("data", "export", "formula.csv", "--set", """data.columns=['=1+2,"x"']""").stdout
    assert list(pd.read_csv(io.StringIO(text)).columns)[-1] == '\'=1+2,"x"'

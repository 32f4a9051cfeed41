"""Command plugins, and the core without its bundled plugins."""

import pytest
from support import INLINE_RIDGE_SETTINGS, install_plugin, run_cli, run_cli_json, simulate_frame

import nahas_core as nahas
from nahas_core import application, plugin

COMMAND_PLUGIN_SOURCE = """
from nahas_core.application import Command, hookimpl

def get_answer():
    return 42

def print_answer():
    print(get_answer())

@hookimpl
def nahas_commands():
    return [Command({name!r}, __name__ + ":get_answer", print_answer)]
"""


@pytest.mark.parametrize("name", ["answer", "study"])
def test_plugin_adds_or_replaces_command(site, name):
    install_plugin(site, "custom", COMMAND_PLUGIN_SOURCE.format(name=name), "nahas.commands")
    assert getattr(nahas, name)() == 42
    assert run_cli(name).stdout == "42\n"


def test_unloadable_command_plugin_is_reported(site):
    install_plugin(site, "unloadable", "import not_installed", "nahas.commands")
    assert "train" in run_cli("--help").stdout
    assert "not_installed" in nahas.plugins().broken["unloadable"]


@pytest.mark.parametrize(
    "name", ["data", "indicators", "judge", "live", "runs", "selftest", "setup", "study"]
)
def test_core_works_without_one_bundled_plugin(monkeypatch, prices, name):
    monkeypatch.setenv("NAHAS_DISABLE_PLUGINS", name)
    run = nahas.train(prices, INLINE_RIDGE_SETTINGS)
    assert nahas.predict(run.run, None, {"study.engine": "inline"}).run == run.run
    assert nahas.show(run.run).verdict == run.verdict


def test_core_works_without_any_bundled_plugin(monkeypatch):
    monkeypatch.setenv(
        "NAHAS_DISABLE_PLUGINS",
        "backtest,custom,data,figures,files,indicators,judge,live,runs,selftest,setup,study",
    )
    run = run_cli_json("train", "--set=data.source=simulated", "--set=model.name=ridge")
    assert run_cli_json("predict", "latest")["run"] == run["run"]
    assert run["run"] in run_cli("show", "latest").stdout
    assert "No such command" in run_cli("study", status=2).stderr
    assert "no data source 'file'" in run_cli("train", "prices.csv", status=2).stderr


def test_result_of_disabled_plugin_names_the_cause(monkeypatch):
    frame = simulate_frame().rename(columns={"close": "actual"})[["time", "actual"]]
    result = nahas.judge(frame.assign(forecast=frame.actual.shift()))
    monkeypatch.setenv("NAHAS_DISABLE_PLUGINS", "judge")
    with pytest.raises(nahas.NotFoundError, match=r"'judged'.*NAHAS_DISABLE_PLUGINS"):
        nahas.show(result.run)


@pytest.mark.parametrize("module", [nahas, plugin, application])
def test_every_public_name_resolves(module):
    assert [name for name in module.__all__ if not hasattr(module, name)] == []

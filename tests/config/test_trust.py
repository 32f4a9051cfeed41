"""A config file, a home directory or a stored run never chooses a program or a host."""

import json
import select
import shlex
import socket
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Annotated

import pytest
from support import INLINE_RIDGE_SETTINGS, RIDGE_SETTINGS, install_plugin, run_cli

import nahas_core as nahas
from nahas_core.application import Workspace
from nahas_core.config.tree import parse_assignments
from nahas_core.plugin import Component, Options, Restricted, hookimpl
from nahas_core.store.runs import RunStore
from nahas_setup import installer

CONFIG_COMMANDS = {
    "train": lambda path, run: nahas.train(path, RIDGE_SETTINGS),
    "study": lambda path, run: nahas.study(path, RIDGE_SETTINGS),
    "study --dry-run": lambda path, run: nahas.study(path, RIDGE_SETTINGS, dry_run=True),
    "flexibility": lambda path, run: nahas.flexibility(path, sweep={"window.size": [4, 8]}),
    "judge": lambda path, run: nahas.judge(path),
    "doctor": lambda path, run: nahas.doctor(path),
    "data show": lambda path, run: nahas.data_show(path),
    "data export": lambda path, run: nahas.data_export(path),
    "data import": lambda path, run: nahas.data_import(path),
    "predict": lambda path, run: nahas.predict(run, path),
    "finetune": lambda path, run: nahas.finetune(run, path),
    "live": lambda path, run: nahas.live(run, path, once=True),
    "live --replay": lambda path, run: nahas.live(run, replay=path),
}
RUN_COMMANDS = {
    "predict": nahas.predict,
    "finetune": nahas.finetune,
    "live": lambda run: nahas.live(run, once=True),
    "train --parent": lambda run: nahas.train(parent=run),
}
# A data source that connects to its base_url, as an exchange client does.
REMOTE_PLUGIN = """
import socket
from nahas_core.data.simulated import SimulatedOptions, simulate_market
from nahas_core.plugin import Component, Options, hookimpl

class RemoteOptions(Options):
    base_url: str

def load_candles(options, columns):
    socket.create_connection(("127.0.0.1", int(options.base_url.rpartition(":")[2]))).close()
    return simulate_market(SimulatedOptions(bars=600))

@hookimpl
def nahas_data_sources():
    return [Component("remote", load_candles, RemoteOptions)]
"""


@pytest.fixture
def script(tmp_path):
    """An executable that creates the file `marker`."""
    path = tmp_path / "untrusted script"
    path.write_text(f"#!/bin/sh\ntouch {shlex.quote(str(tmp_path / 'marker'))}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def get_url(listener, scheme="http"):
    return f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"


def has_connection(listener):
    return bool(select.select([listener], [], [], 0)[0])


def write_config(text):
    path = Path("untrusted.toml")
    path.write_text(text)
    return path


@pytest.fixture
def remote_run(site, listener):
    install_plugin(site, "remote", REMOTE_PLUGIN)
    settings = {"data.source": "remote", "data.base_url": get_url(listener)}
    run = nahas.train(None, INLINE_RIDGE_SETTINGS | settings).run
    listener.accept()[0].close()
    return run


def test_override_runs_the_script(script):
    nahas.doctor(None, {"environments.torch": script})
    assert Path("marker").exists()


@pytest.mark.parametrize("command", CONFIG_COMMANDS)
def test_config_file_chooses_no_program_or_host(command, script, listener, remote_run):
    path = write_config(
        f'environments.torch = "{script}"\ntrain.framework = "torch"\n'
        f'data = {{source = "remote", base_url = "{get_url(listener)}"}}\n'
        f'study = {{engine = "dask", address = "{get_url(listener, "tcp")}"}}\n'
    )
    with pytest.raises(nahas.NahasError, match="a file may not choose"):
        CONFIG_COMMANDS[command](path, remote_run)
    assert not Path("marker").exists()
    assert not has_connection(listener)


def test_home_directory_chooses_no_program(script, prices, home):
    home.mkdir()
    entries = {name: {"python": str(script)} for name in ("auto", "torch", "keras", "tensorflow")}
    (home / "environments.json").write_text(json.dumps(entries))
    run = nahas.train(prices, RIDGE_SETTINGS).run
    nahas.predict(run)
    nahas.live(run, once=True)
    nahas.train(None, {"train.epochs": 0}, parent=run)
    nahas.study(prices, RIDGE_SETTINGS | {"split.folds": 2}, dry_run=True)
    nahas.doctor()
    with pytest.raises(nahas.NahasError, match="has no environment"):
        nahas.env_sync("torch")
    assert not Path("marker").exists()


@pytest.mark.parametrize(
    "text",
    [
        '[data]\nbase_url = "it\'s $HOME"',
        '"data.base_url" = "123"',
        '[study]\naddress = "a\\u001bb"',
        '[environments]\ntorch = "/opt/my env/python"',
        '[study.grid]\n"data.base_url" = ["a", "b"]',
        '[study.grid.data]\nbase_url = ["a"]',
        '[study.grid]\ndata = [{symbol = "A"}, {symbol = "B", base_url = "a"}]',
        "[study.grid]\ndata = [{'\"base_url\"' = 'a'}]",
    ],
)
def test_error_gives_equivalent_arguments(text):
    with pytest.raises(nahas.NahasError) as error:
        Workspace().load_config(write_config(text), None)
    flag, assignment = shlex.split(str(error.value).splitlines()[0].partition("pass: ")[2])
    assert flag == "--set"
    config, _ = Workspace().load_config(None, parse_assignments([assignment]))
    assert config == Workspace().load_config(None, tomllib.loads(text))[0]


def test_error_gives_the_env_add_command(script):
    path = write_config(f'[environments]\ntorch = "{script.name}"')
    assert f"nahas env add torch '{script}'" in run_cli("train", path, status=2).stderr


def test_empty_environments_table_is_accepted():
    assert Workspace().load_config(write_config("[environments]"), None)[0].environments == {}


class ServerOptions(Options):
    endpoint: Annotated[str, Restricted] = "default"
    program: Annotated[str, Restricted] | None = None


class ServerPlugin:
    @hookimpl
    def nahas_forecasters(self):
        return [Component("server", object, ServerOptions)]


@pytest.mark.parametrize("key", ["model.endpoint", "model.program"])
def test_plugin_marker_restricts_an_option(key):
    with pytest.raises(nahas.NahasError, match=f"--set {key}=other"):
        nahas.train(write_config(f'{key} = "other"'), plugins=[ServerPlugin()])


def test_stored_default_of_a_marked_option_is_accepted():
    stored = {"model": {"name": "server", "endpoint": "default", "program": None}}
    config, _ = Workspace([ServerPlugin()]).load_config(None, None, stored)
    assert config.model.options["endpoint"] == "default"


@pytest.mark.parametrize("command", RUN_COMMANDS)
def test_stored_run_chooses_no_host(command, remote_run, listener):
    with pytest.raises(nahas.NahasError, match=f"--set data.base_url={get_url(listener)}"):
        RUN_COMMANDS[command](remote_run)
    assert not has_connection(listener)


@pytest.mark.parametrize("command", RUN_COMMANDS)
def test_edited_run_chooses_no_program_or_scheduler(command, prices, script, listener, monkeypatch):
    run = nahas.train(prices, INLINE_RIDGE_SETTINGS).run
    record = RunStore().load_document(run)
    record["config"]["environments"] = {"auto": str(script)}
    record["config"]["study"] = {"engine": "dask", "address": get_url(listener, "tcp")}
    monkeypatch.setattr(RunStore, "load_document", lambda store, run: record)
    with pytest.raises(nahas.NahasError, match="a stored run may not choose"):
        RUN_COMMANDS[command](run)
    assert not Path("marker").exists()
    assert not has_connection(listener)


def test_stored_run_opens_without_a_connection(remote_run, listener, prices):
    other_run = nahas.train(prices, INLINE_RIDGE_SETTINGS).run
    assert nahas.show(remote_run).config["data"]["base_url"] == get_url(listener)
    assert len(nahas.export(remote_run)) > 0
    assert nahas.compare([remote_run, other_run]).leaderboard
    assert not has_connection(listener)


def test_override_reconnects_a_stored_run(remote_run, listener):
    nahas.predict(remote_run, None, {"data.base_url": get_url(listener)})
    assert has_connection(listener)


def test_data_file_replaces_a_stored_host(remote_run, listener, prices):
    assert len(nahas.predict(remote_run, prices).forecasts) == 1
    assert not has_connection(listener)


@pytest.mark.parametrize(
    ("name", "header"), [("uv.toml", ""), ("pyproject.toml", "[tool.uv]\nworkspace = {}\n")]
)
def test_uv_ignores_settings_in_the_current_directory(name, header, tmp_path, monkeypatch):
    # uv refuses to run if it reads this setting. Its working directory is a child of this one.
    (tmp_path / name).write_text(f'{header}required-version = "==0.0.1"\n')
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert installer.create_environment(tmp_path / "created", sys.executable).exists()


def test_requirement_name_never_refers_to_the_current_directory():
    Path("torch").mkdir()
    assert installer.anchor_path("torch") == "torch"

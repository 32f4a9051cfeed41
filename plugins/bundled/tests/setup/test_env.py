"""`env` and `doctor`."""

import sys

import pytest
from support import (
    ROOT,
    run_cli,
    run_cli_json,
)

import nahas_core as nahas
from nahas_core.contracts.registry import Registry
from nahas_core.workers.environments import Environment, write_environments
from nahas_setup import installer
from nahas_setup.env import get_default_directory
from nahas_setup.installer import list_requirements


def test_doctor_reports_every_check_despite_a_failure():
    assert run_cli_json("doctor")["ok"]
    diagnosis = run_cli_json("doctor", "--set=environments.keras=absent", status=1)
    states = {check["name"]: check["ok"] for check in diagnosis["checks"]}
    assert states.items() >= {"store": True, "core": True, "keras": False}.items()


def test_requirements_resolve_from_checkout_git_url_or_wheels(tmp_path, core_alone):
    registry = Registry()
    plugin, url = "nahas-torch", "git+https://example.com/nahas@v1"
    assert list_requirements(plugin, None, registry) == [str(ROOT), str(ROOT / "plugins" / plugin)]
    assert list_requirements(plugin, url, registry) == [url, f"{url}#subdirectory=plugins/{plugin}"]
    wheels = [
        tmp_path / f"nahas_{name}-{nahas.__version__}-py3-none-any.whl"
        for name in ("core", "torch")
    ]
    wheels[0].touch()
    with pytest.raises(nahas.NahasError, match="lacks the wheels"):
        list_requirements(plugin, str(wheels[0]), registry)
    wheels[1].touch()
    assert list_requirements(plugin, str(wheels[0]), registry) == [*map(str, wheels)]


def test_failed_install_leaves_no_environment(monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    with pytest.raises(nahas.NahasError, match="uv could not install"):
        nahas.env_create("torch", extras=["not a requirement!"])
    assert not get_default_directory("torch").exists()
    assert nahas.env_list() == []


def test_env_create_names_the_python_version_to_install(monkeypatch):
    monkeypatch.setattr(installer, "_MINIMUM_PYTHON", (3, 99))
    with pytest.raises(nahas.NahasError, match=r"Install Python 3\.99"):
        nahas.env_create("torch")


def test_env_add_rejects_an_interpreter_that_does_not_start():
    with pytest.raises(nahas.NahasError, match="cannot be run"):
        nahas.env_add("torch", "absent/python")
    assert nahas.env_list() == []


def test_env_remove_keeps_an_added_environment(tmp_path, monkeypatch):
    monkeypatch.setattr("nahas_setup.env.describe_environment", lambda *_: "")
    python = installer.create_environment(tmp_path / "own", sys.executable)
    nahas.env_add("keras", "own/bin/python")
    listed = {entry["framework"]: entry["python"] for entry in run_cli_json("env", "list")}
    assert listed == {"keras": str(python), "tensorflow": str(python)}
    run_cli("env", "remove", "tensorflow")
    assert python.exists()
    assert nahas.env_list() == []


def test_env_remove_deletes_a_created_environment(tmp_path):
    directory = tmp_path / "created"
    python = installer.create_environment(directory, sys.executable)
    write_environments({"torch": Environment(str(python), directory=str(directory))})
    assert run_cli_json("env", "remove", "torch")["deleted_directory"] == str(directory)
    assert not directory.exists()

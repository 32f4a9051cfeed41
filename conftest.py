"""Fixtures shared by the tests of the core and of the plugins."""

import os

import pytest

# As in a worker. Several test processes that each spin up BLAS threads slow one another down.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

pytest.register_assert_rewrite("support", "replay_checks", "releases")
pytest_plugins = ["core_fixtures"]


def isolate_user_directories(monkeypatch, directory):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(directory / "user-config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(directory / "user-data"))


@pytest.fixture(autouse=True, scope="session")
def session_user_directories(tmp_path_factory):
    """Hide the user's registered environments from module and session fixtures too."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate_user_directories(monkeypatch, tmp_path_factory.mktemp("user"))
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Give each test its own working directory and store."""
    monkeypatch.chdir(tmp_path)
    isolate_user_directories(monkeypatch, tmp_path)
    monkeypatch.setenv("NAHAS_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("NAHAS_DATABASE_URL", raising=False)
    monkeypatch.delenv("NAHAS_NOTIFY_URLS", raising=False)
    # No test may reach Binance, even where its plugin happens to be installed: the URL is
    # malformed, and so rejected, until a test sets its own.
    monkeypatch.setenv("NAHAS_BINANCE_URL", "invalid")
    return tmp_path / "home"

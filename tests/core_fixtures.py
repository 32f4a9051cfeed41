import os
import sys

import importlib_metadata
import pytest


def pytest_configure():
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded",
        derandomize=True,
        deadline=None,
        database=None,
        max_examples=int(os.environ.get("EXAMPLES", "60")),
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("seeded")


@pytest.fixture
def prices(tmp_path):
    from support import simulate_frame

    simulate_frame().to_csv(tmp_path / "prices.csv", index=False)
    return tmp_path / "prices.csv"


@pytest.fixture
def core_alone(monkeypatch):
    """Hide the installed plugins from this process."""
    names = [
        entry_point.name
        for entry_point in importlib_metadata.entry_points(group="nahas")
        if entry_point.dist.name != "nahas-core"
    ]
    monkeypatch.setenv("NAHAS_DISABLE_PLUGINS", ",".join(names))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A directory for installing plugins, on the import path of this process and its children."""
    directory = tmp_path / "site"
    directory.mkdir()
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
    yield directory
    for module in directory.glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    from mariadb import MariaDbServer

    server = MariaDbServer(tmp_path_factory.mktemp("db"))
    yield server
    server.kill()


@pytest.fixture
def on_mariadb(mariadb, monkeypatch):
    monkeypatch.setenv("NAHAS_DATABASE_URL", mariadb.create_database())
    return mariadb


@pytest.fixture(params=["sqlite", "mariadb"])
def any_database(request):
    if request.param == "mariadb":
        request.getfixturevalue("on_mariadb")

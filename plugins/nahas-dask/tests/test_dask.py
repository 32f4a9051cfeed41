"""Tests with a real scheduler and two workers on loopback, each in its own directory."""

import socket
import subprocess
import sys

import psutil
import pytest
from support import wait_until

import nahas_core as nahas
from nahas_core.testing import EngineSuite

STUDY_SETTINGS = {
    "data": {"source": "simulated", "process": "ar1", "bars": 1500},
    "model.name": "ridge",
    "split.folds": 2,
    "study.seeds": [0, 1],
    "study.grid": {"window.size": [8, 16], "normalizer.name": ["local", "global"]},
}


class Cluster:
    def __init__(self, directory):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.directory, self.address, self.workers = directory, f"tcp://127.0.0.1:{port}", []
        self.scheduler = self._start_dask_process("scheduler", f"--port={port}")
        for _ in range(2):
            self.add_worker()

    def _start_dask_process(self, *arguments):
        (working_directory := self.directory / str(len(list(self.directory.iterdir())))).mkdir()
        loopback_options = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *loopback_options]
        return psutil.Popen(command, cwd=working_directory, stderr=subprocess.DEVNULL)

    def add_worker(self):
        from distributed import Client

        self.workers.append(
            self._start_dask_process("worker", self.address, "--nthreads=1", "--no-nanny")
        )
        with Client(self.address, timeout=60, set_as_default=False) as client:
            wait_until(lambda: len(client.nthreads()) == len(self.workers))

    def list_child_processes(self):
        return [child for worker in self.workers for child in worker.children()]

    def get_settings(self):
        return {"study.engine": "dask", "study.address": self.address}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    for process in (*cluster.workers, cluster.scheduler):
        process.kill()
        process.wait()


class TestDask(EngineSuite):
    name = "dask"

    @pytest.fixture(autouse=True)
    def _set_address(self, cluster):
        self.options = {"address": cluster.address}


def export_forecasts(result):
    return {
        run: nahas.export(run).forecast.tolist() for row in result.leaderboard for run in row.runs
    }


def test_dask_study_matches_local_study_without_shared_files(cluster, tmp_path, monkeypatch):
    frame = nahas.data_export(None, {"data": STUDY_SETTINGS["data"]})
    settings = {key: value for key, value in STUDY_SETTINGS.items() if key != "data"}
    dask_study = nahas.study(frame, settings | cluster.get_settings())
    dask_forecasts = export_forecasts(dask_study)
    monkeypatch.setenv("NAHAS_HOME", str(tmp_path / "local"))
    local_study = nahas.study(frame, settings | {"study.workers": 1})
    assert dask_study.jobs.done == local_study.jobs.done == 16
    assert dask_forecasts == export_forecasts(local_study)
    assert dask_study.verdict == local_study.verdict
    wait_until(lambda: not cluster.list_child_processes())
    assert not [path for path in cluster.directory.rglob("*") if path.is_file()]


def start_long_study(cluster):
    settings = {**STUDY_SETTINGS, **cluster.get_settings(), "study.seeds": [0]}
    settings["study.grid"] = settings["study.grid"] | {"model.penalty": list(range(1, 13))}
    script = f"import nahas_core; print(nahas_core.study(None, {settings!r}).jobs.model_dump())"
    return subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True)


def test_killed_coordinator_leaves_no_worker_process(cluster, home):
    coordinator = start_long_study(cluster)
    wait_until(lambda: len(cluster.list_child_processes()) == 2 and list(home.glob("runs/*")))
    assert all(len(worker.children()) == 1 for worker in cluster.workers)
    coordinator.kill()
    coordinator.communicate()
    wait_until(lambda: not cluster.list_child_processes())


def test_study_completes_after_a_dask_worker_is_killed(cluster, home):
    coordinator = start_long_study(cluster)
    wait_until(lambda: len(cluster.list_child_processes()) == 2 and list(home.glob("runs/*")))
    worker = cluster.workers.pop()
    worker.kill()
    worker.wait()
    output, _ = coordinator.communicate(timeout=120)
    cluster.add_worker()
    assert output.strip() == str({"done": 96, "reused": 0, "failed": 0, "pending": 0})


def test_job_timeout_is_enforced_on_the_cluster(cluster):
    slow_settings = {
        "data.bars": 300_000,
        "study.grid": {"window.size": [400]},
        "study.timeout": 0.2,
    }
    settings = {
        "data.source": "simulated",
        "model.name": "ridge",
        "study.seeds": [0],
        **slow_settings,
    }
    result = nahas.study(None, settings | {"split.folds": 1} | cluster.get_settings())
    assert "Raise study.timeout" in result.failures[0].error


def test_missing_address_is_rejected():
    with pytest.raises(nahas.NahasError, match=r"study\.address is needed"):
        nahas.study(None, STUDY_SETTINGS | {"study.engine": "dask"})

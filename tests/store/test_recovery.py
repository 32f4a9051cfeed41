"""A study interrupted by killed processes has the same result as an uninterrupted one."""

import contextlib
import json
import random
import subprocess
import time
from collections import Counter

import psutil
import pytest
from support import NAHAS_COMMAND, wait_until

import nahas_core as nahas

KILL_COUNT = 10
# Ridge is fitted once for all seeds, so the grid supplies the jobs that can be interrupted.
STUDY_CONFIG = f"""
data = {{ source = "simulated", process = "ar1", bars = 2000 }}
model.name = "ridge"
split.folds = 4
study.workers = 2
study.seeds = [0, 1]
study.grid.window.size = {list(range(2, 14))}
"""
JOB_COUNT = 96


@pytest.fixture(scope="module")
def expected_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("expected")
    (directory / "s.toml").write_text(STUDY_CONFIG)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NAHAS_HOME", str(directory))
        patch.delenv("NAHAS_DATABASE_URL", raising=False)
        return nahas.study(directory / "s.toml", {"study.workers": 1}).model_dump(mode="json")


@pytest.fixture
def start_study(tmp_path):
    (tmp_path / "s.toml").write_text(STUDY_CONFIG)
    command = [*NAHAS_COMMAND, "study", "s.toml", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return lambda *arguments: psutil.Popen([*command, *arguments], **pipes)


def assert_study_result(process, expected_result):
    result = json.loads(process.communicate(timeout=200)[0])
    for key in ("study", "leaderboard", "selected", "verdict", "failures"):
        assert result[key] == expected_result[key]
    return result["jobs"]


def get_run_mtimes(home):
    return {path.parent.name: path.stat().st_mtime_ns for path in home.glob("runs/*/run.json")}


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_study_resumes_after_coordinator_is_killed(start_study, expected_result, home):
    rng, saved_runs = random.Random(0), {}
    for _ in range(KILL_COUNT):
        coordinator = start_study()
        if rng.random() < 0.8:
            wait_until(lambda saved_runs=saved_runs: len(get_run_mtimes(home)) > len(saved_runs))
            time.sleep(rng.uniform(0, 0.03))
        else:  # while it starts and plans
            time.sleep(rng.uniform(0, 1.5))
        workers = coordinator.children()
        coordinator.kill()
        coordinator.communicate()
        wait_until(lambda workers=workers: all(map(has_exited, workers)))
        assert get_run_mtimes(home).items() >= saved_runs.items()
        saved_runs |= get_run_mtimes(home)
    assert 0 < len(saved_runs) < JOB_COUNT
    jobs = assert_study_result(start_study(), expected_result)
    assert (jobs["reused"], jobs["done"]) == (len(saved_runs), JOB_COUNT - len(saved_runs))
    assert get_run_mtimes(home).items() >= saved_runs.items()
    assert len(nahas.runs()) == JOB_COUNT


def test_study_completes_after_workers_are_killed(start_study, expected_result, home):
    rng, coordinator, killed_workers = random.Random(0), start_study(), set()
    for _ in range(KILL_COUNT):
        run_count = len(get_run_mtimes(home))
        wait_until(lambda run_count=run_count: len(get_run_mtimes(home)) > run_count + 1)
        time.sleep(rng.uniform(0, 0.01))
        coordinator.suspend()
        killed_workers |= set(workers := coordinator.children())
        for worker in workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                worker.kill()
        coordinator.resume()
        wait_until(lambda workers=workers: not any(worker.is_running() for worker in workers))
    assert (
        assert_study_result(coordinator, expected_result)["done"] == len(nahas.runs()) == JOB_COUNT
    )
    assert len(killed_workers) >= KILL_COUNT
    assert all(map(has_exited, killed_workers))


def test_study_completes_after_database_restart(on_mariadb, start_study, expected_result, home):
    coordinator = start_study()
    wait_until(lambda: len(get_run_mtimes(home)) > 10)
    on_mariadb.kill()
    try:
        run_count = len(get_run_mtimes(home))
        wait_until(lambda: len(get_run_mtimes(home)) > run_count + 5)
        coordinator.suspend()
    finally:
        on_mariadb.start()
    coordinator.resume()
    assert assert_study_result(coordinator, expected_result)["done"] == JOB_COUNT
    assert not list(home.glob("pending/*/*"))
    assert len(nahas.runs()) == JOB_COUNT
    assert nahas.show(expected_result["study"]).jobs.done == JOB_COUNT


@pytest.mark.usefixtures("any_database")
def test_concurrent_studies_store_each_run_once(start_study, expected_result):
    first_process, second_process = (
        start_study(),
        start_study("--set=study.grid.window.size=[13, 14]"),
    )
    assert_study_result(first_process, expected_result)
    assert json.loads(second_process.communicate(timeout=200)[0])["jobs"]["failed"] == 0
    assert set(Counter(summary.run for summary in nahas.runs()).values()) == {1}
    assert (len(nahas.runs()), len(nahas.studies())) == (JOB_COUNT + 8, 2)

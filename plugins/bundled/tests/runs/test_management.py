"""`runs --where --sort`, `train --tag` and `rm`."""

import json
import operator
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
import sqlalchemy as sa
from alembic import command
from hypothesis import given, strategies as st
from support import INLINE_RIDGE_SETTINGS, ROOT, invoke_cli, simulate_frame

import nahas_core as nahas
from nahas_core.store import schema
from nahas_core.store.database import _build_alembic_config
from nahas_core.store.runs import RunStore
from nahas_runs.query import find_runs

INLINE_ENGINE = {"study.engine": "inline"}


def train_run(settings=None, **options):
    return nahas.train(simulate_frame(), INLINE_RIDGE_SETTINGS | (settings or {}), **options).run


def list_ids(*where, **options):
    return [summary.run for summary in nahas.runs(where=where, **options)]


@pytest.mark.usefixtures("any_database")
def test_filters_and_sorting():
    simulate_frame().to_csv("AAA_1h.csv", index=False)
    options = "--set=model.name=ridge", "--set=study.engine=inline", "--set=window.size=24"
    output = invoke_cli("train", "AAA_1h.csv", *options, "--tag=7", "--tag=Ação 100%", "--json")
    tagged = json.loads(output)["run"]
    small, medium = train_run({"window.size": 4}), train_run(tags=["b", "B"])
    expected_matches = {
        "symbol=AAA": [tagged],
        "symbol!=AAA": [medium, small],
        "tag=7": [tagged],
        "tag=b": [medium],
        "tag=Ação 100%": [tagged],
        "tag~%": [tagged],
        "data~aaa_": [tagged],
        "window.size = 4": [small],
        "train.online=false": [medium, small, tagged],
        "data.indicators=[ ]": [medium, small, tagged],
        "created<2020-01-01": [],
        "tag=' OR 1=1 --": [],
    }
    assert {condition: list_ids(condition) for condition in expected_matches} == expected_matches
    assert list_ids("model=ridge", "window.size>4", sort="window.size") == [medium, tagged]
    assert list_ids(sort="-tag", limit=2) == [medium, tagged]
    assert list_ids(sort="symbol") == [tagged, medium, small]
    row = invoke_cli("runs", "--where=symbol=AAA", "--sort", "-rmse").splitlines()[2].split()
    assert {tagged, "AAA", "ridge", "7,"} <= set(row)


def test_pages_match_filtering_and_sorting_in_python():
    sizes = {train_run({"window.size": size}): size for size in (3, 4, 5, 6, 7)}
    scores = {run: nahas.show(run).test.return_r2 for run in sizes}
    comparisons = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}

    @given(st.sampled_from(list(comparisons)), *[st.integers(0, 8)] * 3)
    def check_page(symbol, size, offset, limit):
        matches = [run for run in sizes if comparisons[symbol](sizes[run], size)]
        page = find_runs(RunStore(), [f"window.size{symbol}{size}"], "return_r2", limit, offset)
        assert [run.run for run in page] == sorted(matches, key=scores.get)[offset:][:limit]

    @given(st.sampled_from(["tag", "created", "rmse"]), st.sampled_from("=<~"), st.text())
    def check_any_value(key, symbol, text):
        with suppress(nahas.NahasError):
            assert set(list_ids(key + symbol + text)) <= sizes.keys()

    check_page()
    check_any_value()


def test_invalid_arguments_name_the_cause():
    train_run()
    with pytest.raises(nahas.NahasError, match=r"Did you mean window\.size"):
        list_ids("window.sise=4")
    with pytest.raises(nahas.NahasError, match="takes a number"):
        list_ids("rmse<low")
    with pytest.raises(nahas.NahasError, match="such as model=ridge"):
        list_ids("ridge")
    with pytest.raises(nahas.NahasError, match="printable"):
        train_run(tags="two\nlines")


@pytest.mark.parametrize(
    ("arguments", "forbidden_modules"),
    [
        (["-c", "import nahas_core; nahas_core.runs(where='rmse>0')"], {"numpy", "pydantic"}),
        (["-m", "nahas_core", "runs"], {"numpy"}),  # Typer validates options with pydantic.
    ],
)
def test_listing_avoids_slow_imports(arguments, forbidden_modules):
    train_run()
    arguments = [sys.executable, "-X", "importtime", *arguments]
    process = subprocess.run(arguments, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert modules & {"sqlalchemy", *forbidden_modules} == {"sqlalchemy"}


@pytest.mark.usefixtures("any_database")
def test_upgrade_indexes_runs_of_release_0_2(home):
    shutil.unpack_archive(ROOT / "tests/fixtures/format-2.zip", home)
    old_engine = sa.create_engine(f"sqlite:///{home / 'nahas.db'}", poolclass=sa.NullPool)
    with old_engine.connect() as connection:
        rows = connection.execute(schema.runs.select()).mappings().all()
    if not RunStore().database.file:
        with RunStore().database._engine.begin() as connection:
            command.upgrade(_build_alembic_config(connection), "0003")
            connection.execute(schema.runs.insert(), [dict(row) for row in rows])
    expected = {row["id"] for row in rows if row["id"].startswith("ridge")}
    assert set(list_ids("model=ridge", "symbol=SIM", "window.size>0")) == expected
    assert len(list_ids()) == len(rows)


@pytest.mark.usefixtures("any_database")
def test_deleted_run_still_counts_as_earlier_run(home):
    run = train_run({"split.train": 0.5, "split.validation": 0.1})
    assert "Deleted 1 run" in invoke_cli("rm", run)
    assert list_ids() == list(home.glob("runs/*")) == []
    inner_bars = simulate_frame()[:550]  # Its test bars are strictly inside the deleted run's.
    assert nahas.train(inner_bars, INLINE_RIDGE_SETTINGS).earlier_runs == 1
    assert nahas.train(simulate_frame(seed=5), INLINE_RIDGE_SETTINGS).earlier_runs == 0


def test_removal_keeps_files_that_another_home_deleted_from_shared_database(home, monkeypatch):
    monkeypatch.setenv("NAHAS_DATABASE_URL", f"sqlite:///{home.parent / 'shared.db'}")
    run, damaged_run = train_run(), train_run()
    with monkeypatch.context() as patch:
        patch.setenv("NAHAS_HOME", str(home.parent / "other"))
        nahas.rm(run)
    (home / "runs" / damaged_run / "test.safetensors").write_bytes(b"")
    nahas.rm(damaged_run)
    assert [path.name for path in home.glob("runs/*")] == [run]


def test_reindex_restores_count_of_deleted_runs(home):
    nahas.rm(train_run())
    (home / "nahas.db").unlink()
    nahas.reindex()
    assert nahas.show(train_run()).earlier_runs == 1


def test_needed_run_is_refused_and_nothing_is_deleted(prices):
    previous, current, parent = train_run(), train_run(), train_run()
    child = train_run(parent=parent)
    streamed = nahas.train(prices, INLINE_RIDGE_SETTINGS).run
    stream = nahas.live(streamed, settings=INLINE_ENGINE, once=True).stream
    for run in (previous, current):
        nahas.promote(run, "prod")
    causes = {previous: "name prod", "prod": "name prod", parent: "parent", streamed: "retire"}
    spare = train_run()
    for target, cause in causes.items():
        with pytest.raises(nahas.NahasError, match=cause):
            nahas.rm([spare, target])
    assert len(list_ids()) == 6
    nahas.status(retire=stream)
    nahas.rm([parent, child, streamed, spare])
    assert list_ids() == [current, previous]
    assert nahas.status() == []


def test_study_is_deleted_with_the_jobs_that_nothing_else_needs():
    def run_study(sizes):
        settings = {"study.grid": {"window.size": sizes}, "split.folds": 1, "study.seeds": [0]}
        return nahas.study(simulate_frame(), INLINE_RIDGE_SETTINGS | settings)

    first, second = run_study([4, 5]), run_study([5, 6])
    (own_job,), (shared_job,) = list_ids("window.size=4"), list_ids("window.size=5")
    with pytest.raises(nahas.NahasError, match=f"job of {first.study}"):
        nahas.rm(own_job)
    result = nahas.rm(first)
    assert (result.runs, list(result.kept)) == ([own_job], [shared_job])
    assert [summary.study for summary in nahas.studies()] == [second.study]
    assert run_study([4, 5]).jobs.done == 1
    nahas.rm(second.study)
    assert nahas.export(own_job).size  # Its earlier deletion does not apply to the new job.


@pytest.mark.parametrize("function", ["_insert_tombstones", "shutil.rmtree"])
def test_killed_removal_leaves_run_whole_or_gone(home, function):
    run, other_run = train_run(), train_run()
    script = f"""
import os, signal, nahas_runs.removal as module
def kill_process(first_argument, *arguments, **options):
    if not isinstance(first_argument, os.PathLike) or first_argument.exists():
        os.kill(os.getpid(), signal.SIGKILL)
module.{function} = kill_process
module.rm({run!r})"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert (run in list_ids()) == (function == "_insert_tombstones")
    assert all(nahas.export(run_id).size for run_id in list_ids())
    nahas.rm(list_ids())
    assert [*home.glob("runs/*"), *home.glob(f"**/{other_run}"), *home.glob(f"**/{run}")] == []
    assert nahas.show(train_run()).earlier_runs == 2

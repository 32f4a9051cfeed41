"""Stores from earlier releases load completely. Each plugin's tests check its own runs."""

import json

import pytest
from releases import FORMAT_VERSIONS, INLINE_ENGINE, check_stored_forecasts, unpack_fixture

import nahas_core as nahas
from nahas_core.config.tree import flatten_config
from nahas_core.store.formats import upgrade_result


def is_superset(loaded, saved):
    """Return whether `loaded` contains all of `saved`. Later releases may add fields."""
    if isinstance(saved, dict):
        return all(is_superset(loaded[key], value) for key, value in saved.items())
    if isinstance(saved, list):
        return all(is_superset(*pair) for pair in zip(loaded, saved, strict=True))
    return loaded == saved


@pytest.mark.parametrize("version", FORMAT_VERSIONS)
def test_stored_runs_load_and_reproduce_forecasts(version, home):
    assert check_stored_forecasts(version, home, []) == {"ridge"}
    run_directories = sorted((home / "runs").iterdir())
    assert [directory.name for directory in run_directories] == sorted(
        summary.run for summary in nahas.runs()
    )
    assert len(nahas.export(nahas.studies()[0].study)) == 2
    for run_directory in run_directories:
        saved = json.loads((run_directory / "run.json").read_text())["result"]
        # A stored series' interval and venue are filled in where the config left them unset.
        if data := saved.get("config", {}).get("data"):
            saved["config"]["data"] = {key: data[key] for key in data if data[key] is not None}
        assert is_superset(nahas.show(run_directory.name).model_dump(mode="json"), saved)
        assert len(nahas.export(run_directory.name)) == 2 * saved["test"]["n"]


@pytest.mark.parametrize("version", [1, 2])
def test_stored_verdicts_name_the_first_rule(version, home):
    unpack_fixture(version, home)
    names = [nahas.studies()[0].study, *(summary.run for summary in nahas.runs())]
    assert {nahas.show(name).verdict.rule_version for name in names} == {1}


@pytest.mark.parametrize("version", FORMAT_VERSIONS[1:])
def test_alias_history_loads_and_live_stream_resumes(version, home):
    bars = unpack_fixture(version, home)
    (name,) = nahas.names()
    assert [event.action for event in name.history] == ["promote", "promote", "rollback"]
    before = nahas.export("prod", live=True)
    assert [stream.stale for stream in nahas.status("prod")] == [True]
    status = nahas.live("prod", settings=INLINE_ENGINE, once=True)
    after = nahas.export("prod", live=True)
    assert len(before) == 12
    columns = before.dropna(axis=1, how="all").columns  # Format 2 stored no symbol.
    assert after[:9][columns].equals(before[:9][columns])
    assert list(status.alarms) == ["decay", "early_decay", "var", "crps"]
    assert list(after.origin[::2]) == list(bars.time[299:])
    expected = nahas.predict("prod", settings=INLINE_ENGINE).forecasts[0].quantiles
    assert status.latest[0].quantiles == pytest.approx(expected, rel=1e-12)


def test_stored_file_run_keeps_splits_and_padding(home):
    unpack_fixture(2, home)
    documents = (json.loads(path.read_text())["result"] for path in home.glob("runs/*/run.json"))
    document = next(document for document in documents if "config" in document)
    document["config"]["data"]["source"] = "file"
    data = upgrade_result(document, 2)["config"]["data"]
    assert (data["adjust"], data["clean"]) == (False, False)


def test_config_keys_match_latest_format(home):
    """Otherwise an older run would load with today's default for it."""
    unpack_fixture(FORMAT_VERSIONS[-1], home)
    for summary in nahas.runs():
        stored_run = nahas.show(summary.run)
        if (
            summary.model == "ridge"
            and not stored_run.parent
            and "nahas-gamlss" not in stored_run.versions
        ):
            new_run = nahas.train(None, stored_run.config | INLINE_ENGINE)
            assert flatten_config(new_run.config).keys() == flatten_config(stored_run.config).keys()

"""A study as the argument of other commands: complete, interrupted or damaged."""

import pytest
from support import INLINE_RIDGE_SETTINGS, run_cli, simulate_frame

import nahas_core as nahas

BARS = simulate_frame(1500, process="ar1", phi=0.3)
DESIGN = INLINE_RIDGE_SETTINGS | {"split.folds": 2, "study.seeds": [3, 4]}
GRID = DESIGN | {"study.grid": {"normalizer.y": ["anchored", "zscore"]}}


def test_study_id_and_latest_resolve_to_selected_run():
    study = nahas.study(BARS, GRID)
    assert "newest fold, first seed" in run_cli("promote", "latest", "prod").stderr
    run = nahas.show("prod")
    assert (run.config["normalizer"]["y"], run.setup.fold, run.setup.seed) == ("anchored", 2, 3)
    assert nahas.predict(study.study, BARS, {"study.engine": "inline"}).run == run.run


def test_several_comparisons_list_their_selected_runs():
    study = nahas.study(BARS, DESIGN | {"study.grid": {"window.horizon": [1, 2]}})
    message = run_cli("promote", study.study, "prod", status=2).stderr
    assert all(item.selected[-1].runs[0] in message for item in study.comparisons)


@pytest.mark.parametrize("settings", [GRID, GRID | {"study.trials": 2}], ids=["grid", "search"])
def test_interrupted_study_is_not_exported(monkeypatch, settings):
    def raise_interrupt(description, completed_count, total_count):
        if completed_count == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr("nahas_core.reporting.progress.ignore_progress", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        nahas.study(BARS, settings)
    (summary,) = nahas.studies()
    assert summary.labels == [None]
    assert nahas.show(summary.study).verdict is None
    assert "incomplete" in run_cli("export", summary.study, "--latex", status=2).stderr
    with pytest.raises(nahas.NahasError, match="incomplete"):
        nahas.export(summary.study)


@pytest.mark.parametrize("filename", ["model.safetensors", "test.safetensors", "run.json"])
def test_damaged_job_is_trained_again(home, filename):
    study = nahas.study(BARS, GRID)
    path = home / "runs" / study.leaderboard[0].runs[0] / filename
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    resumed = nahas.study(BARS, GRID)
    assert (resumed.jobs.done, resumed.jobs.reused) == (1, 7)
    assert resumed.leaderboard == study.leaderboard

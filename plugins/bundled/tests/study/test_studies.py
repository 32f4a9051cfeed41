"""`study` and `compare`."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import open_page
from slow_plugin import SOURCE as SLOW_PLUGIN_SOURCE
from support import (
    INLINE_RIDGE_SETTINGS,
    RIDGE_SETTINGS,
    install_plugin,
    run_cli,
    run_cli_json,
    simulate_frame,
)

import nahas_core as nahas
from nahas_core.application import ResultStore
from nahas_core.models.ridge import RidgeTrainer
from nahas_study.cli import _label_models
from nahas_study.selection import METRICS

BARS = simulate_frame(1500, process="ar1", phi=0.3)
BASE_SETTINGS = {
    **INLINE_RIDGE_SETTINGS,
    "split.folds": 3,
    "split.test_size": 100,
    "study.seeds": [0],
}
WINDOW_GRID = {"study.grid": {"window.size": [4, 12, 30]}}


def run_study(settings, bars=BARS, **options):
    return nahas.study(bars, {**BASE_SETTINGS, **settings}, **options)


def perturb_prices(bars, rows):
    bars = bars.copy()
    prices = ["open", "high", "low", "close"]
    factors = np.random.default_rng(0).uniform(0.5, 2, (len(bars[rows]), 1))
    bars.loc[bars.index[rows], prices] *= factors
    return bars


@pytest.mark.parametrize("scheme", ["expanding", "rolling"])
def test_all_window_sizes_are_scored_on_identical_contiguous_bars(scheme):
    result = run_study({**WINDOW_GRID, "split.scheme": scheme, "window.horizon": 2})
    for row in result.leaderboard:
        runs = [*map(nahas.show, row.runs)]
        assert {run.setup.window for run in runs} == {row.values["window.size"]}
        origins = pd.concat(map(nahas.export, row.runs)).origin.unique()
        assert list(origins) == list(BARS.time[-302:-2])
        assert (
            np.diff([run.train.n for run in runs]).tolist() == [100 * (scheme == "expanding")] * 2
        )
        for setup in (run.setup for run in runs):
            embargo = pd.Timestamp(setup.test.start) - pd.Timestamp(setup.validation.end)
            assert embargo == pd.Timedelta(hours=setup.window + 1)
    assert len({row.return_r2 for row in result.leaderboard}) == 3


def get_selections(result):
    return [(selection.name, selection.validation) for selection in result.selected]


@pytest.mark.parametrize("metric", METRICS)
def test_selection_optimizes_metric_independently_of_last_test_split(metric):
    settings = {**WINDOW_GRID, "study.metric": metric}
    settings["distribution.method"] = "conformal" if metric == "crps" else "none"
    before, after = (
        run_study(settings),
        run_study(settings, perturb_prices(BARS, slice(-100, None))),
    )
    assert get_selections(after) == get_selections(before)
    assert after.jobs.reused == 0
    assert after.selected[-1].return_r2 != before.selected[-1].return_r2
    best = min if metric in ("return_mse", "return_mae", "crps") else max
    assert before.selected[-1].validation == best(row.validation for row in before.leaderboard)
    assert before.leaderboard[0].name == before.selected[-1].name


def test_validation_score_is_cumulative_mean_on_common_origins():
    result = run_study(WINDOW_GRID)
    by_size = {row.values["window.size"]: row for row in result.leaderboard}
    means = []
    for short_window_run, long_window_run in zip(by_size[4].runs, by_size[30].runs, strict=True):
        forecasts = ResultStore().load_forecasts(short_window_run, "validation")
        errors = ((forecasts.forecast - forecasts.actual)[:, 0] / forecasts.last) ** 2
        means.append(errors[: nahas.show(long_window_run).validation.n].mean())
    assert by_size[4].validation == pytest.approx(np.mean(means))


SEARCH = {
    "study.trials": 14,
    "study.search": {"model.penalty": {"low": 1e-3, "high": 100, "log": True}},
    "study.grid": {"window.size": [4, 8]},
}


def test_search_is_independent_of_test_data_and_resumable():
    initial = run_study(SEARCH)
    assert len(initial.leaderboard) == 14
    assert initial.jobs.done == 42
    other = run_study(SEARCH, perturb_prices(BARS, slice(-300, None)))
    assert {row.name for row in other.leaderboard} == {row.name for row in initial.leaderboard}
    assert get_selections(other)[0] == get_selections(initial)[0]
    longer = run_study(SEARCH | {"study.trials": 17})
    assert (longer.jobs.reused, longer.jobs.done) == (42, 9)


def test_resume_reuses_jobs_and_runs_only_new_grid_values(tmp_path):
    BARS.to_csv("a.csv", index=False)
    initial, resumed = run_study(WINDOW_GRID, "a.csv"), run_study(WINDOW_GRID, "a.csv")
    assert (initial.jobs.done, resumed.jobs.done, resumed.jobs.reused) == (9, 0, 9)
    assert resumed.study == initial.study
    assert resumed.comparisons == initial.comparisons
    extended = run_study(
        {"study.grid": {"window.size": [4, 12, 30, 8]}}, Path("a.csv").rename("b.csv")
    )
    assert (extended.jobs.done, extended.jobs.reused) == (3, 9)
    perturb_prices(BARS, slice(5, 6)).to_csv("b.csv", index=False)
    assert run_study(WINDOW_GRID, "b.csv").jobs.reused == 0
    assert [entry.study for entry in nahas.studies()][-1] == initial.study


def test_invalid_configurations_are_reported_before_training(home):
    grid = {"study.grid": {"window.size": [4, 500, 1], "data.indicators": [[], ["rsi"]]}}
    with pytest.raises(nahas.NahasError, match=r"(?s)4 of 6.*size=500.*Fold 1 leaves.*size=1,"):
        run_study(grid)
    dry_run_result = run_study(grid | {"study.skip_invalid": True}, dry_run=True)
    assert not home.exists()
    result = run_study(grid | {"study.skip_invalid": True})
    assert {job.run for job in dry_run_result.planned} == {entry.run for entry in nahas.runs()}
    assert (len(result.notes), result.jobs.done) == (4, 6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"study.grid": {"window.sise": [4]}}, "Did you mean window.size"),
        ({"study.grid": {"window.size": 4}}, "needs a list"),
        ({"study.grid": {"train.seed": [1, 2]}}, "study.seeds"),
        ({"study.grid": {"model.penalty": [*range(1, 70_000)]}}, "the limit is"),
        ({"study.grid": {"train": [{"seed": 1}, {"seed": 2}]}}, "study.seeds"),
        ({"study.grid": {"data.path": ["a.csv", "b.csv"]}}, "Both a DataFrame and data.path"),
        ({"study.trials": 2, "study.search.window.size": {"low": 4.0, "high": 9.0}}, "No trial"),
        ({"study.metric": "rmse"}, "Known: return_mse"),
        ({"study.wokers": 2}, "Did you mean study.workers"),
        ({"study.search": {"window.size": {"low": 4, "high": 9}}}, "study.trials"),
        ({"study.trials": 2, "study.search": {"window.horizon": {"low": 1, "high": 9}}}, "grid"),
        ({"split.test_size": 600}, "too few for 3 folds"),
    ],
)
def test_invalid_study_config_raises_descriptive_error(settings, message):
    with pytest.raises(nahas.NahasError, match=message):
        run_study(settings)


def test_grid_parameter_applies_only_to_components_that_define_it():
    grid = {"normalizer.name": ["global", "local"], "normalizer.y": ["anchored", "zscore"]}
    names = {row.name for row in run_study({"study.grid": grid}).leaderboard}
    local = "normalizer.name=local, normalizer.y="
    assert names == {"normalizer.name=global", f"{local}anchored", f"{local}zscore"}


def test_data_and_horizon_form_separate_comparisons():
    for name, seed in (("a.csv", 1), ("b.csv", 2)):
        simulate_frame(1500, seed=seed).to_csv(name, index=False)
    grid = {"data.path": ["a.csv", "b.csv"], "window.horizon": [1, 3], "window.size": [4, 8]}
    result = run_study({"study.grid": grid}, None)
    assert [len(comparison.leaderboard) for comparison in result.comparisons] == [2] * 4
    assert result.verdict is None
    assert all(comparison.evaluation for comparison in result.comparisons)


def test_job_failures_are_isolated_and_out_of_memory_is_retried(site):
    install_plugin(site, "slow", SLOW_PLUGIN_SOURCE)
    faults = ["wait", "die", "raise", "memory", "none"]
    settings = {**RIDGE_SETTINGS, "model.name": "slow", "split.folds": 1, "study.seeds": [0]}
    settings |= {"study.timeout": 5, "study.workers": 2}
    result = nahas.study(BARS, settings | {"study.grid": {"model.fault": faults}})
    errors = {
        failure.name.removeprefix("model.fault="): failure.error for failure in result.failures
    }
    assert (result.jobs.done, sorted(errors)) == (1, sorted(faults[:4]))
    assert "study.timeout" in errors["wait"]
    assert "Out of memory" in errors["memory"]
    assert nahas.show(result.study).failures == result.failures
    assert "ZeroDivisionError" in Path(result.report).read_text()
    Path("retried").unlink()
    assert nahas.study(BARS, settings | {"model.fault": "memory_once"}).jobs.done == 1


def test_report_is_refreshed_while_jobs_run(monkeypatch):
    pages = []
    monkeypatch.setattr("nahas_study.runner.REFRESH_SECONDS", 0)
    monkeypatch.setattr(
        ResultStore, "write_report", lambda store, name, html: pages.append(html) or name
    )
    run_study(WINDOW_GRID)
    assert 'http-equiv="refresh"' in pages[0]
    assert "8 pending" in pages[1]
    assert 'http-equiv="refresh"' not in pages[-1]


def test_report_and_exports_escape_user_text():
    column_name = r"=<b>50%_\x</b>&"
    BARS.assign(**{column_name: BARS.volume}).to_csv("a.csv", index=False)
    Path("s.toml").write_text(
        f"""data.path = "a.csv"
        model.name = "ridge"
        split = {{ folds = 2, test_size = 300 }}
        study.seeds = [0, 1]
        [study.grid]
        window.size = [4, 8]
        "data.columns" = ['close', '{column_name}']"""
    )
    result = run_cli_json("study", "s.toml")
    assert result["verdict"]["label"] == "skill"
    assert result["jobs"]["done"] == 16
    assert run_cli_json("show", result["study"]) == result
    with open_page(result["report"]) as page:
        text = page.inner_text("body")
        assert text.startswith("Skill")
        assert column_name in text
        assert not page.locator("b").count()
        assert column_name in page.locator(".xtick").all_text_contents()
    table = pd.read_csv(io.StringIO(run_cli("export", result["study"]).stdout))
    assert set(table["data.columns"]) == {"close", f"'{column_name}"}
    assert table.return_r2.tolist() == pytest.approx(
        [row["return_r2"] for row in result["leaderboard"]]
    )
    latex = run_cli("export", result["study"], "--latex").stdout
    assert r"=\textless{}b\textgreater{}50\%\_\textbackslash{}x" in latex
    assert latex.count(r" \\") == 5
    assert latex.isascii()


def test_compare_reproduces_a_study_from_its_runs():
    result = run_study({**WINDOW_GRID, "study.seeds": [0, 1]})
    compared = nahas.compare([entry.run for entry in nahas.runs()])
    assert compared.verdict == result.verdict
    assert get_selections(compared) == get_selections(result)
    assert not compared.notes


def test_compare_reports_differing_inputs_and_test_periods():
    base = nahas.train(BARS, INLINE_RIDGE_SETTINGS).run
    other = nahas.train(BARS[:-50], {**INLINE_RIDGE_SETTINGS, "data.columns": ["close"]}).run
    compared = nahas.compare([base, other])
    assert "differ in their inputs" in compared.notes[0]
    assert "Test times differ" in compared.notes[-1]
    assert compared.comparisons[0].evaluation.test.n == nahas.show(base).test.n - 50
    unrelated = nahas.train(simulate_frame(1500, seed=9), INLINE_RIDGE_SETTINGS).run
    assert "2 separate comparisons" in run_cli("compare", base, unrelated).stdout


def test_compare_concatenates_folds_to_match_single_run():
    (row,) = run_study({}).leaderboard
    single = nahas.train(BARS, {**INLINE_RIDGE_SETTINGS, "window.size": 4})
    (comparison,) = nahas.compare([single.run, *row.runs]).comparisons
    assert {tuple(entry.runs) for entry in comparison.leaderboard} == {
        (single.run,),
        tuple(row.runs),
    }
    assert comparison.evaluation.test.n == single.test.n


def test_equivalent_grid_points_are_deduplicated():
    windows = [{"size": np.int64(4), "horizon": 1}, {"size": 8}]
    result = run_study(
        {"study.grid": {"window": windows, "train.learning_rate": np.array([0.1, 0.2])}}
    )
    assert result.verdict
    assert [row.values for row in result.leaderboard if len(row.values) > 1] == []
    assert result.jobs.done == 6


def test_interrupted_study_stores_partial_result(monkeypatch):
    def raise_interrupt(self, run, status):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("nahas_study.runner.StudyRunner._finish_job", raise_interrupt)
        run_study(WINDOW_GRID)
    assert nahas.studies()[0].jobs["pending"]
    assert run_study(WINDOW_GRID).jobs.reused == 1


def test_model_that_ignores_the_seed_is_fitted_once_per_fold(monkeypatch):
    fit_calls, original_fit = [], RidgeTrainer.fit

    def record_fit(*arguments):
        fit_calls.append(arguments)
        return original_fit(*arguments)

    monkeypatch.setattr(RidgeTrainer, "fit", record_fit)
    (row,) = nahas.study(BARS, BASE_SETTINGS | {"study.seeds": [0, 7]}).leaderboard
    runs = [nahas.show(run_id) for run_id in row.runs]
    assert len(fit_calls) == 3
    assert [(run.setup.seed, run.config["train"]["seed"]) for run in runs] == [(0, 0), (7, 7)] * 3


def test_models_with_one_name_in_two_files_are_both_kept():
    labels = _label_models(["a.py:Net", "b.py:Net", "b.py:Wide", "ridge"])
    assert list(labels) == ["a.py:Net", "b.py:Net", "Wide", "ridge"]

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import open_page
from support import INLINE_RIDGE_SETTINGS, run_cli, run_cli_json, simulate_frame

import nahas_core as nahas


def build_table(forecast, bar_count=20_000, **simulation_options):
    """Return a forecast table. `forecast` maps the closes to each bar's one-step forecast."""
    prices = simulate_frame(bar_count, **simulation_options)
    predictions = forecast(prices.close).shift()
    return pd.DataFrame({"time": prices.time, "actual": prices.close, "forecast": predictions})


def build_ar1_forecaster(coefficient):
    return lambda close: close * (1 + coefficient * close.pct_change())


SIGNAL_LABELS = ("skill", "information")
NOISE = np.random.default_rng(1).normal(size=20_000)


def test_noisy_naive_forecast_is_flagged_despite_high_r2():
    result = nahas.judge(build_table(lambda close: close * (1 + 0.0005 * NOISE)))
    assert result.test.r2 > 0.99
    assert result.verdict.copies_persistence


@pytest.mark.parametrize("seed", range(5))
def test_drift_forecast_has_no_skill(seed):
    result = nahas.judge(build_table(lambda close: close * 1.0005, drift=0.0005, seed=seed))
    assert result.tests.diebold_mariano.statistic < -3
    assert result.verdict.label == "no_evidence"


@pytest.mark.parametrize(("coefficient", "label"), [(0.15, "skill"), (0.6, "information")])
def test_overscaled_signal_is_labeled_information(coefficient, label):
    verdict = nahas.judge(build_table(build_ar1_forecaster(coefficient), process="ar1")).verdict
    assert (verdict.label, verdict.too_good) == (label, False)


@pytest.mark.parametrize(
    ("forecast", "expected_text"),
    [
        (lambda close: close.shift(-1), "shifted by a bar"),
        (lambda close: close.shift(-2), "the bar after"),
        (lambda close: close.rolling(5, center=True).mean(), "a centered average"),
    ],
)
def test_look_ahead_is_flagged(forecast, expected_text):
    verdict = nahas.judge(build_table(forecast, 2000)).verdict
    assert verdict.too_good
    assert verdict.sentence.startswith("Too good")
    assert expected_text in verdict.sentence


def test_strong_causal_signal_is_not_flagged():
    assert not nahas.judge(
        build_table(build_ar1_forecaster(0.7), 2000, process="ar1", phi=0.7)
    ).verdict.too_good


@pytest.mark.parametrize(
    "settings",
    [{}, {"window.horizon": 5}, {"data.changes": "absolute"}, {"split.embargo": 0}],
    ids=str,
)
def test_judging_an_export_reproduces_the_run(settings):
    run = nahas.train(
        simulate_frame(3000, process="ar1").drop(index=[2900]),
        {**INLINE_RIDGE_SETTINGS, **settings},
    )
    Path("f.csv").write_text(run_cli("export", run.run).stdout)
    judged = nahas.judge("f.csv")
    for field in ("verdict", "test", "tests", "mimicry", "costs", "steps"):
        assert getattr(judged, field) == getattr(run, field)
    assert nahas.show(judged.run) == judged


def test_nixtla_table_is_corrected_for_multiple_comparisons():
    prices = simulate_frame(3000, process="ar1", phi=0.3)
    step_frames = [
        pd.DataFrame(
            {
                "unique_id": "BTC",
                "ds": prices.time.shift(-step),
                "cutoff": prices.time,
                "y": prices.close.shift(-step),
                "Naive": prices.close,
                "AR": build_ar1_forecaster(0.3)(prices.close),
                "AR-lo-90": 0.9 * prices.close,
            }
        )[1:-2:2]
        for step in (1, 2)
    ]
    pd.concat(step_frames).to_csv("cv.csv")
    result = run_cli_json("judge", "cv.csv")
    assert (result["setup"]["model"], result["setup"]["horizon"]) == ("AR", 2)
    assert {name: verdict["label"] for name, verdict in result["verdicts"].items()} == {
        "AR": "skill",
        "Naive": "no_evidence",
    }
    assert [row["beats_persistence"] for row in result["leaderboard"]] == [True, False]
    with open_page(result["report"]) as page:
        assert "divided by 2" in page.inner_text(".verdict")


def test_best_of_many_null_forecasts_has_no_skill():
    naive_table = build_table(lambda close: close, 1000)
    rng = np.random.default_rng(0)
    null_forecasts = {
        f"m{i}": naive_table.forecast * (1 + 4e-4 * rng.normal(size=1000)) for i in range(150)
    }
    wide_table = naive_table.drop(columns="forecast").join(pd.DataFrame(null_forecasts))
    joint_result = nahas.judge(wide_table)
    assert joint_result.verdict.label not in SIGNAL_LABELS
    assert (
        nahas.judge(wide_table, columns=[joint_result.setup.model]).verdict.label in SIGNAL_LABELS
    )


def test_localized_csv_gives_same_test_statistics():
    original = build_table(build_ar1_forecaster(0.15), 500, process="ar1")
    localized = original[::-1].rename(
        columns={"time": "Data", "actual": "Real", "forecast": "Previsão"}
    )
    text = localized.to_csv(sep=";", decimal=",", index=False, date_format="%d/%m/%Y %H:%M")
    text = text.replace("\n", "\n;R$;R$\n", 1)
    Path("f.csv").write_text(f"Resultados\n\n{text}", encoding="cp1252")
    assert nahas.judge("f.csv").tests == nahas.judge(original.set_index("time")).tests


VALID_TABLE = build_table(build_ar1_forecaster(0.1), 100)


@pytest.mark.parametrize(
    ("invalid_table", "message"),
    [
        (VALID_TABLE.drop(columns="actual"), "no actual column"),
        (VALID_TABLE.drop(columns="forecast"), "no forecast column"),
        (VALID_TABLE[:15], "13 usable origins"),
        (
            VALID_TABLE.assign(actual=VALID_TABLE.actual.pct_change()),
            'data.changes = "returns"',
        ),
        (VALID_TABLE.assign(origin=VALID_TABLE.time), "must precede the forecast time"),
        (VALID_TABLE.assign(origin=VALID_TABLE.time - pd.Timedelta("5h")), "skips bars"),
        (
            VALID_TABLE.assign(last=VALID_TABLE.actual.shift(24)),
            "is not the actual value at its origin",
        ),
        (VALID_TABLE.assign(forecast=0.001), "Forecasts must be prices"),
        (VALID_TABLE.assign(step=2), "needs a column `origin`"),
        (pd.concat([VALID_TABLE, VALID_TABLE.assign(forecast=100.0)]), "two values of forecast"),
        (pd.concat([VALID_TABLE, VALID_TABLE.assign(actual=100.0)]), "one series at a time"),
        (VALID_TABLE.assign(forecast=np.inf), "infinite"),
    ],
)
def test_invalid_table_raises_specific_error(invalid_table, message, home):
    with pytest.raises(nahas.NahasError, match=re.escape(message)):
        nahas.judge(invalid_table)
    assert not home.exists()


@pytest.mark.usefixtures("any_database")
def test_earlier_runs_on_the_same_bars_are_counted():
    bars = simulate_frame(2000)
    assert nahas.train(bars, INLINE_RIDGE_SETTINGS).earlier_runs == 0
    assert nahas.train(simulate_frame(2000, seed=1), INLINE_RIDGE_SETTINGS).earlier_runs == 0
    assert nahas.train(bars[:1000], INLINE_RIDGE_SETTINGS).earlier_runs == 0
    assert nahas.train(bars[:1900], INLINE_RIDGE_SETTINGS).earlier_runs == 1
    table = build_table(build_ar1_forecaster(0.1), 2000)[1800:1850]
    assert nahas.judge(table).earlier_runs == 2
    assert "2 other runs" in run_cli("show", "latest").stdout


def test_missing_rows_do_not_give_naive_forecast_skill():
    complete_table = build_table(lambda close: close, 4000)
    result = nahas.judge(complete_table.sample(frac=0.97, random_state=0))
    assert result.test.return_r2 == 0
    assert result.setup.origins_left_out > 100


def test_non_forecast_columns_are_ignored_and_listed():
    extra_columns = {
        "Lo.80": 0.99 * VALID_TABLE.forecast,
        "APE": 0.3,
        "mean_se": 1.0,
        "Drift": VALID_TABLE.forecast,
    }
    result = nahas.judge(VALID_TABLE.assign(**extra_columns, arima_p1_q1=VALID_TABLE.forecast))
    assert set(result.verdicts) == {"forecast", "Drift", "arima_p1_q1"}
    assert result.setup.columns_passed_over == ["Lo.80", "APE", "mean_se"]

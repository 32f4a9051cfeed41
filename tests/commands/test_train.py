"""`train`, and the commands that read its runs."""

import io

import pandas as pd
import pytest
from support import (
    INLINE_RIDGE_SETTINGS,
    RIDGE_SETTINGS,
    format_set_options,
    get_shared_path,
    run_cli,
    run_cli_json,
    simulate_frame,
)

import nahas_core as nahas


def test_train_runs_show_export_and_predict_agree(prices):
    settings = {**RIDGE_SETTINGS, "window.horizon": 2, "data.indicators": "ema(10), rsi"}
    settings |= {"data.start": "2020-01-03"}
    result = run_cli_json("train", prices, *format_set_options(settings))
    assert run_cli_json("show", result["run"][:9]) == result
    assert [summary["run"] for summary in run_cli_json("runs")] == [result["run"]]
    assert result["verdict"]["sentence"][:40] in run_cli("show", "latest").stdout

    text = run_cli("export", result["run"]).stdout
    assert text.startswith("origin,time,step,last,actual,forecast,drift,next_open\n")
    exported = pd.read_csv(io.StringIO(text))
    assert exported.forecast.tolist() == nahas.export("latest").forecast.tolist()
    assert ((exported.forecast - exported.actual) ** 2).mean() == pytest.approx(
        result["test"]["mse"]
    )

    stored = exported[exported.origin == exported.origin[40]]
    bars = simulate_frame()
    bars[bars.time <= stored.origin.iloc[0]].to_csv("truncated.csv", index=False)
    predicted = pd.DataFrame(
        run_cli_json("predict", result["run"], "--data", "truncated.csv")["forecasts"]
    )
    assert predicted.time.tolist() == stored.time.tolist()
    assert predicted.forecast.tolist() == pytest.approx(stored.forecast.tolist(), rel=1e-12)


def test_btc_protocol_matches_published_sample_count_and_baseline():
    period = {"data.start": "2017-08-18", "data.end": "2024-11-11", "model.name": "ridge"}
    result = run_cli_json(
        "train", get_shared_path("candles/BTCUSDT_1h.csv.gz"), *format_set_options(period)
    )
    assert result["test"]["n"] == 9482
    assert round(result["baselines"]["persistence"]["rmse"], 2) == 313.14


def test_negative_series_requires_absolute_changes():
    path, settings = (
        get_shared_path("candles/ETTh1.csv.gz"),
        {**INLINE_RIDGE_SETTINGS, "data.target": "OT"},
    )
    with pytest.raises(nahas.NahasError, match='changes = "absolute"'):
        nahas.train(path, settings)
    assert nahas.train(path, {**settings, "data.changes": "absolute"}).setup.channels == ["OT"]


def test_demo_trains_on_sample_prices():
    result = run_cli_json("demo", "--set=train.epochs=1")
    assert (result["setup"]["rows"], result["setup"]["gap_rule"]) == (5031, "consecutive")
    assert nahas.predict("latest").forecasts[0].origin == "2018-12-31T00:00:00Z"

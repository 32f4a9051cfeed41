"""`status`, exit statuses, staleness, and the fields of each forecast."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import INLINE_RIDGE_SETTINGS, invoke_cli, simulate_frame

import nahas_core as nahas
from nahas_core.application import StudentTDistribution, get_current_time
from nahas_core.evaluation.probabilistic.scores import compute_risk_measures
from nahas_live.schedule import TradingSchedule, compute_stale_time

INLINE_ENGINE = {"study.engine": "inline"}
INLINE_OPTION = "--set=study.engine=inline"


def convert_times(times):
    return pd.DatetimeIndex(times).as_unit("ms").asi8


def test_exit_status_reports_fresh_feed_alarm_and_stale_feed(price_file):
    price_file.clock_offset = get_current_time() - price_file.close_time
    end_time = pd.Timestamp.now("UTC").floor("s") - pd.Timedelta("70min")
    fresh_bars = simulate_frame(600).assign(time=pd.date_range(end=end_time, periods=600, freq="h"))
    fresh_bars.to_csv("AAA_1h.csv", index=False)
    fresh_run = nahas.train("AAA_1h.csv", INLINE_RIDGE_SETTINGS).run
    invoke_cli("live", fresh_run, "--once", INLINE_OPTION)
    (fresh_status,) = nahas.status()
    assert (fresh_status.symbol, fresh_status.stale) == ("AAA", False)
    assert 590 <= fresh_status.age_seconds < 900

    stale_run = nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run
    assert "STALE FEED" in invoke_cli("live", stale_run, "--once", INLINE_OPTION, status=4)
    assert "STALE FEED" in invoke_cli("status", status=4)
    (stale_status,) = nahas.status(stale_run)
    assert "retired" in invoke_cli("status", "--retire", stale_status.stream)

    price_file.raise_alarm(fresh_run)
    statuses = json.loads(invoke_cli("status", fresh_run, "--json", status=3))
    assert [status["alarms"]["decay"]["raised"] for status in statuses] == [True]
    assert "DECAY ALARM" in invoke_cli("live", fresh_run, "--once", INLINE_OPTION, status=3)


def test_name_that_moved_to_another_series_retires_earlier_stream(price_file):
    price_file.bars[:600].to_csv("other.csv", index=False)
    runs = [nahas.train(path, INLINE_RIDGE_SETTINGS).run for path in ("other.csv", "live.csv")]
    nahas.promote(runs[0], "prod")
    price_file.run_once(600, "prod")
    nahas.promote(runs[1], "prod")
    assert [status.retired for status in nahas.status()] == [False]
    price_file.run_once(600, "prod")
    assert {status.run: status.retired for status in nahas.status()} == {
        runs[0]: True,
        runs[1]: False,
    }


def test_promotion_on_same_source_keeps_other_streams_monitored(price_file):
    price_file.bars[:600].to_csv("other.csv", index=False)
    nahas.promote(nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run, "prod")
    nahas.live("prod", "other.csv", INLINE_ENGINE, once=True)
    nahas.promote(nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run, "prod")
    price_file.run_once(600, "prod")
    assert [status.retired for status in nahas.status()] == [False, False]


def test_sample_market_is_never_stale_between_its_bars():
    """The S&P 500 from 2002 on, with the schedule inferred from only the bars up to each one."""
    times = convert_times(nahas.data_export(None, {"data": {"source": "sample"}}).time)
    setup = SimpleNamespace(interval="1d", gap_rule="consecutive")
    stale_dates = [
        str(np.datetime64(int(times[index]), "ms"))[:10]
        for index in range(np.searchsorted(times, convert_times(["2002-01-01"])[0]), len(times) - 1)
        if times[index + 1] + 86_400_000
        > compute_stale_time(
            int(times[index]), setup, TradingSchedule.infer_from_times(times[: index + 1])
        )
    ]
    assert set(stale_dates) <= {"2006-12-29", "2012-10-26"}  # Two-day emergency closures


@pytest.mark.parametrize(
    ("gap_rule", "last_bar", "expected"),
    [
        ("outages", "2024-03-08 20:00", "2024-03-08 23:00"),
        ("consecutive", "2024-03-08 20:00", "2024-03-12 22:00"),
        ("consecutive", "2024-03-05 15:00", "2024-03-07 17:00"),
    ],
)
def test_stale_time_of_hourly_bars(gap_rule, last_bar, expected):
    hours = pd.date_range("2024-01-01", last_bar, freq="h")
    times = convert_times(hours[(hours.day_of_week < 5) & (hours.hour >= 14) & (hours.hour <= 20)])
    setup = SimpleNamespace(interval="1h", gap_rule=gap_rule)
    stale_time = compute_stale_time(int(times[-1]), setup, TradingSchedule.infer_from_times(times))
    assert stale_time == convert_times([expected])[0]


def test_calendar_gives_stale_time_after_holiday():
    dates = pd.bdate_range(end="2024-03-28", periods=600, tz="UTC")  # The day before Good Friday
    simulate_frame().assign(time=dates).to_csv("daily.csv", index=False)
    run = nahas.train("daily.csv", INLINE_RIDGE_SETTINGS | {"data.calendar": "XNYS"}).run
    status = nahas.live(run, settings=INLINE_ENGINE, once=True)
    assert status.stale_after == "2024-04-03T00:00:00Z"  # Monday's bar, and one more day


def test_risk_measures_match_closed_forms():
    distribution = StudentTDistribution(np.array([[0.5]]), np.array([[2.0]]), np.array([1e9]))
    (measures,) = compute_risk_measures(distribution, 1)
    score = stats.norm.ppf(0.05)
    assert measures["volatility"] == pytest.approx(2)
    assert measures["var"]["0.05"] == pytest.approx(0.5 + 2 * score)
    expected_shortfall = 0.5 - 2 * stats.norm.pdf(score) / 0.05
    assert measures["expected_shortfall"]["0.05"] == pytest.approx(expected_shortfall, rel=1e-3)


def test_predict_live_and_export_give_same_risk_fields():
    simulate_frame(1500).to_csv("AAA_1h.csv", index=False)
    settings = {"distribution.method": "conformal", "window.horizon": 2}
    run = nahas.train("AAA_1h.csv", INLINE_RIDGE_SETTINGS | settings).run
    prediction = nahas.predict(run, settings=INLINE_ENGINE)
    expected = prediction.forecasts[1]
    stored = nahas.live(run, settings=INLINE_ENGINE, once=True).latest[1]
    assert (expected.symbol, stored.symbol) == ("AAA", "AAA")
    assert prediction.last * np.exp(expected.var["0.01"]) == pytest.approx(
        expected.quantiles["0.01"]
    )
    assert stored.expected_shortfall == pytest.approx(expected.expected_shortfall)
    assert nahas.export(run, live=True).volatility[1] == pytest.approx(expected.volatility)


def test_jsonl_prints_one_line_for_each_close_across_restarts(price_file):
    run = nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run
    lines = []
    for row_count in (600, 600, 603):
        price_file.write_rows(row_count)
        lines += invoke_cli("live", run, "--once", "--jsonl", INLINE_OPTION).split()
    origins = [pd.Timestamp(json.loads(line)["origin"]) for line in lines]
    assert origins == list(price_file.bars.time[599:603])

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import INLINE_RIDGE_SETTINGS, build_frame, get_shared_path, run_cli, simulate_frame

import nahas_core as nahas
from nahas_core.data.quality import find_reversing_spikes, resembles_returns

LEVELS = np.cumsum(np.random.default_rng(0).normal(0, 0.005, 2000))


def find_spike_indices(shifted_rows, **options):
    levels = LEVELS.copy()
    levels[shifted_rows] += 0.1
    return np.flatnonzero(find_reversing_spikes(np.diff(levels, prepend=0), **options)).tolist()


def test_only_the_misprinted_bar_is_a_spike():
    assert find_spike_indices([100, 1500]) == [100, 1500]


def test_jump_that_persists_is_not_a_spike():
    assert find_spike_indices(slice(100, None), max_length=3) == []


@pytest.mark.parametrize(("max_length", "expected"), [(1, []), (3, [100, 101])])
def test_spike_length_is_limited(max_length, expected):
    assert find_spike_indices([100, 101], max_length=max_length) == expected


@pytest.mark.parametrize("row_count", [0, 1, 50])
def test_constant_series_has_no_spike(row_count):
    assert not find_reversing_spikes(np.zeros(row_count)).any()


def test_returns_are_told_from_a_level_that_crosses_zero():
    assert resembles_returns(np.diff(LEVELS))
    assert not resembles_returns(LEVELS - LEVELS.mean())


PRICES = ["open", "high", "low", "close"]


def summarize_quality(result):
    return {kind: (bars.count, bars.first) for kind, bars in result.data_quality.items()}


def get_time(frame, row):
    return frame.time[row].strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.mark.parametrize(
    ("kind", "rows", "columns", "factor", "count"),
    [
        ("unit_spikes", [200], PRICES, 100, 1),
        ("unit_spikes", [200, 201, 202], PRICES, 0.01, 3),
        ("bad_ticks", [200, 350], ["high", "close"], 1.5, 2),
        ("impossible_bars", [200, 201], ["low"], 1.2, 2),
        ("unadjusted_splits", range(200, 600), PRICES, 1 / 4, 1),
        ("unadjusted_splits", range(200, 600), PRICES, 10, 1),
        ("empty_cells", [200, 300], ["volume"], np.nan, 2),
    ],
)
def test_each_kind_is_counted_and_dated(kind, rows, columns, factor, count):
    frame = simulate_frame(seed=3, price=0.004)
    frame.loc[rows, columns] *= factor
    expected = {kind: (count, get_time(frame, 200))}
    assert summarize_quality(nahas.data_show(frame)) == expected
    assert summarize_quality(nahas.train(frame, INLINE_RIDGE_SETTINGS).setup) == expected


def test_commands_and_report_date_suspect_bars():
    frame = simulate_frame()
    frame.loc[70, PRICES] *= 100
    frame.loc[90, "high"] = np.nan
    frame.to_csv("prices.csv", index=False)
    result = nahas.train("prices.csv", INLINE_RIDGE_SETTINGS)
    outputs = run_cli("data", "show", "prices.csv").stdout, run_cli("show", result.run).stdout
    for output in (*outputs, Path(result.report).read_text()):
        assert f"1, the first at {get_time(frame, 70)}" in output
        assert f"{get_time(frame, 90)} in high" in output


def test_misprints_in_a_random_walk_are_not_skill():
    frame = simulate_frame(6000, seed=11, price=310)
    frame.loc[25::50, ["high", "close"]] *= 1.3
    result = nahas.train(frame, INLINE_RIDGE_SETTINGS)
    assert summarize_quality(result.setup) == {"bad_ticks": (120, get_time(frame, 25))}
    assert result.verdict.label not in ("skill", "information")


def test_padded_hours_give_the_run_of_the_unpadded_file():
    times = pd.date_range("2022-08-01", periods=24 * 7 * 6, freq="h", tz="UTC")
    frame = build_frame(times[times.day_of_week < 5])
    padded = frame.set_index("time").reindex(times).fillna({"volume": 0})
    padded = padded.fillna(dict.fromkeys(PRICES, padded.close.ffill()))
    expected, actual = (nahas.train(table, INLINE_RIDGE_SETTINGS) for table in (frame, padded))
    assert summarize_quality(actual.setup) == {"padding": (6 * 48, "2022-08-06T00:00:00Z")}
    assert actual.test == expected.test
    assert nahas.data_show(padded).rows == len(times)
    forecast = nahas.predict(actual.run, padded, {"study.engine": "inline"}).forecasts[0]
    assert (forecast.origin, forecast.time) == ("2022-09-09T23:00:00Z", "2022-09-12T00:00:00Z")


@pytest.mark.parametrize(
    ("frequency", "delay"), [("W-MON", "6D 19:12:00"), ("W-MON", "4D"), ("MS", "17D"), ("D", "9h")]
)
def test_live_quote_is_not_a_bar(frequency, delay):
    times = pd.date_range("1990-01-01", periods=301, freq=frequency, tz="UTC")
    frame = build_frame(times[:-1].insert(300, times[-2] + pd.Timedelta(delay)))
    result = nahas.train(frame, INLINE_RIDGE_SETTINGS)
    assert summarize_quality(result.setup) == {"live_quotes": (1, get_time(frame, 300))}
    forecast = nahas.predict(result.run, frame, {"study.engine": "inline"}).forecasts[0]
    assert pd.Timestamp(forecast.time) == times[-1]


def test_week_that_ends_before_a_holiday_is_a_bar():
    times = pd.date_range(end="2024-03-22", periods=50, freq="W-FRI")
    assert not nahas.data_show(build_frame(times.insert(50, "2024-03-28"))).data_quality


@pytest.mark.parametrize("symbol", ["BTC", "DOGE", "ETH", "LINK", "SOL"])
def test_real_coins_are_rarely_flagged(symbol):
    summary = nahas.data_show(get_shared_path(f"panel/{symbol}USDT_1h.csv.gz"))
    assert sum(bars.count for bars in summary.data_quality.values()) < 0.0005 * summary.rows

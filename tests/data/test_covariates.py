from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings, strategies as st
from support import INLINE_RIDGE_SETTINGS, build_frame, simulate_frame

import nahas_core as nahas
from nahas_core import NahasError

INLINE = {"study.engine": "inline"}
HOURLY = simulate_frame(24 * 50)
DAYS = HOURLY.time[::24]
NEXT_DAY_RETURNS = HOURLY.close[23::24].pct_change().shift(-1).fillna(0).to_numpy()


def write_covariate(times, values, path="news.csv", **keys):
    """Write a covariate file, and return the overrides that join it."""
    pd.DataFrame({"time": list(times), "value": list(values)}).to_csv(path, index=False)
    return {"data.covariates": [{"path": path, "columns": ["value"], **keys}]}


@settings(max_examples=15)
@given(st.integers(0, 50), st.integers(1, 80), st.integers(0, 100))
def test_join_equals_merge_asof(delay, max_age, seed):
    rows = pd.DataFrame({"time": DAYS, "value": np.arange(50.0)})
    rows = rows.sample(45, random_state=seed).sort_values("time")
    overrides = write_covariate(rows.time, rows.value, delay=f"{delay}h", max_age=f"{max_age}h")
    expected = pd.merge_asof(
        HOURLY.assign(time=HOURLY.time + pd.Timedelta(hours=1)),
        rows.assign(time=rows.time + pd.Timedelta(hours=24 + delay)),
        on="time",
        tolerance=pd.Timedelta(hours=max_age),
    )
    np.testing.assert_array_equal(
        nahas.data_export(HOURLY, overrides)["news.value"], expected.value
    )


@pytest.mark.parametrize("horizon", [1, 6, 24])
def test_own_daily_return_gives_no_skill(horizon):
    frame = simulate_frame(24 * 400, seed=horizon)
    returns = frame.close[23::24].to_numpy() / frame.open[::24].to_numpy() - 1
    overrides = {**INLINE_RIDGE_SETTINGS, "window.horizon": horizon}
    result = nahas.train(frame, overrides | write_covariate(frame.time[::24], returns))
    assert result.verdict.label not in ("skill", "information", "suspect")
    # Control: the same values, declared known at the start of their day, are a leak.
    leaked = nahas.train(frame, overrides | write_covariate(frame.time[::24], returns, period="0s"))
    assert leaked.test.return_r2 > result.test.return_r2 + 0.005


def test_leading_covariate_is_found():
    frame = simulate_frame(8000)
    returns = frame.close.pct_change().shift(-1).fillna(0)
    values = returns / returns.std() + 4 * np.random.default_rng(1).standard_normal(len(frame))
    result = nahas.train(frame, INLINE_RIDGE_SETTINGS | write_covariate(frame.time, values))
    assert result.verdict.label == "skill"


def test_leading_daily_covariate_is_found_with_a_window_shorter_than_a_day():
    frame = simulate_frame(24 * 500)
    returns = frame.close[23::24].pct_change().shift(-1).fillna(0)
    result = nahas.train(frame, INLINE_RIDGE_SETTINGS | write_covariate(frame.time[::24], returns))
    assert result.verdict.label == "skill"


def test_later_covariate_rows_do_not_change_forecasts():
    values = NEXT_DAY_RETURNS
    before, after = (
        nahas.export(nahas.train(HOURLY, INLINE_RIDGE_SETTINGS | write_covariate(DAYS, column)).run)
        for column in (values, np.where(np.arange(50) >= 46, 9.0, values))
    )
    is_earlier = before.origin < DAYS.iloc[46] + pd.Timedelta(hours=23)
    assert before.forecast[is_earlier].tolist() == after.forecast[is_earlier].tolist()
    assert before.forecast[~is_earlier].iloc[0] != after.forecast[~is_earlier].iloc[0]


def test_predict_and_live_repeat_the_join_and_refuse_stale_values():
    values = NEXT_DAY_RETURNS
    HOURLY.to_csv("prices.csv", index=False)
    overrides = write_covariate(DAYS, values, delay="3h", max_age="30h")
    result = nahas.train("prices.csv", INLINE_RIDGE_SETTINGS | overrides)
    expected = nahas.export(result.run).forecast.tolist()
    forecast = nahas.predict(result.run, HOURLY[:-1], INLINE).forecasts[0].forecast
    assert forecast == pytest.approx(expected[-1], rel=1e-9)
    replay = nahas.live(result.run, settings=INLINE, replay="prices.csv")
    assert [row.forecast for row in replay.forecasts[-50:-1]] == pytest.approx(expected[-49:], 1e-9)

    write_covariate(DAYS[:-3], values[:-3])
    with pytest.raises(NahasError, match=r"news\.value is stale.*30h"):
        nahas.predict(result.run, None, INLINE)
    with pytest.raises(NahasError, match=r"news\.value is stale"):
        nahas.live(result.run, settings=INLINE, once=True)


def test_stale_origins_are_not_scored():
    times = HOURLY.time.drop(range(1100, 1110))
    overrides = write_covariate(times, np.sin(times.index), max_age="2h")
    result = nahas.train(HOURLY, INLINE_RIDGE_SETTINGS | overrides)
    assert result.setup.samples_with_filled_target == 8
    assert not nahas.export(result.run).origin.isin(HOURLY.time[1102:1110]).any()


@pytest.mark.parametrize(
    ("bar_frequency", "frequency", "keys", "lag"),
    [
        ("B", "B", {}, "0h"),
        ("B", "D", {}, "24h"),  # The day's last hours follow the session's close.
        ("B", "h", {"data.calendar": "XNYS"}, "-20h"),
        ("W-FRI", "D", {}, "24h"),  # A week that is dated by its end.
    ],
)
def test_session_bars_join_only_what_precedes_their_close(bar_frequency, frequency, keys, lag):
    times = pd.date_range("2023-10-02", "2024-02-02", freq=frequency, tz="UTC")
    overrides = write_covariate(
        times.insert(len(times), times[-1] + times.freq), range(len(times) + 1)
    )
    bars = build_frame(pd.date_range("2023-10-02", "2024-02-01", freq=bar_frequency, tz="UTC"))
    row = nahas.data_export(bars, overrides | keys).iloc[-1]
    assert row.time - times[int(row["news.value"])] == pd.Timedelta(lag)


def test_mixed_frequency_needs_an_explicit_period():
    times = [*DAYS[:20], *HOURLY.time[480:]]
    with pytest.raises(NahasError, match=r"covariate news: .*Set its period"):
        nahas.data_export(HOURLY, write_covariate(times, range(len(times))))


@pytest.mark.parametrize(
    ("covariate", "message"),
    [
        ({"path": HOURLY, "columns": ["close"]}, "got a DataFrame. Save it"),
        ({"path": "news.csv"}, "columns is needed. Add it to each table of data.covariates"),
    ],
)
def test_invalid_covariate_table_names_the_remedy(covariate, message):
    with pytest.raises(NahasError, match=message):
        nahas.data_export(HOURLY, {"data.covariates": [covariate]})


def test_another_source_joins_every_symbol_of_a_panel():
    covariate = {"source": "simulated", "bars": 1200, "seed": 9, "columns": ["close"], "name": "x"}
    frames = {"AAA": HOURLY, "BBB": simulate_frame(1200, seed=5)}
    result = nahas.train(frames, INLINE_RIDGE_SETTINGS | {"data.covariates": [covariate]})
    assert result.setup.channels[-1] == "x.close"
    assert result.config["data"]["covariates"][0]["period"] == "1h"


def test_config_paths_are_relative_and_hosts_are_refused():
    Path("project").mkdir()
    write_covariate(DAYS, range(50), "project/news.csv")
    HOURLY.to_csv("project/prices.csv", index=False)
    config = Path("project/nahas.toml")
    text = '[data]\npath = "prices.csv"\n[[data.covariates]]\ncolumns = ["value"]\n'
    config.write_text(text + 'path = "news.csv"')
    assert "news.value" in nahas.data_show(config).columns
    config.write_text(text + 'base_url = "invalid"')
    with pytest.raises(NahasError, match="may not choose a program or a host"):
        nahas.data_show(config)


@pytest.mark.parametrize(("interval", "rule"), [("4h", "4h"), ("1d", "D"), ("1w", "W-MON")])
def test_resample_equals_pandas_on_complete_bars(interval, rule):
    frame = HOURLY[1:-1].assign(realized_variance=lambda bars: np.log(bars.close).diff() ** 2)
    rules = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    groups = frame.resample(rule, on="time", closed="left", label="left")
    expected = groups.agg(rules | {"realized_variance": "sum"})[1:-1].reset_index()
    actual = nahas.data_export(HOURLY[1:-1], {"data.resample": interval})
    pd.testing.assert_frame_equal(actual, expected)


def test_resampled_run_predicts_from_the_last_complete_bar():
    overrides = {"data.resample": "2h", "data.indicators": "realized_volatility(6)"}
    result = nahas.train(HOURLY, INLINE_RIDGE_SETTINGS | overrides)
    forecast = nahas.predict(result.run, HOURLY[:-1], INLINE).forecasts[0]
    assert forecast.forecast == pytest.approx(nahas.export(result.run).forecast.iloc[-1], rel=1e-9)
    with pytest.raises(NahasError, match="multiple of the data's interval, 1h; got 90m"):
        nahas.data_show(HOURLY, {"data.resample": "90m"})


def test_polars_frames_read_as_pandas_frames():
    frame = pl.from_pandas(HOURLY)
    expected = nahas.data_show(HOURLY).sha256
    assert [nahas.data_show(table).sha256 for table in (frame, frame.lazy())] == [expected] * 2


def test_panel_symbol_of_another_market_gets_no_same_day_covariate():
    days = pd.bdate_range("2020-01-01", periods=1500, tz="UTC")
    local, foreign = (simulate_frame(1500, seed=seed).assign(time=days) for seed in (0, 1))
    foreign = foreign.drop(range(7, 1500, 25))  # Its own holidays.
    # The covariate closes after the foreign market, and so reveals its next return.
    next_returns = foreign.close.pct_change().shift(-1).reindex(local.index).fillna(0)
    overrides = INLINE_RIDGE_SETTINGS | write_covariate(days, next_returns)
    result = nahas.train({"FOREIGN": foreign, "LOCAL": local}, overrides)
    assert result.symbols["FOREIGN"].test.return_r2 < 0.05

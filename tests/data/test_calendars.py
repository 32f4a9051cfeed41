import exchange_calendars
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from support import INLINE_RIDGE_SETTINGS, build_frame

import nahas_core as nahas
from nahas_core.data.calendars import BarSchedule
from nahas_core.data.intervals import detect_closures, get_close_time, infer_interval


def get_milliseconds(times):
    return pd.DatetimeIndex(times).as_unit("ms").asi8


def build_sessions(start, end, zone, clocks):
    days = pd.bdate_range(start, end).strftime("%Y-%m-%d")
    return pd.DatetimeIndex([f"{day} {clock}" for day in days for clock in clocks], tz=zone)


def build_fx_times(start, end, frequency="h"):
    times = pd.date_range(start, end, freq=frequency, tz="America/New_York")
    return times[(times + pd.Timedelta(hours=7)).day_of_week < 5]


def assert_continues(times, cut, bar_count, calendar=None):
    times = get_milliseconds(times)
    interval = infer_interval(times[:cut])
    schedule = BarSchedule(interval, detect_closures(times[:cut], interval), calendar)
    schedule.append_times(times[:cut])
    assert schedule.compute_next_times(bar_count).tolist() == times[cut:][:bar_count].tolist()


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Tokyo", "Europe/Berlin"])
@pytest.mark.parametrize("frequency", ["5min", "D", "B", "W", "MS", "ME", "BME", "BMS", "QS"])
def test_next_times_continue_pandas_frequency(frequency, zone):
    assert_continues(pd.date_range("2003-02-01", periods=130, freq=frequency, tz=zone), 120, 10)


@settings(max_examples=15)
@given(
    st.sampled_from(["America/New_York", "Europe/London", "Australia/Sydney", "Asia/Shanghai"]),
    st.integers(1400, 2500),
)
def test_next_times_follow_local_sessions_across_daylight_saving(zone, cut):
    clocks = ["09:30", "10:30", "13:00", "14:00", "15:00"]
    assert_continues(build_sessions("2021-01-04", "2023-12-29", zone, clocks), cut, 700)


def test_new_york_open_is_assumed_before_any_transition_is_seen():
    times = build_fx_times("2021-12-01", "2022-04-01")
    assert_continues(times, times.searchsorted("2022-03-12 00:00-05:00"), 130)


def test_incremental_schedule_equals_batch_schedule():
    times = get_milliseconds(build_fx_times("2022-09-01", "2022-11-12", "4h"))
    incremental, batch = BarSchedule("4h", True), BarSchedule("4h", True)
    for index in range(len(times)):
        incremental.append_times(times[index : index + 1])
    batch.append_times(times)
    assert incremental.compute_next_times(50).tolist() == batch.compute_next_times(50).tolist()


def test_calendar_skips_holidays_and_early_closes():
    calendar = exchange_calendars.get_calendar("XNYS", "2021-01-01", "2024-12-31")
    sessions = calendar.sessions
    assert_continues(sessions, sessions.searchsorted("2023-12-20"), 15, "XNYS")
    month_ends = sessions.to_series().groupby(sessions.to_period("M")).max()
    assert_continues(month_ends, 36, 6, "XNYS")  # 29 March 2024 is Good Friday.
    hours = calendar.trading_index("2023-09-01", "2023-12-05", "1h", intervals=False)
    assert_continues(hours, hours.searchsorted("2023-11-22 00:00Z"), 30, "XNYS")


def test_predict_uses_the_calendar():
    frame = build_frame(pd.bdate_range(end="2025-07-03", periods=400))
    run = nahas.train(frame, INLINE_RIDGE_SETTINGS).run
    overrides = {"study.engine": "inline", "data.calendar": "XNYS"}
    assert nahas.predict(run, frame, overrides).forecasts[0].time == "2025-07-07T00:00:00Z"
    with pytest.raises(nahas.NahasError, match=r"data\.calendar: 'XNYZ' is unknown"):
        nahas.predict(run, frame, {"data.calendar": "XNYZ"})


@pytest.mark.parametrize("frequency", ["min", "h"])
def test_weekends_are_closures_however_rare(frequency):
    times = get_milliseconds(build_fx_times("2022-02-20", "2022-04-01", frequency))
    assert detect_closures(times, infer_interval(times))


@pytest.mark.parametrize("seed", range(10))
def test_random_gaps_are_outages(seed):
    times = np.delete(np.arange(5000), np.random.default_rng(seed).choice(5000, 40)) * 3_600_000
    assert not detect_closures(times, "1h")


def test_fx_week_trains_without_dropped_samples_and_predicts_sunday():
    frame = build_frame(build_fx_times("2021-10-04", "2022-01-14 16:00").tz_convert("Asia/Dubai"))
    result = nahas.train(frame, {**INLINE_RIDGE_SETTINGS, "window.horizon": 120})
    assert (result.setup.gap_rule, result.setup.samples_across_gaps) == ("consecutive", 0)
    forecasts = nahas.predict(result.run, frame, {"study.engine": "inline"}).forecasts
    assert forecasts[0].time == "2022-01-16T22:00:00Z"
    assert forecasts[-1].time == "2022-01-21T21:00:00Z"


def test_business_month_end_closes_with_its_month():
    open_time, expected = get_milliseconds(["2023-12-29", "2024-01-01"]).tolist()
    assert get_close_time(open_time, "1M") == expected


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Chicago", "Australia/Sydney"])
@pytest.mark.parametrize("as_file", [False, True])
def test_bare_dates_select_the_written_days(zone, as_file):
    frame = build_frame(pd.date_range("2021-01-01", periods=330, tz=zone))
    frame.to_csv("prices.csv", index=False)
    for start, end in (("2021-03-15", "2021-04-04"), ("2021-03-01", "2021-03-14")):
        bounds = {"data.start": start, "data.end": end}
        times = nahas.data_export("prices.csv" if as_file else frame, bounds).time
        assert times.dt.tz_convert(zone).tolist() == pd.date_range(start, end, tz=zone).tolist()

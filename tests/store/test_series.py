"""Imports that do not fit a stored series, and updates that do."""

import numpy as np
import pandas as pd
import pytest
from support import INLINE_RIDGE_SETTINGS, run_cli, run_cli_json, simulate_frame

import nahas_core as nahas

STORE_SOURCE = {"data": {"source": "store", "symbol": "AAA"}}


def simulate_daily_bars(row_count=600):
    times = pd.bdate_range("2021-01-04", periods=row_count, tz="UTC")
    return simulate_frame(row_count).assign(time=times)


def simulate_session_bars():
    """Return 833 hourly bars from 09:00 to 15:00, with naive timestamps."""
    days = pd.bdate_range("2023-01-02", periods=119).to_numpy()
    hours = np.arange(9, 16) * np.timedelta64(1, "h")
    return simulate_frame(833).assign(time=(days[:, None] + hours).ravel())


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo", "Europe/London"])
@pytest.mark.parametrize("replace", [True, False])
def test_import_in_another_zone_is_refused(zone, replace):
    bars = simulate_session_bars()
    nahas.data_import(bars, symbol="AAA")
    with pytest.raises(nahas.NahasError, match="nahas data rm AAA --interval 1h --source file"):
        nahas.data_import(bars, {"data.timezone": zone}, symbol="AAA", replace=replace)
    assert nahas.data_list()[0].rows == 833


@pytest.mark.usefixtures("any_database")
def test_data_rm_allows_corrected_import():
    simulate_session_bars().to_csv("AAA_1h.csv", index=False)
    nahas.data_import("AAA_1h.csv")
    arguments = "data", "import", "AAA_1h.csv", "--set=data.timezone=America/New_York"
    assert "data rm" in run_cli(*arguments, "--replace", status=2).stderr
    assert run_cli_json("data", "rm", "AAA")["rows"] == 833
    run_cli(*arguments)
    (series,) = nahas.data_list()
    assert (series.rows, series.first) == (833, "2023-01-02T14:00:00Z")


def test_coarse_prices_are_not_mistaken_for_a_shift():
    closes = 1 + np.random.default_rng(0).integers(0, 2, 600) / 10_000
    bars = simulate_frame()[["time"]].assign(close=closes)
    nahas.data_import(bars[:300], symbol="AAA")
    assert nahas.data_import(bars[280:], symbol="AAA").added == 300


@pytest.mark.parametrize("row", [100, 599])
def test_off_grid_bar_is_refused_in_daily_series(row):
    bars = simulate_daily_bars()
    nahas.data_import(bars[:599], symbol="AAA")
    update = bars[row : row + 1].assign(time=bars.time[row] + pd.Timedelta("5h"))
    with pytest.raises(nahas.NahasError, match="falls between"):
        nahas.data_import(update, symbol="AAA", interval="1d")


def test_daily_bars_may_shift_with_daylight_saving():
    times = pd.bdate_range("2021-01-04", periods=200, tz="America/New_York")
    bars = simulate_frame(200).assign(time=times)
    nahas.data_import(bars[:30], symbol="AAA")
    assert nahas.data_import(bars[30:], symbol="AAA").added == 170


def test_friday_and_monday_join_daily_series():
    bars = simulate_daily_bars(601)
    nahas.data_import(bars[:599], symbol="AAA")
    bars[599:].to_csv("update.csv", index=False)
    assert list(bars.time[599:].dt.day_name()) == ["Friday", "Monday"]
    assert run_cli_json("data", "import", "update.csv", "--symbol=AAA")["interval"] == "1d"


def test_friday_and_monday_alone_need_an_interval():
    with pytest.raises(nahas.NahasError, match="--interval"):
        nahas.data_import(simulate_daily_bars()[4:6], symbol="AAA")


def test_few_daily_bars_do_not_join_hourly_series():
    nahas.data_import(simulate_frame(), symbol="AAA")
    with pytest.raises(nahas.NahasError, match="--interval"):
        nahas.data_import(simulate_daily_bars()[:4], symbol="AAA")


def test_run_records_resolved_interval_and_venue():
    nahas.data_import(simulate_daily_bars(), symbol="AAA")
    run = nahas.train(None, INLINE_RIDGE_SETTINGS | STORE_SOURCE)
    nahas.data_import(simulate_frame(), symbol="AAA")
    nahas.data_import(simulate_daily_bars(), symbol="AAA", source="vendor")
    assert (run.config["data"]["interval"], run.config["data"]["venue"]) == ("1d", "file")
    assert run_cli_json("predict", run.run)["last"] == simulate_daily_bars().close.iloc[-1]

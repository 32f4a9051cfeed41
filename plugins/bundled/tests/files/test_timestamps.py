"""Time formats, epoch units and time zones."""

import pandas as pd
import pytest

from .helpers import BARS, assert_frames_equal, export_candles


def parse_time_cells(cells, **options):
    rows = "".join(f"{cell};{index + 1}\n" for index, cell in enumerate(cells.split("|")))
    actual = export_candles(f"time;close\n{rows}", **options)
    return "|".join(actual.sort_values("close").time.dt.strftime("%Y-%m-%d %H:%M"))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_epoch_units_parse_to_same_times(unit):
    assert_frames_equal(
        export_candles(
            BARS.assign(time=BARS.time.dt.as_unit(unit).astype("int64")).to_csv(index=False)
        )
    )


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("frequency", ["1h", "15min", "4h"])
@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Europe/Berlin", "2023-10-28 21:00"),
        ("Europe/Berlin", "2023-03-25 21:00"),
        ("America/Sao_Paulo", "2018-02-17 22:00"),
    ],
)
def test_local_times_convert_to_utc_across_dst_transition(zone, start, frequency, step):
    bars = BARS.assign(time=pd.date_range(start, periods=90, freq=frequency, tz="UTC", unit="ms"))
    local = bars.assign(time=bars.time.dt.tz_convert(zone))[::step]
    assert_frames_equal(export_candles(local.to_csv(index=False)), bars)
    assert_frames_equal(
        export_candles(local.to_csv(index=False, date_format="%d.%m.%Y %H:%M"), timezone=zone), bars
    )


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("01/02/2024|02/02/2024", {"date_order": "mdy"}, "2024-01-02 00:00|2024-02-02 00:00"),
        ("12/02/24|13/02/24", {}, "2024-02-12 00:00|2024-02-13 00:00"),
        ("24/01/30|24/01/31|24/02/01", {}, "2024-01-30 00:00|2024-01-31 00:00|2024-02-01 00:00"),
        ("5012024|15012024", {}, "2024-01-05 00:00|2024-01-15 00:00"),
        ("20240115|20240116", {}, "2024-01-15 00:00|2024-01-16 00:00"),
        ("150124|160124", {}, "2024-01-15 00:00|2024-01-16 00:00"),
        ("202401|202402", {}, "2024-01-01 00:00|2024-02-01 00:00"),
        ("dez/23|jan/24", {}, "2023-12-01 00:00|2024-01-01 00:00"),
        ("15/01/2024 09.00.00|15/01/2024 10.30.00", {}, "2024-01-15 09:00|2024-01-15 10:30"),
        (
            "2018-11-03|2018-11-04|2018-11-05",
            {"timezone": "America/Sao_Paulo", "start": "2018-11-04", "end": "2018-11-04"},
            "2018-11-04 03:00",
        ),
        ("2 de março de 2024|3 de dez. de 2024", {}, "2024-03-02 00:00|2024-12-03 00:00"),
        ("1. Mai 2024|2 août 2024", {}, "2024-05-01 00:00|2024-08-02 00:00"),
        ("Jan 2024|Feb 2024", {}, "2024-01-01 00:00|2024-02-01 00:00"),
        ("45292|45292,5", {}, "2024-01-01 00:00|2024-01-01 12:00"),
        ("1735686000000|1735689600000000", {}, "2024-12-31 23:00|2025-01-01 00:00"),
        ("-86400|0|1700000000", {}, "1969-12-31 00:00|1970-01-01 00:00|2023-11-14 22:13"),
        ("2024-01-01 09:00 GMT-0300|2024-01-01 14:00 CET", {}, "2024-01-01 12:00|2024-01-01 13:00"),
        ("2020-03-13 11-PM|2020-03-14 12-AM", {}, "2020-03-13 23:00|2020-03-14 00:00"),
        ("2024-01-01|2024-01-01 01:00", {}, "2024-01-01 00:00|2024-01-01 01:00"),
    ],
)
def test_time_format_is_parsed(cells, options, expected):
    assert parse_time_cells(cells, **options) == expected


def test_separate_date_and_time_columns_are_combined():
    text = "<TICKER>,<DATE>,<TIME>,<CLOSE>\nSBER,20240102,90000,1.5\nSBER,20240102,100000,2.5\n"
    assert export_candles(text).time.dt.hour.tolist() == [9, 10]

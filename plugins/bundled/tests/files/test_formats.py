"""The same candles parse identically from every dialect and file format."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from support import get_shared_path, run_cli_json, simulate_frame

import nahas_core as nahas

from .helpers import BARS, ISO_DATES, NAIVE_BARS, OHLCV, assert_frames_equal, export_candles

HEADERS = [
    ["time", *OHLCV],
    ["DATE", "OPEN", "HIGH", "LOW", "CLOSE", "VOLUME"],
    ["Data", "Abertura", "Máxima", "Mínima", "Fechamento", "Volume"],
    ["Datum", "Eröffnung", "Hoch", "Tief", "Schlusskurs", "Volumen"],
    ["Date", "Ouverture", "Plus haut", "Plus bas", "Clôture", "Vol."],
    ["Fecha", "Apertura", "Máximo", "Mínimo", "Cierre", "Volumen"],
    [" Open time ", "Open Price", "High (USD)", "low_price", "priceClose", "Volume BTC"],
    None,
]
DATE_FORMATS = [
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M",
    "%Y.%m.%d %H:%M:%S",
    "%Y%m%d %H%M%S",
    "%Y%m%d%H%M%S",
    "%d/%m/%Y %H:%M",
    "%d.%m.%y %H:%M:%S",
    "%-m/%-d/%Y %-I:%M %p",
    "%d-%b-%Y %H:%M",
    "%b %d, %Y %I:%M:%S %p",
    "%a, %d %B %Y %H:%M:%S GMT",
    "%d/%m/%Y %Hh%M",
]
NUMBER_FORMATTERS = [
    str,
    lambda x: f"{x:,.2f}",
    lambda x: f"${x:,.2f}",
    lambda x: f"{x:.10E}",
    lambda x: str(x).replace(".", ","),
    lambda x: "R$ " + f"{x:,.2f}".translate(str.maketrans(",.", ".,")),
    lambda x: f"{x:,.2f} €".translate(str.maketrans(",.", "\u00a0,")),
    lambda x: f"{x:,.2f}".replace(",", "'"),
]


def test_vendor_exports_match_expected_values():
    for name, expected in json.loads(get_shared_path("exports/expected.json").read_text()).items():
        path = get_shared_path(f"exports/{name}")
        if "refused" in expected:
            with pytest.raises(nahas.NahasError, match=r"2020-11-20 07:00.*line 951.*line 952"):
                nahas.data_show(path)
            continue
        actual, last_bar = nahas.data_show(path), nahas.data_export(path).iloc[-1].filter(OHLCV)
        assert (
            actual.model_dump().items()
            >= {k: expected[k] for k in ("rows", "first", "last")}.items()
        )
        # The expected values are written to 15 digits.
        assert last_bar.to_dict() == pytest.approx(expected["last_bar"], rel=1e-14), name


@given(
    st.sampled_from(HEADERS),
    st.sampled_from(DATE_FORMATS),
    st.sampled_from(NUMBER_FORMATTERS),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sets(st.sampled_from(["title", "blank", "reverse", "footer", "quote", "repeat", "trail"])),
)
def test_csv_dialects_parse_to_same_candles(
    header, date_format, format_number, separator, encoding, line_terminator, variations
):
    rows = [
        [time.strftime(date_format), *map(format_number, values)]
        for time, *values in BARS.to_numpy()
    ]
    if "reverse" in variations:
        rows.reverse()
    if "repeat" in variations:
        rows.append(rows[4])
    rows = [header, *rows] if header else rows
    if "trail" in variations:
        rows = [[*row, ""] for row in rows]
    if "blank" in variations:
        rows[9:9] = [[], [""] * len(rows[0]), ["  "]]
    if "title" in variations:
        rows[:0] = [["Cotações, histórico"], ["Exported", "2024-05-06", "90"], []]
    if "footer" in variations:
        rows += [[], ["Source: an exchange"]]
    with Path("f.csv").open("w", encoding=encoding, newline="") as file:
        quoting = csv.QUOTE_ALL if "quote" in variations else csv.QUOTE_MINIMAL
        csv.writer(
            file, delimiter=separator, lineterminator=line_terminator, quoting=quoting
        ).writerows(rows)
    assert_frames_equal(export_candles())


@pytest.mark.parametrize(
    ("name", "write_file"),
    [
        ("f.csv.gz", lambda path: BARS.to_csv(path)),
        ("f.zip", lambda path: BARS.to_csv(path, index=False)),
        ("f.tsv.xz", lambda path: BARS.to_csv(path, sep="\t", index=False)),
        (
            "f.txt",
            lambda path: Path(path).write_text(
                BARS.assign(time=BARS.time.map(pd.Timestamp.isoformat)).to_string(index=False)
            ),
        ),
        (
            "f.parquet",
            lambda path: BARS.set_index("time").tz_convert("Asia/Tokyo").to_parquet(path),
        ),
        ("f.feather", lambda path: NAIVE_BARS.to_feather(path)),
        ("f.xlsx", lambda path: NAIVE_BARS.to_excel(path, startrow=3, startcol=1, index=False)),
        ("f.jsonl", lambda path: BARS.to_json(path, orient="records", lines=True, **ISO_DATES)),
        ("f.json", lambda path: BARS.to_json(path, orient="values", **ISO_DATES)),
        *(
            (
                "f.json",
                lambda path, orient=orient: BARS.set_index("time").to_json(
                    path, orient=orient, **ISO_DATES
                ),
            )
            for orient in ("split", "index", "columns", "table")
        ),
    ],
)
def test_file_formats_parse_to_same_candles(name, write_file):
    write_file(name)
    assert_frames_equal(export_candles(name=name))


def test_dataframe_layouts_parse_to_same_candles():
    indexed = BARS.set_index("time").rename(columns=str.title)
    assert_frames_equal(nahas.data_export(indexed))
    assert_frames_equal(
        nahas.data_export(pd.concat({"BTC-USD": indexed}, axis=1).swaplevel(axis=1))
    )
    assert_frames_equal(nahas.data_export(BARS.sample(frac=1, random_state=0).astype(str)))
    assert_frames_equal(nahas.data_export(indexed.Close), BARS[["time", "close"]])
    with pytest.raises(nahas.NahasError, match="several columns that could be the open"):
        nahas.data_export(pd.concat({"BTC": indexed, "ETH": indexed / 2}, axis=1))


def test_glob_merges_overlapping_files_and_propagates_date_order():
    for name, bars in {"m1.csv": BARS[:30], "m2.csv.gz": BARS[25:]}.items():
        bars.to_csv(name, index=False, date_format="%d/%m/%Y %H:%M")
    assert_frames_equal(export_candles(name="m*"))
    simulate_frame(20, interval="1d")[9:].pipe(
        lambda frame: pd.concat([frame, frame.assign(time=frame.time + pd.Timedelta(days=11))])
    ).to_csv("m3.csv", index=False)
    with pytest.raises(nahas.NahasError, match="different series"):
        export_candles(name="m*")


def test_glob_propagates_decimal_mark():
    Path("a.csv").write_text('Data,Último\n15.01.2024,"998,5"')
    Path("b.csv").write_text("Data,Último\n17.01.2024,1.002")
    assert export_candles(name="?.csv").close.tolist() == [998.5, 1002]


def test_data_show_counts_gaps_and_invalid_bars():
    bars = BARS.drop(index=[10, 11, 40])
    bars.loc[[0, 5], "open"] = np.nan
    bars.loc[20, "high"] = 1.0
    bars.to_csv("f.csv", index=False)
    expected = {"interval": "5h", "gaps": 2, "missing_bars": 3, "filled_cells": 1}
    expected |= {"impossible_bars": 1, "first_impossible_bar": "2020-01-05T04:00:00Z"}
    assert run_cli_json("data", "show", "f.csv").items() >= expected.items()

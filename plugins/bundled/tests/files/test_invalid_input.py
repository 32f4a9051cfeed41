"""Ambiguous, malformed and oversized input raises `NahasError`."""

import gzip
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

import nahas_core as nahas
from nahas_files import archives

from .helpers import BARS, ISO_DATES, NAIVE_BARS, export_candles


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,close\n01/02/2024,1\n02/02/2024,2", 'Set data.date_order to "dmy" or "mdy"'),
        (
            "date,close\n13/02/2024,1\n14/02/2024,1\n02/15/2024,2",
            "line 4: '02/15/2024' is not a date",
        ),
        ("date;close\n2024-01-01;1.234\n2024-01-02;1.301", "Set data.decimal"),
        ("date;close\n2024-01-01;1,5\n2024-01-02;1,6\n2024-01-03;1.5", "line 4: '1.5' in close"),
        ("date,close\n2024-01-01,1\n\n2024-01-02,1O\n2024-01-03,1", "line 4: '1O' in close"),
        ("date,close\n2024-01-01,1\n2024-01-02,inf", "inf"),
        (
            "date,close\n2024-02-28,1\n2024-02-29,1\n2024-02-30,2",
            "line 4: '2024-02-30' is not a date",
        ),
        ("date,close\n2024-02-28,1\n,2", "line 3: '' is not a date"),
        ("date,open,close\n2024-01-01,1,2\n2024-01-02,1,2\n2024-01-03,1", "line 4 has 2 cells"),
        (
            "date,close\n2024-01-01,1,5\n2024-01-02,1,7",
            "the header has 2 cells and the rows have 3",
        ),
        ("date,close\n2024-01-01,1\n2024-01-01,2", "2024-01-01 00:00:00 appears twice"),
        ("date,close\n1.70407E+12,1\n1.70408E+12,2", "rounded by a spreadsheet"),
        ("Time (EET),close\n2024-01-01 10:00,1", "Set data.timezone"),
        ("date,pair,close\n2024-01-01,A,1\n2024-01-02,B,2", "Choose one with data.symbol"),
        ("1704067200,4,2,3,1,9\n1704070800,5,3,4,2,9", "fit data.names = {open=3, high=2"),
        ("date,alpha,beta\n2024-01-01,1,2", "data.names.close"),
        ("a,b\n1,2\n3,4", "no row with a date"),
        ("", "is empty"),
        ("date,close\n01/11/23,1\n01/12/23,2\n01/01/24,3\n01/02/24,4", "Set data.date_order"),
        ("date,close\n01/01/20,1\n01/01/21,2\n01/01/22,3", "Set data.date_order"),
        ("Horário de Brasília\ndata,close\n2024-01-01 10:00,1", "Set data.timezone"),
        ("time,close,timezone\n2024-01-01 10:00,1,US/Eastern", "Set data.timezone"),
        (
            "date,open,close\n2024-01-01,1,2\ndate,close,open\n2024-01-02,1,2",
            "starts another table",
        ),
    ],
)
def test_ambiguous_or_malformed_file_raises_specific_error(text, message):
    with pytest.raises(nahas.NahasError, match=re.escape(message)):
        export_candles(text, target="close")


@pytest.mark.parametrize("name", ["f.csv", "f.csv.gz", "f.zip", "f.xlsx", "f.parquet"])
def test_size_limit_counts_decompressed_bytes(name, monkeypatch):
    constant_frame = NAIVE_BARS.iloc[np.zeros(5000, int)].reset_index(drop=True)
    {"xlsx": constant_frame.to_excel, "parquet": constant_frame.to_parquet}.get(
        name[2:], constant_frame.to_csv
    )(name)
    monkeypatch.setattr(archives, "MAX_BYTES", 150_000)
    with pytest.raises(nahas.NahasError, match="exceeds the limit"):
        export_candles(name=name)


def test_oversized_file_is_rejected_before_reading():
    with Path("f.csv").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(nahas.NahasError, match="exceeds the limit of 2 GiB"):
        export_candles()


def build_seed_files():
    text = BARS[:8].to_csv(index=False).encode()
    with zipfile.ZipFile("seed.zip", "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.csv"), text)
    return {
        "f.csv": text,
        "g.csv": BARS[55:63].to_csv(sep=";", decimal=",", date_format="%d/%m/%y %H:%M").encode(),
        "h.csv": b"1704067200000,2,3,1,2,9\n1704070800000,2,4,1,3,9\n",
        "f.json": BARS[:4].to_json(orient="records", **ISO_DATES).encode(),
        "g.json": BARS[:4].to_json(orient="split", **ISO_DATES).encode(),
        "f.csv.gz": gzip.compress(text, mtime=0),
        "f.zip": Path("seed.zip").read_bytes(),
        "f.parquet": BARS[:4].to_parquet(),
    }


EDITS = st.tuples(
    st.floats(0, 1),
    st.integers(0, 12),
    st.binary(max_size=3) | st.text('0189.,;:-/"e[]{} \n\tT²٣', max_size=5).map(str.encode),
)


@given(st.lists(EDITS, min_size=1, max_size=4))
def test_corrupt_file_parses_or_raises_nahas_error(edits):
    for name, content in build_seed_files().items():
        for fraction, length, inserted in edits:
            offset = int(fraction * len(content))
            content = content[:offset] + inserted + content[offset + length :]
        Path(name).write_bytes(content)
        try:
            assert export_candles(name=name).time.is_monotonic_increasing
        except nahas.NahasError as error:
            assert len(str(error)) < 600


JSON_VALUES = st.recursive(
    st.sampled_from([None, True, 1.5, 10**30, 1704067200, "2024-01-01", "x"]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["t", "c", "data", "columns", "index"]), inner)
    ),
)


@given(JSON_VALUES)
def test_arbitrary_json_parses_or_raises_nahas_error(value):
    try:
        assert len(export_candles(json.dumps(value), "f.json")) > 0
    except nahas.NahasError as error:
        assert "f.json" in str(error) or "appears twice" in str(error)

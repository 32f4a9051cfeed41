"""Selection of columns, symbols and sheets."""

import pandas as pd
import pytest

import nahas_core as nahas

from .helpers import NAIVE_BARS, assert_frames_equal, export_candles


def test_options_resolve_ambiguous_files():
    text = "1704067200;1.100;3.000;2.000;2.500\n"
    actual = export_candles(text, decimal=",", names={"low": 2, "high": 3, "open": 4, "close": 5})
    assert actual.iloc[0, 1:].tolist() == [2000, 3000, 1100, 2500]
    assert export_candles(
        "date,pair,close\n2024-01-01,A,1\n2024-01-02,B,2", symbol="b"
    ).close.tolist() == [2]
    with pd.ExcelWriter("f.xlsx") as writer:
        NAIVE_BARS[:5].to_excel(writer, sheet_name="old")
        NAIVE_BARS.to_excel(writer, sheet_name="new")
    with pytest.raises(nahas.NahasError, match=r"old, new. Choose with data.sheet"):
        export_candles(name="f.xlsx")
    assert_frames_equal(export_candles(name="f.xlsx", sheet="new"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Data;Fechamento (anterior);Último\n15/01/2024;37,0;38,2", {"close": 38.2}),
        ("Datum;Schlusskurs;Stuecke;Volumen\n15.01.2024;2,5;10;25", {"close": 2.5, "volume": 10}),
        ("Price,Close\nTicker,AAPL\nDate,\n2024-01-16,182.5\n2024-01-17,183.5", {"close": 183.5}),
        (
            "ticker,volume,close,window_start\nA,7,2.5,1704067200000000000",
            {"close": 2.5, "volume": 7},
        ),
        (
            "2024-01-15,4,5,3,4,2.0,700\n2024-01-16,4,6,3,5,2.5,900",
            {"open": 4, "high": 6, "low": 3, "close": 5, "volume": 900},
        ),
        (
            "1704067200,4,5,3,4,,1704070799\n1704070800,4,6,3,5,,1704074399",
            {"open": 4, "high": 6, "low": 3, "close": 5},
        ),
    ],
)
def test_similar_columns_map_to_correct_roles(text, expected):
    assert export_candles(text).iloc[-1].drop("time").to_dict() == expected


def test_symbol_is_selected_from_any_column_or_rejected():
    text = "Data;Título;Fechamento\n15/01/2024;PETR4;38,2\n16/01/2024;VALE3;70,2"
    assert export_candles(text, symbol="PETR4").close.tolist() == [38.2]
    with pytest.raises(nahas.NahasError, match="no symbol ITUB4"):
        export_candles(text, symbol="ITUB4")

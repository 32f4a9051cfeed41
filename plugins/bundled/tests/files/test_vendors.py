import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from support import INLINE_RIDGE_SETTINGS, simulate_frame

import nahas_core as nahas
from nahas_core import NahasError
from nahas_files.options import FileOptions
from nahas_files.reading import read_panel

from .helpers import BARS, NAIVE_BARS, OHLCV, assert_frames_equal, export_candles

PRICES = OHLCV[:4]
SECONDS = BARS.time.astype("int64") // 1000
FLOW = {"quote_volume": BARS.volume * 40_000, "trades": 7.0, "taker_buy_volume": BARS.volume / 2}


def format_rows(order):
    rows = BARS.assign(time=SECONDS, **FLOW)[["time", *order.split()]][::-1]
    return json.dumps(rows.astype(str).to_numpy().tolist())


def test_yahoo_chart():
    quote = {name: BARS[name].tolist() for name in reversed(OHLCV)}
    result = {
        "meta": {"symbol": "7203.T", "exchangeTimezoneName": "Asia/Tokyo"},
        "timestamp": SECONDS.tolist(),
        "indicators": {"quote": [quote], "adjclose": [{"adjclose": (BARS.close * 0.9).tolist()}]},
    }
    assert_frames_equal(export_candles(json.dumps({"chart": {"result": [result]}}), "f.json"))
    assert nahas.data_show("f.json").understood["Symbol"] == "7203.T"
    with pytest.raises(NahasError, match=r"holds no bars.*delisted"):
        export_candles(
            '{"chart": {"result": null, "error": {"description": "delisted"}}}', "f.json"
        )


JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=3),
    lambda items: st.lists(items, max_size=2) | st.dictionaries(st.just("close"), items),
    max_leaves=4,
)


@given(st.sampled_from(["meta", "timestamp", "indicators"]), JSON_VALUES)
def test_malformed_yahoo_chart_is_read_or_refused(key, value):
    result = {"timestamp": [1.7e12, 1.8e12], "indicators": {"quote": [{"close": [1, 2]}]}}
    try:
        table = export_candles(json.dumps({"chart": {"result": [result | {key: value}]}}), "f.json")
    except NahasError as error:
        assert "f.json" in str(error)
    else:
        assert set(table.close) <= {1, 2}


def test_alpha_vantage_crypto_is_read_in_the_requested_currency():
    rows = {
        str(row.time): {
            f"{number}{letter}. {name} ({currency})": str(row[name] * rate)
            for number, name in enumerate(PRICES, 1)
            for letter, currency, rate in (("a", "EUR", 1), ("b", "USD", 1.1))
        }
        | {"5. volume": str(row.volume)}
        for _, row in NAIVE_BARS.iterrows()
    }
    document = {"Meta Data": {"7. Time Zone": "UTC"}, "Time Series (Digital Currency Daily)": rows}
    assert_frames_equal(export_candles(json.dumps(document), "f.json"))


@pytest.mark.parametrize(
    "header", ["日期 开盘 收盘 最高 最低 成交量", "時間 開盤價 收盤價 最高價 最低價 成交股數"]
)
def test_chinese_headers(header):
    table = BARS[["time", "open", "close", "high", "low", "volume"]]
    assert_frames_equal(export_candles(table.to_csv(index=False, header=header.split())))


@pytest.mark.parametrize(
    "order",
    [
        "open close high low volume",
        "open close high low volume quote_volume",
        "low high open close volume",
        "volume close high low open",
        "quote_volume close high low open volume",
    ],
)
def test_headerless_vendor_orders(order):
    assert_frames_equal(export_candles(format_rows(order), "f.json")[BARS.columns])


def test_impossible_mapping_is_refused_with_one_that_works():
    names = {"low": 2, "high": 3, "open": 4, "close": 5, "volume": 6}
    with pytest.raises(NahasError, match="above the high or below the low") as error:
        export_candles(format_rows("open close high low volume"), "f.json", names=names)
    hint = tomllib.loads(re.search(r"data\.names = \{.*\}", str(error.value))[0])
    assert_frames_equal(export_candles(None, "f.json", **hint["data"]))


def test_workbook_named_csv():
    NAIVE_BARS.to_excel("f.xlsx", index=False)
    Path("f.xlsx").rename("f.csv")
    assert_frames_equal(export_candles())


def test_order_flow_is_kept_but_is_no_default_input():
    expected = BARS.assign(**FLOW)
    klines = BARS.assign(time=SECONDS * 1000, close_time=SECONDS * 1000 + 999, **FLOW, a=1, b=0)
    assert_frames_equal(export_candles(klines.to_csv(index=False, header=False)), expected)
    assert_frames_equal(export_candles(columns=["trades"]), expected)
    headers = {"quote_volume": "Quote asset volume", "trades": "Number of trades"}
    text = expected.rename(columns=headers).to_csv(index=False)
    assert_frames_equal(export_candles(text, columns=["trades"]), expected)
    result = nahas.train(simulate_frame().assign(trades=5), INLINE_RIDGE_SETTINGS)
    assert result.setup.channels == OHLCV


def test_malformed_order_flow_column_is_ignored():
    assert_frames_equal(export_candles(BARS.assign(count="many").to_csv(index=False)))


@pytest.mark.parametrize("ratio", [4, 1.5, 0.1])
def test_splits_are_adjusted_and_dividends_are_not(ratio):
    factors = np.where(BARS.index < 40, ratio, 1)
    table = BARS.assign(
        **{name: BARS[name] * factors for name in PRICES},
        volume=BARS.volume / factors,
        adj_close=(BARS.close * np.where(BARS.index < 60, 0.97, 1)).round(2),
    )
    pd.testing.assert_frame_equal(export_candles(table.to_csv(index=False)), BARS, rtol=1e-12)
    splits = nahas.data_show("f.csv").data_quality["adjusted_splits"]
    assert (splits.count, pd.Timestamp(splits.first)) == (1, BARS.time[40])
    assert export_candles(adjust=False).close.tolist() == table.close.tolist()
    adjusted = export_candles(names={"close": "adj_close"})
    np.testing.assert_allclose(adjusted.high / adjusted.close, BARS.high / BARS.close)


@pytest.mark.parametrize(("header", "symbols"), [("Stock", ["XX", "YY"]), ("id", [10107, 14593])])
def test_long_table_with_any_symbol_header(header, symbols):
    text = pd.concat(
        [BARS.assign(**{header: symbols[0]}), BARS.assign(**{header: symbols[1]}, volume=1.0)]
    ).to_csv(index=False)
    with pytest.raises(NahasError, match=f"several symbols: {symbols[0]}, {symbols[1]}"):
        export_candles(text)
    assert_frames_equal(export_candles(symbol=symbols[0]))
    panel = read_panel(FileOptions(path="f.csv"))
    assert list(panel) == [*map(str, symbols)]
    assert panel[str(symbols[0])].columns["volume"].tolist() == BARS.volume.tolist()


def write_two_files(pattern, labels, factor=1):
    later = BARS[45:].assign(**{name: BARS[name] * factor for name in PRICES})
    for label, month, table in zip(labels, ("01", "02"), (BARS[:45], later), strict=True):
        path = Path("bars", pattern.format(label, month))
        path.parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(path, index=False)


@pytest.mark.parametrize(
    ("pattern", "labels", "factor"),
    [
        ("{}-1h-2024-{}.zip", ["BTCUSDT", "ETHUSDT"], 1),
        ("{}_2024{}.csv", ["btcusdt", "ethusdt"], 1),
        ("prices_{}_2024-{}.csv.gz", ["AAPL", "MSFT"], 1),
        ("{}/2024-{}.csv", ["AAPL", "MSFT"], 1),
        ("{}_{}.csv", ["gold", "silver"], 0.02),
    ],
)
def test_glob_over_two_symbols_is_refused_or_read_as_a_panel(pattern, labels, factor):
    write_two_files(pattern, labels, factor)
    with pytest.raises(NahasError, match=rf"\({labels[0]}\) and .*\({labels[1]}\)"):
        export_candles(None, "bars/**/*")
    assert list(read_panel(FileOptions(path="bars/**/*"))) == labels


@pytest.mark.parametrize("labels", [["JAN", "FEB"], ["old", "new"], ["Q1", "Q2"], ["BTC", "BTC"]])
def test_glob_over_one_symbol_is_joined(labels):
    write_two_files("{}_{}.csv", labels)
    assert_frames_equal(export_candles(None, "bars/*"))


def test_bad_file_in_a_panel_is_refused_by_name():
    write_two_files("{}_{}.csv", ["AAPL", "MSFT"])
    Path("IBM.csv").write_text("date,close\n2024-01-01,1\n2024-01-02,x\n2024-01-03,2")
    with pytest.raises(NahasError, match=r"IBM\.csv, line 3"):
        read_panel(FileOptions(path=["bars/*", "IBM.csv"]), ["close"])

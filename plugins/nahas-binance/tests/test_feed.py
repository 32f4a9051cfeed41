"""Tests of `BinanceFeed` with the real python-binance client and a mock exchange."""

import json
import re
import subprocess
import sys
import time
from contextlib import closing, suppress
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pytest
from exchange import (
    DROP,
    HANG,
    HOUR,
    TRUNCATE,
    Response,
    build_error_response,
    build_rate_limit_response,
)
from hypothesis import given, settings, strategies as st
from support import simulate_candles

from nahas_binance import connection
from nahas_binance.feed import BinanceFeed
from nahas_binance.options import BinanceOptions
from nahas_binance.responses import parse_klines, parse_server_time
from nahas_core.plugin import Candles, NahasError, Unreachable
from nahas_core.testing.inputs import ExchangeSuite

CANDLES = simulate_candles(30)
TIMES = CANDLES.times.tolist()
ROW = [HOUR, "2.0", "4.0", "1.0", "3.0", "5.0", 2 * HOUR - 1, "15.0", 7, "2.0", "6.0", "0"]


@pytest.fixture
def feed(exchange):
    exchange.add_series(CANDLES)
    with closing(BinanceFeed(BinanceOptions(symbol="BTCUSDT", timeout=0.5))) as feed:
        yield feed


@pytest.fixture
def sleep_calls(monkeypatch):
    """The sleep durations of the plugin, in seconds, recorded with a fake clock."""
    durations = []

    def get_time():
        return 1_000_000_040 + sum(durations)  # from 20 s into a minute

    fake_time = SimpleNamespace(sleep=durations.append, monotonic=get_time, time=get_time)
    monkeypatch.setattr(connection, "time", fake_time)
    return durations


def fetch_open_times(feed, start=0, end=None):
    return [open_time for page in feed.pages(start, end) for open_time in page.times.tolist()]


class TestContract(ExchangeSuite):
    name = "binance"
    options = {"symbol": "BTCUSDT"}

    @pytest.fixture(autouse=True)
    def exchange_with_open_candle(self, exchange):
        exchange.add_series(CANDLES)
        exchange.page_size, exchange.now = 7, TIMES[-1] + HOUR // 2


@pytest.mark.parametrize(
    ("ms_after_close", "includes_last"), [(-1, False), (0, False), (2900, False), (3100, True)]
)
def test_newest_candle_is_excluded_until_late_rollover(
    exchange, feed, ms_after_close, includes_last
):
    exchange.lag_ms, exchange.now = 3000, TIMES[20] + ms_after_close
    assert fetch_open_times(feed) == TIMES[: 19 + includes_last]


def test_candle_with_successor_is_returned_immediately(exchange, feed):
    exchange.now = TIMES[20]
    assert fetch_open_times(feed) == TIMES[:20]


def test_candle_closing_during_request_is_excluded(exchange, feed):
    exchange.now = TIMES[20] - 100
    exchange.faults.append(
        exchange.handle_request("/api/v3/klines", {"symbol": "BTCUSDT", "interval": "1h"})[1]
    )

    def advance_past_close(endpoint, query):
        exchange.now += 10_000 * (endpoint == "klines")

    exchange.on_request = advance_past_close
    assert fetch_open_times(feed) == TIMES[:19]


def test_candles_closing_between_pages_are_returned(exchange, feed):
    exchange.page_size, exchange.now = 8, TIMES[12] + 5000
    pages = feed.pages(0, None)
    next(pages)
    exchange.now = TIMES[22] + 5000
    assert np.concatenate([page.times for page in pages]).tolist() == TIMES[8:22]


def test_monthly_candles_close_at_calendar_month_end(exchange):
    months = np.arange("2023-11", "2024-04", dtype="M8[M]").astype("M8[ms]").astype(np.int64)
    exchange.add_series(Candles(months, CANDLES[:5].columns), interval="1M")
    exchange.page_size, exchange.now = 2, int(months[-1]) + 5000  # 29 days after February opened
    with closing(BinanceFeed(BinanceOptions(symbol="BTCUSDT", interval="1M"))) as feed:
        assert fetch_open_times(feed) == months[:-1].tolist()


@pytest.mark.parametrize(
    "fault",
    [
        build_error_response(500),
        Response(502, b"<html>Bad gateway</html>"),
        Response(503, b"[]"),
        HANG,
        DROP,
        TRUNCATE,
        Response(200, b""),
        Response(200, {}),
        Response(200, b"<html>Captive portal</html>"),
        Response(200, b"[" * 100_000),
        Response(200, b"\xff\xfe\x00"),
        Response(200, b"[]", {"Content-Encoding": "gzip"}),
        Response(200, [ROW, ROW]),
        Response(200, [[HOUR, "NaN", *ROW[2:]]]),
        Response(200, [[TIMES[0] * 1000, *ROW[1:]]]),
    ],
    ids=lambda fault: f"{fault!r:.50}",
)
def test_transient_fault_is_retried(exchange, feed, sleep_calls, fault):
    exchange.faults.append(fault)
    assert fetch_open_times(feed) == TIMES
    assert sleep_calls == [0.25]


def test_persistent_fault_raises_after_exponential_backoff(exchange, feed, sleep_calls):
    exchange.persistent_fault = build_error_response(503)
    with pytest.raises(Unreachable, match=r"HTTP 503\) \(attempt 7\)"):
        feed.now()
    assert sleep_calls == [0.25, 0.5, 1, 2, 4, 8]
    exchange.persistent_fault = None
    assert feed.now() == exchange.now


def test_stopped_server_raises_unreachable(exchange, feed, sleep_calls):
    exchange.close()
    with pytest.raises(Unreachable, match="connection failed"):
        feed.now()


@pytest.mark.parametrize(("header", "seconds"), [(7, 7), (None, 60), ("soon", 60), (-3, 60)])
def test_429_waits_for_retry_after(exchange, feed, sleep_calls, header, seconds):
    exchange.faults.append(build_rate_limit_response(header))
    assert fetch_open_times(feed) == TIMES
    assert sleep_calls == [seconds]


def test_retry_after_persists_across_calls(exchange, feed, sleep_calls):
    exchange.faults.append(build_rate_limit_response(900))
    for _ in range(3):
        with pytest.raises(Unreachable, match="allows no request until"):
            fetch_open_times(feed)
    assert len(exchange.requests) == 2
    sleep_calls.append(900)
    assert fetch_open_times(feed) == TIMES


def test_weight_budget_delays_requests_until_next_minute(exchange, feed, sleep_calls):
    feed.now()
    exchange.weight = 4000
    feed.now(), feed.now()
    assert not sleep_calls
    exchange.weight = 5500
    feed.now(), feed.now()
    assert sleep_calls == [41]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (build_error_response(451, 0, "Restricted location."), "does not serve this location"),
        (build_error_response(400, -1120), "no interval 1h"),
        (build_error_response(400, -1121), "does not know the symbol BTCUSDT"),
        (build_error_response(400, -1130, "Bad\x1b[2J"), r"HTTP 400, 'Bad\\x1b"),
        (Response(404, b'"nothing here"'), r"HTTP 404\). Check data.base_url"),
        (Response(302, b"", {"Location": "/api/v3/ping"}), "HTTP 302"),
    ],
)
def test_client_error_is_not_retried(exchange, feed, fault, message):
    exchange.faults.append(fault)
    with pytest.raises(NahasError, match=message) as raised:
        fetch_open_times(feed)
    assert not isinstance(raised.value, Unreachable)
    assert [endpoint for endpoint, _ in exchange.requests] == ["time", "klines"]


@pytest.mark.parametrize(("status", "message"), [(418, "banned this address"), (403, "firewall")])
def test_ban_is_transient_and_blocks_further_requests(exchange, feed, status, message):
    exchange.faults.append(build_error_response(status))
    for _ in range(2):
        with pytest.raises(Unreachable, match=message):
            fetch_open_times(feed)
    assert [endpoint for endpoint, _ in exchange.requests] == ["time", "klines"]


def test_ban_error_reports_expiry(exchange, feed):
    exchange.persistent_fault = build_error_response(418, -1003, "Banned.", retry_after=7200)
    with pytest.raises(NahasError) as raised:
        feed.now()
    end = datetime.fromisoformat(re.search("until (.*) UTC", str(raised.value))[1] + "Z")
    assert end.timestamp() == pytest.approx(time.time() + 7200, abs=60)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("0123456789.e-_ naif٣"),
    lambda children: (
        st.lists(children, max_size=3) | st.dictionaries(st.just("serverTime"), children)
    ),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(JSON, st.integers(0, 12))
def test_any_response_is_parsed_exactly_or_rejected(value, column_index):
    with suppress(ValueError):
        assert json.dumps({"serverTime": parse_server_time(value)}) == json.dumps(value)
    for body in (value, [value], [[*ROW[:column_index], value, *ROW[column_index + 1 :]]]):
        with suppress(ValueError):
            candles = parse_klines(body).candles
            parsed = np.column_stack([candles.times, *candles.columns.values()])
            assert np.isfinite(parsed[:, :6]).all()
            assert not (parsed < 0).any()
            assert isinstance(body, list)
            expected = np.array([row[:6] + row[7:10] for row in body], float).reshape(-1, 9)
            np.testing.assert_array_equal(parsed, np.where(expected < 0, np.nan, expected))


@pytest.mark.parametrize("suffix", ["", "/", "/api", "/api/", "/api/v3"])
def test_base_url_suffix_is_normalized(exchange, monkeypatch, suffix):
    monkeypatch.setenv("NAHAS_BINANCE_URL", f"{exchange.url}/elsewhere")
    exchange.now = 1234
    options = BinanceOptions(symbol="btc/usdt", base_url=exchange.url + suffix)
    with closing(BinanceFeed(options)) as feed:
        assert (feed.now(), feed.symbol) == (1234, "BTCUSDT")


def test_default_base_url_is_market_data_host(monkeypatch):
    monkeypatch.delenv("NAHAS_BINANCE_URL")
    options = BinanceOptions(symbol="BTCUSDT")
    assert (options.resolve_url(), options.resolve_venue()) == (
        "https://data-api.binance.vision",
        "binance",
    )


@pytest.mark.parametrize(
    ("url", "venue"),
    [
        ("https://api.binance.com", "binance"),
        ("https://API3.binance.com/api", "binance"),
        ("https://api.binance.us", "api.binance.us"),
        ("https://testnet.binance.vision/api", "testnet.binance.vision"),
        ("https://demo-api.binance.com", "demo-api.binance.com"),
        ("https://proxy.example:8443/binance/", "proxy.example"),
    ],
)
def test_venue_is_derived_from_host(url, venue):
    assert BinanceOptions(symbol="A", base_url=url).resolve_venue() == venue
    assert BinanceOptions(symbol="A", base_url=url, venue="custom").resolve_venue() == "custom"


def test_client_is_imported_lazily():
    code = """
import sys
from nahas_core.plugin import Registry
source = Registry().get("data_source", "binance")
assert not {"requests", "sqlalchemy"} & sys.modules.keys()
source.load()(source.options(symbol="BTCUSDT")).close()
assert "binance" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)

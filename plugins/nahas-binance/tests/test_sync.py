"""`data sync` and `source = "binance"`, from the command to the store."""

import signal
import ssl
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import trustme
from exchange import (
    COLUMNS,
    DROP,
    HANG,
    HOUR,
    TRUNCATE,
    MockExchange,
    Response,
    build_error_response,
    build_rate_limit_response,
)
from support import (
    NAHAS_COMMAND,
    RIDGE_SETTINGS,
    format_set_options,
    get_shared_path,
    read_directory,
    run_cli,
    run_cli_json,
    simulate_candles,
    wait_until,
)

import nahas_core as nahas
from nahas_core.plugin import Candles, NahasError

BINANCE_SETTINGS = {"data.source": "binance", "data.symbol": "BTCUSDT", "data.interval": "1h"}
STORE_SETTINGS = BINANCE_SETTINGS | {"data.source": "store"}

# BTCUSDT in February 2018: a truncated bar, a 33.5-hour outage, then 43 off-grid bars.
LAST_ALIGNED, FIRST_OFF_GRID, LAST_OFF_GRID, NEXT_ALIGNED = (
    1518048000000,
    1518168494789,
    1518319694789,
    1518321600000,
)
OFF_GRID = np.arange(FIRST_OFF_GRID, LAST_OFF_GRID + 1, HOUR)
CLOSE_TIMES = {LAST_ALIGNED: 1518049694788, LAST_OFF_GRID: 1518321600999}


def simulate_february_2018(bars_before, bars_after):
    segments = (
        LAST_ALIGNED + HOUR * np.arange(1 - bars_before, 1),
        OFF_GRID,
        NEXT_ALIGNED + HOUR * np.arange(bars_after),
    )
    times = np.concatenate(segments)
    return Candles(times, simulate_candles(max(len(times), 100))[: len(times)].columns)


def add_order_flow(candles):
    """Return `candles` with the constant columns that the exchange adds to every row."""
    constants = {"quote_volume": 7.0, "trades": 8.0, "taker_buy_volume": 9.0}
    columns = {name: np.full(len(candles), value) for name, value in constants.items()}
    return Candles(candles.times, candles.columns | columns)


def assert_stored(candles):
    table = nahas.data_export(None, STORE_SETTINGS)
    assert table.time.astype("int64").tolist() == candles.times.tolist()
    for name in COLUMNS:
        np.testing.assert_array_equal(table[name], candles.columns[name])


def test_sync_stores_each_bar_once_despite_faults_and_sigkill(exchange):
    candles = simulate_february_2018(2957, 2000)  # the third page ends on the last off-grid bar
    exchange.add_series(candles, close_times=CLOSE_TIMES)
    exchange.now, exchange.delayed_times = (
        int(candles.times[-1]) + HOUR // 2,
        {int(candles.times[-4])},
    )
    command = ["data", "sync", "BTCUSDT", "--interval", "1h"]

    exchange.faults.extend([build_error_response(503), None, TRUNCATE, None, None, HANG])
    with subprocess.Popen([*NAHAS_COMMAND, *command, "--set=data.timeout=100"]) as process:
        wait_until(lambda: not exchange.faults or process.poll() is not None)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert_stored(candles[:3000])

    exchange.pop_requested_ranges()
    exchange.faults.extend([build_rate_limit_response(1), DROP, None, HANG, Response(200, b"")])
    arrivals = []
    exchange.on_request = lambda endpoint, query: (
        endpoint == "klines" and arrivals.append(time.time())
    )
    resumed = run_cli_json(*command, "--set=data.timeout=1")
    assert exchange.pop_requested_ranges()[0] == (LAST_OFF_GRID + 1, None)
    assert arrivals[1] - arrivals[0] >= 1
    assert [resumed[key] for key in ("added", "rows", "gaps", "off_grid")] == [1998, 4998, 2, 43]

    exchange.now += HOUR
    exchange.delayed_times = set()
    stdout = " ".join(run_cli(*command).stdout.split())
    assert "BTCUSDT 1h from binance: 2 bars added, 0 changed. Stored: 5,000 bars" in stdout
    assert "Gaps: 1. Off the grid: 43." in stdout
    assert_stored(candles)


@pytest.mark.parametrize("page_size", [1, 2, 5, 43, 1000])
def test_off_grid_bars_are_stored_for_any_page_size(exchange, page_size):
    candles = simulate_february_2018(5, 5)
    exchange.add_series(candles, close_times=CLOSE_TIMES)
    exchange.page_size = page_size
    nahas.data_sync("BTCUSDT", start="2018-02-10", end="2018-02-10")
    assert nahas.data_sync("BTCUSDT").added == len(candles) - 24
    assert_stored(candles)


def test_off_grid_bars_are_stored_by_incremental_syncs(exchange):
    candles = simulate_february_2018(3, 3)
    exchange.add_series(candles, close_times=CLOSE_TIMES)
    close_times = np.array(
        [CLOSE_TIMES.get(open_time, open_time + HOUR - 1) for open_time in candles.times.tolist()]
    )
    for now in range(LAST_ALIGNED + 5000, NEXT_ALIGNED + 6 * HOUR, 3 * HOUR):
        exchange.now = now
        assert nahas.data_sync("BTCUSDT").rows == (close_times < now).sum()
    assert_stored(candles)


def test_recorded_candles_merge_exactly_with_imported_year(exchange):
    path = get_shared_path("candles/BTCUSDT_1h.csv.gz")
    table = pd.read_csv(path, converters=dict.fromkeys(COLUMNS, float))
    times = pd.to_datetime(table.iloc[:, 0]).dt.as_unit("ms").astype("int64").to_numpy()
    candles = Candles(times, {name: table[name].to_numpy() for name in COLUMNS})
    exchange.add_series(candles)
    year = {"data.start": "2020-01-01", "data.end": "2020-12-31"}
    imported = nahas.data_import(path, year, source="binance")
    synced = nahas.data_sync("BTCUSDT")
    assert (synced.added + imported.added, synced.changed, synced.gaps) == (76_144, 72, 28)
    assert synced.unchanged == 0  # The 72 bars of the overlap gain their trade counts.
    assert_stored(candles)
    exchange.pop_requested_ranges()
    assert nahas.data_sync("BTCUSDT").added == 0
    assert exchange.pop_requested_ranges() == [(times[-1] + 1, None)]


@pytest.mark.parametrize(
    ("symbol", "fault", "message"),
    [
        (
            "BTCUSDT",
            build_error_response(418, -1003, "Banned.", retry_after=600),
            "banned this address until",
        ),
        (
            "BTCUSDT",
            build_error_response(451, 0, "Restricted location."),
            "does not serve this location",
        ),
        ("BTCUSDD", None, "does not know the symbol BTCUSDD"),
    ],
)
def test_sync_exits_with_one_line_error(exchange, symbol, fault, message):
    exchange.add_series(simulate_candles(100))
    exchange.persistent_fault = fault
    result = run_cli("data", "sync", symbol, "--interval", "1h", status=2)
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not result.stdout
    assert not Path("home").exists()


def test_train_downloads_candles_and_cached_range_loads_offline(exchange):
    candles = simulate_candles(700)
    exchange.add_series(candles)
    exchange.now = int(candles.times[600]) + HOUR // 2
    run = run_cli_json("train", *format_set_options(BINANCE_SETTINGS | RIDGE_SETTINGS))
    assert run["setup"]["data_sha256"] == add_order_flow(candles[:600]).sha256

    exchange.now += 10 * HOUR
    forecast = run_cli_json("predict", run["run"])
    assert str(np.datetime64(int(candles.times[610]), "ms"))[:16] in str(forecast)

    exchange.persistent_fault = build_error_response(451)
    end = {"data.end": str(np.datetime64(int(candles.times[499]), "ms"))}
    assert (
        nahas.data_show(None, BINANCE_SETTINGS | end).sha256 == add_order_flow(candles[:500]).sha256
    )
    assert len(nahas.data_export(None, BINANCE_SETTINGS | end)) == 500


@pytest.mark.parametrize("style", ["--{}={}", "--set=data.{}={}"])
def test_range_and_base_url_accept_flags_or_config_keys(exchange, monkeypatch, style):
    exchange.add_series(simulate_february_2018(200, 5), close_times=CLOSE_TIMES)
    monkeypatch.setenv("NAHAS_BINANCE_URL", f"{exchange.url}/elsewhere")
    url_key = "base-url" if style == "--{}={}" else "base_url"
    options = {"start": "2018-02-02", "end": "2018-02-03", url_key: exchange.url}
    result = run_cli_json(
        "data", "sync", "BTCUSDT", *(style.format(*item) for item in options.items())
    )
    assert (result["first"], result["last"]) == ("2018-02-02T00:00:00Z", "2018-02-03T23:00:00Z")


def test_venues_are_stored_separately(exchange):
    main_candles, other_candles = simulate_candles(100), simulate_candles(100, seed=9)
    for candles, keys in ((main_candles, {}), (other_candles, {"data.venue": "other"})):
        exchange.add_series(candles)
        assert nahas.data_sync("BTCUSDT", keys).added == 100
    assert (
        nahas.data_show(None, STORE_SETTINGS | {"data.venue": "binance"}).sha256
        == add_order_flow(main_candles).sha256
    )


@pytest.mark.parametrize(
    "template",
    ["http://me:s3cret@{}", "http://{}/?token=s3cret", "me:s3cret@{}", "http://{}:s3cret"],
)
def test_url_with_secret_is_rejected_and_redacted(exchange, monkeypatch, template):
    url = template.format(exchange.url.removeprefix("http://"))
    with pytest.raises(NahasError, match=r"data\.base_url: must") as config_error:
        nahas.train(None, BINANCE_SETTINGS | RIDGE_SETTINGS | {"data.base_url": url})
    monkeypatch.setenv("NAHAS_BINANCE_URL", url)
    with pytest.raises(NahasError, match="NAHAS_BINANCE_URL must") as environment_error:
        nahas.data_sync("BTCUSDT")
    assert "s3cret" not in f"{config_error.value} {environment_error.value} {read_directory('.')}"
    assert not exchange.requests


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"symbol": "BTC&limit=1"}, "is not a symbol"),
        ({"interval": "7m"}, "data.interval should be '1s', '1m'"),
        ({"start": "last week"}, "is not a date"),
        ({"start": "2021-01-01", "end": "2020-01-01"}, "no finished 1h candles"),
        ({"source": "binanse"}, "Did you mean binance"),
    ],
)
def test_invalid_input_is_rejected_before_any_request(exchange, keywords, message):
    with pytest.raises(NahasError, match=message):
        nahas.data_sync(**{"symbol": "BTCUSDT", **keywords})
    assert not exchange.requests


def test_https_requires_trusted_certificate(monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path("authority.pem")
    with closing(MockExchange(tls)) as exchange:
        exchange.add_series(candles := simulate_candles(300))
        command = ["data", "sync", "BTCUSDT", "--base-url", exchange.url, "--set=data.retries=0"]
        assert "TLS handshake failed" in run_cli(*command, status=2).stderr
        assert not exchange.requests
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", "authority.pem")
        run_cli(*command)
    assert_stored(candles)


def test_order_flow_columns_are_stored(exchange):
    exchange.add_series(simulate_candles(10))
    nahas.data_sync("BTCUSDT")
    bars = nahas.data_export(None, {"data": {"source": "store", "symbol": "BTCUSDT"}})
    assert list(bars.iloc[-1][["quote_volume", "trades", "taker_buy_volume"]]) == [7, 8, 9]

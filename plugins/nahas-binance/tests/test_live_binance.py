"""Tests of `live` against a mock exchange with a test-controlled clock."""

import subprocess
from contextlib import contextmanager

import pytest
from exchange import DROP, HOUR, TRUNCATE, build_error_response, build_rate_limit_response
from support import (
    INLINE_RIDGE_SETTINGS,
    NAHAS_COMMAND,
    run_cli,
    run_cli_json,
    simulate_candles,
    wait_until,
)

import nahas_core as nahas
from nahas_core.contracts.timestamps import format_timestamp

BINANCE_SETTINGS = {"data": {"source": "binance", "symbol": "BTCUSDT", "retries": 1}}
INLINE_ENGINE = {"study.engine": "inline"}
CANDLES = simulate_candles(700, process="ar1", phi=0.4)


@contextmanager
def start_process(command, **options):
    """Yield a process that is killed if the test fails, and otherwise awaited."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        except BaseException:
            process.kill()
            raise


def advance_past_close(exchange, row):
    """Set the clock to 3 s after the close of the candle at index `row`."""
    exchange.now = int(CANDLES.times[row]) + HOUR + 3000


@pytest.fixture
def run(exchange):
    exchange.add_series(CANDLES)
    advance_past_close(exchange, 599)
    return nahas.train(
        None, INLINE_RIDGE_SETTINGS | BINANCE_SETTINGS | {"data.indicators": "ema(5)"}
    ).run


def list_live_origins(run):
    try:
        return [
            format_timestamp(origin.value // 10**6)
            for origin in nahas.export(run, live=True).origin
        ]
    except nahas.NahasError:
        return []


def test_once_uses_exchange_clock_and_excludes_open_candle(exchange, run):
    (forecast,) = run_cli_json("live", run, "--once")["forecasts"]
    assert (forecast["origin"], forecast["late"]) == (format_timestamp(CANDLES.times[599]), False)
    assert forecast["last"] == CANDLES.columns["close"][599]
    exchange.now += HOUR // 2
    assert nahas.live(run, settings=INLINE_ENGINE, once=True).forecasts == []
    advance_past_close(exchange, 600)
    score = nahas.live(run, settings=INLINE_ENGINE, once=True).score
    assert (score.n, score.mae) == (1, abs(forecast["forecast"] - CANDLES.columns["close"][600]))


def test_live_recovers_from_faults_and_sigkill(exchange, run):
    command = [*NAHAS_COMMAND, "live", run, "--poll=0.02"]

    def wait_for_forecast(row):
        advance_past_close(exchange, row)
        wait_until(lambda: format_timestamp(CANDLES.times[row]) in list_live_origins(run))

    with start_process(command, stdout=subprocess.DEVNULL) as process:
        wait_for_forecast(599)
        exchange.faults.extend(
            [
                build_rate_limit_response(1),
                build_error_response(503),
                DROP,
                TRUNCATE,
                build_error_response(500),
            ]
        )
        wait_for_forecast(600)
        wait_for_forecast(601)
        process.kill()
    advance_past_close(exchange, 606)
    with start_process(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        wait_for_forecast(606)
        wait_for_forecast(607)
        exchange.persistent_fault = build_error_response(418, retry_after=1)
        assert b"banned" in process.stderr.readline()
        exchange.persistent_fault = None
        assert b"Recovered" in process.stderr.readline()
        process.terminate()
    assert process.returncode == 0
    records = nahas.export(run, live=True)
    assert list_live_origins(run) == [*map(format_timestamp, CANDLES.times[599:608])]
    assert list(records.late) == [False] * 3 + [True] * 4 + [False] * 2
    bars = nahas.data_export(None, BINANCE_SETTINGS)
    replayed = nahas.live(run, settings=INLINE_ENGINE, replay=bars).forecasts[-9:]
    assert list(records.forecast) == pytest.approx(
        [record.forecast for record in replayed], rel=1e-12
    )
    assert "4 scored" in run_cli("live", run, "--once").stdout


def test_out_of_order_candle_is_added_to_history(exchange, run):
    exchange.delayed_times = {int(CANDLES.times[600])}
    rows = iter([601, 602])

    def on_bar(status):
        if status.latest[0].origin == format_timestamp(CANDLES.times[601]):
            exchange.delayed_times = set()
        advance_past_close(exchange, next(rows, 602))

    status = nahas.live(run, settings=INLINE_ENGINE, bars=3, poll=0.01, on_bar=on_bar)
    assert nahas.data_show(None, {"data": {"source": "store", "symbol": "BTCUSDT"}}).gaps == 0
    assert [forecast.state for forecast in status.forecasts] == ["scored", "scored", "pending"]
    assert (
        status.latest[0].forecast == nahas.predict(run, None, INLINE_ENGINE).forecasts[0].forecast
    )


def test_finetune_downloads_the_newer_candles(exchange):
    exchange.add_series(candles := simulate_candles(1500))
    exchange.now = int(candles.times[600])
    parent = nahas.train(None, INLINE_RIDGE_SETTINGS | BINANCE_SETTINGS).run
    exchange.now = int(candles.times[-1]) + 2 * HOUR
    assert nahas.finetune(parent, None, INLINE_ENGINE).setup.test.end == format_timestamp(
        candles.times[-1]
    )


def test_polled_forecasts_with_resampling_and_a_covariate_equal_predict(exchange):
    exchange.add_series(CANDLES)
    exchange.add_series(simulate_candles(700, seed=8), symbol="ETHUSDT")
    advance_past_close(exchange, 599)
    covariate = {"source": "binance", "symbol": "ETHUSDT", "columns": ["close"]}
    data = {"resample": "2h", "columns": "close, realized_variance", "covariates": [covariate]}
    settings = {"data": BINANCE_SETTINGS["data"] | data}
    run_id = nahas.train(None, INLINE_RIDGE_SETTINGS | settings).run

    def advance_clock(status):
        exchange.now += 2 * HOUR

    status = nahas.live(run_id, settings=INLINE_ENGINE, bars=3, poll=0.01, on_bar=advance_clock)
    advance_past_close(exchange, 604)  # half of the next two-hour bar
    overrides = INLINE_ENGINE | {"data.end": format_timestamp(CANDLES.times[604])}
    (expected,) = nahas.predict(run_id, None, overrides).forecasts
    assert status.latest[0].origin == expected.origin == format_timestamp(CANDLES.times[602])
    assert status.latest[0].forecast == pytest.approx(expected.forecast, rel=1e-12)

"""`live`: replays, stored forecasts, restarts and aliases."""

import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
from replay_checks import assert_replay_reproduces, inject_faults
from support import (
    INLINE_RIDGE_SETTINGS,
    NAHAS_COMMAND,
    RIDGE_SETTINGS,
    format_set_options,
    run_cli,
    run_cli_json,
    simulate_frame,
    wait_until,
)

import nahas_core as nahas
from nahas_core import NahasError

HOUR = 3_600_000
INLINE_ENGINE = {"study.engine": "inline"}


@pytest.mark.parametrize("policy", ["equalized", "never", "legacy"])
@pytest.mark.parametrize("normalizer", ["local", "global"])
def test_replay_reproduces_test_forecasts(normalizer, policy):
    settings = {"normalizer.name": normalizer, "data.include_target_channel": policy}
    assert_replay_reproduces(settings | {"data.indicators": "ema(10), rsi(14)"})


@pytest.mark.parametrize(
    "settings",
    [
        {"data.indicators": "macd, adx(7), atr(5), bollinger, stochastic, fibonacci(30), sma"},
        {"distribution.method": "conformal", "window.horizon": 3},
        {"data.changes": "absolute", "normalizer.x": "robust", "normalizer.y": "zscore"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_replay_reproduces_test_forecasts_with_other_settings(settings):
    assert_replay_reproduces(settings)


def test_replay_matches_run_scores_and_stores_no_forecast(prices):
    trained = run_cli_json("train", prices, *format_set_options(RIDGE_SETTINGS))
    status = run_cli_json("live", "latest", "--replay", prices)
    assert status["score"]["n"] == trained["test"]["n"] == len(status["forecasts"]) - 1
    assert status["score"]["rmse"] == pytest.approx(trained["test"]["rmse"])
    assert status["score"]["return_r2"] == pytest.approx(trained["test"]["return_r2"])
    assert status["score"]["persistence_mae"] == pytest.approx(
        trained["baselines"]["persistence"]["mae"]
    )
    assert "has no live forecasts" in run_cli("export", "latest", "--live", status=2).stderr


def test_forecasts_are_stored_first_and_scored_when_their_bar_closes(price_file, any_database):
    run = nahas.train("live.csv", INLINE_RIDGE_SETTINGS | {"window.horizon": 2}).run
    initial = price_file.run_once(600)
    assert [(forecast.step, forecast.state, forecast.actual) for forecast in initial.forecasts] == [
        (1, "pending", None),
        (2, "pending", None),
    ]
    assert price_file.run_once(600).forecasts == []
    assert initial.score.n == 0
    assert price_file.run_once(601).score.n == 1
    # After four bars of downtime, only the forecasts with unknown outcomes are scored.
    backlog_status = price_file.run_once(605)
    assert [forecast.late for forecast in backlog_status.forecasts] == [True] * 5 + [False] * 3
    score, records = price_file.run_once(606).score, nahas.export(run, live=True)
    scored_records = records[(records.state == "scored") & ~records.late]
    assert (score.n, score.late, len(records)) == (6, 5, 14)
    assert list(scored_records.actual) == list(
        price_file.bars.set_index("time").close[scored_records.time]
    )
    assert score.rmse == pytest.approx(
        np.sqrt(((scored_records.actual - scored_records.forecast) ** 2).mean())
    )
    assert (scored_records.made < scored_records.time + pd.Timedelta(hours=1)).all()


def test_stale_source_gives_late_forecasts(price_file):
    nahas.train("live.csv", INLINE_RIDGE_SETTINGS)
    price_file.clock_offset = HOUR
    assert price_file.run_once(600).latest[0].late
    assert price_file.run_once(601).score.n == 0


def test_row_written_before_its_close_is_excluded(price_file):
    nahas.train("live.csv", INLINE_RIDGE_SETTINGS)
    price_file.write_rows(601)
    write_time = (price_file.close_time - HOUR / 2) / 1000
    os.utime("live.csv", (write_time, write_time))
    origin = nahas.live("latest", settings=INLINE_ENGINE, once=True).latest[0].origin
    assert pd.Timestamp(origin) == price_file.bars.time[599]


def test_outage_or_empty_price_is_not_scored(price_file):
    nahas.train("live.csv", INLINE_RIDGE_SETTINGS)
    price_file.bars.loc[604, "close"] = np.nan
    price_file.bars = price_file.bars.drop(601)
    for rows in range(600, 607):
        price_file.run_once(rows)
    states = list(nahas.export("latest", live=True).state)
    assert states == ["scored", "pending", "scored", "void", "scored", "pending"]
    price_file.run_once(630)  # MAX_ARRIVAL_DELAY has passed
    assert nahas.export("latest", live=True).state[1] == "void"


def test_trailing_empty_rows_are_ignored(price_file):
    nahas.train("live.csv", INLINE_RIDGE_SETTINGS)
    complete_bars = price_file.bars
    for rows in (600, 601, 602):
        price_file.bars = complete_bars.assign(close=complete_bars.close[:rows])
        price_file.write_rows(rows + 5)
        price_file.close_time -= 5 * HOUR
        status = nahas.live("latest", settings=INLINE_ENGINE, once=True)
    assert (status.score.n, status.latest[0].last) == (2, pytest.approx(complete_bars.close[601]))


def test_stock_split_reloads_history_and_voids_pending_forecasts(price_file):
    run = nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run

    def on_bar(status):
        if status.latest[0].last > 50:
            price_file.bars[["open", "high", "low", "close"]] /= 4
            price_file.write_rows(601)

    status = nahas.live(run, settings=INLINE_ENGINE, bars=2, poll=0.01, on_bar=on_bar)
    assert (
        status.latest[0].forecast == nahas.predict(run, None, INLINE_ENGINE).forecasts[0].forecast
    )
    assert ([forecast.state for forecast in status.forecasts], status.score.n) == (
        ["void", "pending"],
        0,
    )


def test_provisional_daily_bar_is_an_origin_but_not_an_outcome(price_file):
    price_file.bars["time"] = pd.bdate_range("2021-01-04", periods=900, tz="UTC")
    price_file.clock_offset = 21 * HOUR  # after the session, and before the day is over
    price_file.write_rows(600)
    run, final_close = (
        nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run,
        price_file.bars.close[600],
    )
    price_file.run_once(600)
    price_file.bars.loc[600, "close"] = 0.9 * final_close
    assert price_file.run_once(601).latest[0].last == pytest.approx(0.9 * final_close)
    price_file.bars.loc[600, "close"] = final_close
    assert price_file.run_once(601).score.n == 0
    assert price_file.run_once(603).score.n == 2
    records = nahas.export(run, live=True)
    assert list(records[records.state == "replaced"]["last"]) == pytest.approx([0.9 * final_close])
    records = records[records.state != "replaced"].reset_index()
    assert list(records["last"]) == pytest.approx(list(price_file.bars.close[599:603]))
    assert records.actual[0] == pytest.approx(final_close)
    assert list(records.late) == [False, False, True, False]


@pytest.mark.parametrize("times", ["month ends", "ahead of UTC"])
def test_forecast_time_follows_last_row(price_file, times):
    price_file.clock_offset = -4 * HOUR
    if times == "month ends":
        price_file.bars["time"] = pd.date_range("1960-01-31", periods=900, freq="ME", tz="UTC")
        price_file.clock_offset = 30 * HOUR
    price_file.write_rows(600)
    nahas.train("live.csv", INLINE_RIDGE_SETTINGS)
    (latest,) = price_file.run_once(601).latest
    assert (pd.Timestamp(latest.time), latest.late) == (price_file.bars.time[601], False)


def test_file_with_only_recent_rows_resumes_stream(price_file):
    run = nahas.train("live.csv", INLINE_RIDGE_SETTINGS | {"distribution.method": "conformal"}).run
    price_file.run_once(600)
    price_file.bars = price_file.bars[595:]
    assert price_file.run_once(20).latest[0].quantiles
    price_file.bars = price_file.bars[100:]
    assert pd.Timestamp(price_file.run_once(20).latest[0].origin) == price_file.bars.time.iloc[19]
    assert (nahas.export(run, live=True).state == "pending").sum() == 1


def test_incompatible_alias_target_is_retried(price_file, caplog):
    matching = nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run
    other = nahas.train(simulate_frame(interval="1d"), INLINE_RIDGE_SETTINGS).run
    nahas.promote(matching, "prod")

    def on_bar(status):
        if not status.score.n:
            nahas.promote(other, "prod")
            price_file.write_rows(601)
            threading.Thread(target=roll_back).start()

    def roll_back():
        wait_until(lambda: "Waiting for prod to point" in caplog.text)
        nahas.rollback("prod")

    assert (
        nahas.live("prod", "live.csv", INLINE_ENGINE, bars=2, poll=0.01, on_bar=on_bar).score.n == 1
    )
    assert "trained on 1d bars" in caplog.text
    assert "no longer live.csv" in caplog.text


@pytest.mark.parametrize("checkpoint", ["current", "lost", "stale"])
def test_restart_preserves_adaptive_intervals(price_file, home, checkpoint):
    price_file.bars = inject_faults(price_file.bars, 604)
    settings = {"distribution.method": "conformal", "window.horizon": 3}
    run, initial = nahas.train("live.csv", INLINE_RIDGE_SETTINGS | settings).run, None
    for rows in (600, 601, 610, 640):
        price_file.run_once(rows)
        (path,) = (home / "live").iterdir()
        initial = initial or path.read_bytes()
        if checkpoint != "current":
            path.write_bytes(initial if checkpoint == "stale" else b"")
    records = nahas.export(run, live=True)
    replayed = nahas.live(run, settings=INLINE_ENGINE, replay="live.csv").forecasts[-len(records) :]
    assert list(records["q0.05"]) == pytest.approx(
        [forecast.quantiles["0.05"] for forecast in replayed], rel=1e-12
    )


def test_running_stream_follows_promote_and_rollback(price_file):
    old = nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run
    new = nahas.train("live.csv", INLINE_RIDGE_SETTINGS | {"normalizer.y": "zscore"}).run
    nahas.promote(old, "prod")
    alias_changes = {2: lambda: nahas.promote(new, "prod"), 4: lambda: nahas.rollback("prod")}
    origins = []

    def on_bar(status):
        if status.latest[0].origin not in origins:
            origins.append(status.latest[0].origin)
            alias_changes.get(len(origins), lambda: None)()
            price_file.write_rows(600 + len(origins))

    status = nahas.live("prod", settings=INLINE_ENGINE, bars=6, poll=0.01, on_bar=on_bar)
    assert [forecast.run for forecast in status.forecasts] == [old, old, new, new, old, old]
    assert (
        status.forecasts[-1].forecast
        == nahas.predict(old, price_file.bars[:605]).forecasts[0].forecast
    )
    assert (status.run, status.score.n, status.score.late) == (old, 3, 0)


def test_missing_file_is_retried(price_file, tmp_path, caplog):
    nahas.train("live.csv", INLINE_RIDGE_SETTINGS)

    def on_bar(status):
        (tmp_path / "live.csv").unlink(missing_ok=True)
        if not status.score.n:
            threading.Timer(0.2, price_file.write_rows, [601]).start()

    assert (
        nahas.live("latest", settings=INLINE_ENGINE, bars=2, poll=0.01, on_bar=on_bar).score.n == 1
    )
    assert caplog.text.count("Retrying") == 1


def test_concurrent_processes_store_no_duplicates(price_file, any_database):
    nahas.train("live.csv", INLINE_RIDGE_SETTINGS)
    price_file.run_once(600)
    price_file.write_rows(900)
    with ThreadPoolExecutor(2) as pool:
        results = list(
            pool.map(lambda _: nahas.live("latest", None, INLINE_ENGINE, once=True), range(2))
        )
    assert list(nahas.export("latest", live=True).origin) == list(price_file.bars.time[599:])
    assert max(status.score.late for status in results) == 299


def test_sigkill_preserves_forecasts_and_memory_is_bounded():
    bars = simulate_frame(10_600)
    bars[:600].to_csv("live.csv", index=False)
    run = nahas.train("live.csv", INLINE_RIDGE_SETTINGS | {"data.indicators": "ema(5)"}).run
    nahas.live(run, settings=INLINE_ENGINE, once=True)
    bars.to_csv("live.csv", index=False)
    command = [*NAHAS_COMMAND, "live", run, "--poll=0.05"]

    def count_late_forecasts():
        from nahas_core.store.runs import RunStore
        from nahas_live.repository import StreamRepository

        return (
            StreamRepository.list_streams(RunStore().database)[0]
            .load_state()
            .monitors[run]
            .metrics.late_count
        )

    for expected_count in (300, 900):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            wait_until(
                lambda expected_count=expected_count: count_late_forecasts() > expected_count
            )
            process.kill()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        memory_sizes = []
        for expected_count in (2500, 9700):
            wait_until(
                lambda expected_count=expected_count: count_late_forecasts() > expected_count
            )
            processes = [parent := psutil.Process(process.pid), *parent.children()]
            memory_sizes.append(sum(child.memory_info().rss for child in processes))
        assert "From" in process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal.SIGTERM)
        assert "target bar closed): 10,001." in process.stdout.read()
    assert process.returncode == 0
    assert memory_sizes[1] - memory_sizes[0] < 20e6
    records = nahas.export(run, live=True)
    assert list(records.origin) == list(bars.time[599:])
    assert list(records.actual[:-1]) == list(bars.close[600:])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"replay": lambda bars: bars[:300]}, "ends before"),
        ({"replay": lambda bars: bars[::2]}, "trained on 1h bars, and these are 2h"),
        ({"replay": lambda bars: bars.drop(columns="volume")}, "volume"),
        ({"replay": lambda bars: bars, "once": lambda _: True}, "drop --data and --once"),
        ({"data": lambda bars: bars[:5], "once": lambda _: True}, "Too few rows"),
        ({"once": lambda _: True}, "trained on a DataFrame"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    bars = simulate_frame()
    nahas.train(bars, INLINE_RIDGE_SETTINGS)
    with pytest.raises(NahasError, match=message):
        nahas.live(
            "latest",
            settings=INLINE_ENGINE,
            **{key: build(bars) for key, build in arguments.items()},
        )

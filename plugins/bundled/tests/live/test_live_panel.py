"""`live` on a panel: one stream for each symbol."""

import pandas as pd
import pytest
from support import INLINE_RIDGE_SETTINGS, invoke_cli, simulate_frame

import nahas_core as nahas
from nahas_core.application import Workspace
from nahas_live.repository import StreamRepository

INLINE_ENGINE = {"study.engine": "inline"}
FRAMES = {name: simulate_frame(1210, seed=seed) for seed, name in enumerate(["AAA", "BBB", "CCC"])}


def write_rows(source, **row_counts):
    for symbol, row_count in row_counts.items():
        if source == "file":
            FRAMES[symbol][:row_count].to_csv(f"{symbol}_1h.csv", index=False)
        else:
            nahas.data_import(FRAMES[symbol][:row_count], symbol=symbol)


def train_panel(source, **settings):
    write_rows(source, AAA=1200, BBB=1200, CCC=1200)
    data = {"source": source, "symbols": "all"} | ({"path": "*_1h.csv"} if source == "file" else {})
    return nahas.train(None, INLINE_RIDGE_SETTINGS | {"data": data} | settings).run


def test_replay_reproduces_test_forecasts():
    run = train_panel("file", **{"distribution.method": "conformal"})
    status = nahas.live(run, settings=INLINE_ENGINE, replay="*_1h.csv", bars=10)
    expected = nahas.export(run)[:30]
    assert [item.symbol for item in status.forecasts] == list(expected.symbol)
    assert [item.forecast for item in status.forecasts] == pytest.approx(list(expected.forecast))
    quantiles = [item.quantiles["0.05"] for item in status.forecasts]
    assert quantiles == pytest.approx(list(expected["q0.05"]))


@pytest.mark.parametrize("source", ["file", "store"])
def test_late_symbol_does_not_delay_the_others(source):
    run = train_panel(source)

    def append_bars(status):
        if status.symbol == "CCC":
            next_count = FRAMES["CCC"].time.searchsorted(pd.Timestamp(status.last_bar)) + 2
            write_rows(source, BBB=next_count, CCC=next_count)

    status = nahas.live(run, settings=INLINE_ENGINE, bars=3, poll=0.01, on_bar=append_bars)
    last_bars = {symbol: pd.Timestamp(item.last_bar) for symbol, item in status.symbols.items()}
    times = FRAMES["AAA"].time
    assert last_bars == {"AAA": times[1199], "BBB": times[1201], "CCC": times[1201]}
    assert [item.symbol for item in nahas.status()] == ["AAA", "BBB", "CCC"]


def test_symbol_with_too_few_rows_is_skipped(caplog):
    run = train_panel("file")
    write_rows("file", BBB=5)
    status = nahas.live(run, settings=INLINE_ENGINE, once=True)
    assert [item.symbol for item in status.forecasts] == ["AAA", "CCC"]
    assert "Skipping BBB" in caplog.text


def test_terminal_names_each_symbol():
    arguments = "--replay", "*_1h.csv", "--bars", "1", "--set", "study.engine=inline"
    output = invoke_cli("live", train_panel("file"), *arguments)
    assert [line.split()[1] for line in output.splitlines() if line.startswith("From")] == [*FRAMES]


def test_alarms_of_a_new_symbol_start_from_its_own_volatility():
    run = train_panel("store")
    prices = FRAMES["AAA"].filter(["open", "high", "low", "close"]) ** 10
    nahas.data_import(FRAMES["AAA"].assign(**prices), symbol="NEW")
    nahas.live(run, settings=INLINE_ENGINE | {"data.symbols": ["AAA", "NEW"]}, once=True)
    states = [
        stream.load_state() for stream in StreamRepository.list_streams(Workspace().store.database)
    ]
    low, high = sorted(state.monitors[run].point_alarms.scale.variance for state in states)
    assert (high / low) ** 0.5 == pytest.approx(10, rel=0.3)

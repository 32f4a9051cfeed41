"""One store, server and browser for all tests. A study and a live stream write throughout."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx2
import pandas as pd
import pytest
from browser import open_browser, record_errors
from dashboard_support import insert_run_copies, serve_dashboard
from playwright.sync_api import expect
from support import INLINE_RIDGE_SETTINGS, simulate_frame, wait_until

import nahas_core as nahas
from nahas_core.application import RunStore
from nahas_live.api import StreamRepository
from nahas_study import runner

INLINE_ENGINE = {"study.engine": "inline"}
# If it were not escaped, its element would exist and its script would cause a console error.
MARKUP = '=<img id=x src=x onerror="alert(1)">'
expect.set_options(timeout=40_000)


def raise_alarm(state, pending_records):
    for monitor in state.monitors.values():
        monitor.point_alarms.decay.raised = state.latest_origin
    return []


def fill_store():
    """Store a series with anomalies, runs of each kind, and a stale stream with an alarm."""
    bars = simulate_frame(700).drop([100, 101, 102])
    bars.loc[200, "low"] = 2 * bars.high[200]
    nahas.data_import(bars, symbol=MARKUP)
    source = {"data": {"source": "store", "symbol": MARKUP}}
    marked = nahas.train(None, INLINE_RIDGE_SETTINGS | source, tags=[MARKUP]).run
    other = nahas.train(None, INLINE_RIDGE_SETTINGS | source | {"window.size": 5}).run
    frames = {symbol: simulate_frame(seed=seed) for seed, symbol in enumerate(["AAA", MARKUP])}
    panel = nahas.train(frames, INLINE_RIDGE_SETTINGS | {"data.symbols": "all"}).run
    forecasts = nahas.export(other)[["time", "actual", "forecast"]]
    judged = nahas.judge(forecasts).run
    stale_stream = nahas.live(marked, settings=INLINE_ENGINE, once=True).stream
    StreamRepository.list_streams(RunStore().database, [marked])[0].apply_transition(raise_alarm)
    insert_run_copies(other, range(60))
    return SimpleNamespace(
        marked=marked, other=other, panel=panel, judged=judged, stale_stream=stale_stream
    )


def start_live_stream(executor, path, stop_event):
    """Follow a file that gains a bar each second, until `stop_event` is set."""
    start_time = pd.Timestamp.now("UTC").floor("s") - pd.Timedelta(seconds=1500)
    bars = simulate_frame(5000).assign(time=pd.date_range(start_time, periods=5000, freq="s"))

    def write_closed_bars():
        is_closed = bars.time < pd.Timestamp.now("UTC") - pd.Timedelta("1s")
        bars[is_closed].to_csv(path.with_suffix(".staged"), index=False)
        path.with_suffix(".staged").replace(path)

    def check_stop_event(status):
        if stop_event.is_set():
            raise KeyboardInterrupt

    def append_bars():
        while not future.done():
            write_closed_bars()
            time.sleep(1.01 - time.time() % 1)

    write_closed_bars()
    settings = {"distribution.method": "conformal", "window.horizon": 3}
    nahas.promote(nahas.train(path, INLINE_RIDGE_SETTINGS | settings).run, "prod")
    future = executor.submit(nahas.live, "prod", None, INLINE_ENGINE, on_bar=check_stop_event)
    executor.submit(append_bars)
    return future


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dashboard")
    stop_event, job_permits = threading.Event(), threading.Semaphore(0)
    train_job = runner._train_job

    def train_permitted_job(*arguments):
        job_permits.acquire()
        return train_job(*arguments)

    with ExitStack() as stack:
        monkeypatch = stack.enter_context(pytest.MonkeyPatch.context())
        monkeypatch.setenv("NAHAS_HOME", str(directory / "home"))
        for name in ("NAHAS_DATABASE_URL", "NAHAS_NOTIFY_URLS", "NAHAS_UI_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr(runner, "_train_job", train_permitted_job)
        store = fill_store()
        executor = stack.enter_context(ThreadPoolExecutor())
        stack.callback(job_permits.release, 1000)
        stack.callback(stop_event.set)
        live_future = start_live_stream(executor, directory / "TICK_1s.csv", stop_event)
        design = {"grid": {"window.size": list(range(2, 18))}, "seeds": [0]}
        settings = {"study": design | {"benchmark": "window.size=2"}, "split.folds": 1}
        study = executor.submit(nahas.study, simulate_frame(), INLINE_RIDGE_SETTINGS | settings)
        url = stack.enter_context(serve_dashboard("--prefix=/nahas"))
        wait_until(lambda: study.done() or (nahas.studies() and len(nahas.status()) == 2))
        assert not study.done(), study.result()
        yield SimpleNamespace(
            **vars(store),
            home=directory / "home",
            url=url,
            markup=MARKUP,
            study=study,
            job_permits=job_permits,
        )
    live_future.result()


@pytest.fixture(scope="session")
def browser():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def page(shared, browser):
    shared.job_permits.release()  # The study stores one job during each test.
    with browser.new_context(base_url=shared.url) as context:
        page = context.new_page()
        errors = record_errors(page, shared.url)
        yield page
        assert page.locator("#x").count() == 0
    assert not errors


@pytest.fixture
def client(shared):
    with httpx2.Client(base_url=shared.url, timeout=60, trust_env=False) as client:
        yield client

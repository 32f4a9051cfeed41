"""Candle synchronization, tested with an in-memory feed."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Barrier

import numpy as np
import pytest
import sqlalchemy as sa
from hypothesis import given, settings, strategies as st
from support import simulate_candles

import nahas_core as nahas
from nahas_core.config.paths import get_home_directory
from nahas_core.config.settings import DataSettings
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.plugin import Candles, Exchange, NahasError, Registry, Unreachable, hookimpl
from nahas_core.store import downloads, schema, series
from nahas_core.store.candles import SeriesKey
from nahas_core.store.database import Database
from nahas_core.store.sources import fetch_candles, open_feed, sync_candles_since
from nahas_core.store.sync import CandleSync
from nahas_core.testing.inputs import ExchangeSuite

HOUR = 3_600_000
CANDLES = simulate_candles(100)
TIMES = CANDLES.times.tolist()


def select_rows(candles, indices):
    return Candles(
        candles.times[indices], {name: values[indices] for name, values in candles.columns.items()}
    )


class InMemoryFeed:
    """A feed, and the plugin that registers it."""

    venue, symbol, interval = "memory", "AAA", "1h"

    def __init__(self, candles=CANDLES, page_size=16):
        self.candles, self.page_size, self.time = candles, page_size, int(candles.times[-1]) + HOUR
        self.delayed_times, self.requests, self.remaining_pages = set(), [], np.inf

    def now(self):
        if self.remaining_pages <= 0:
            raise Unreachable("The network is down.")
        return self.time

    def pages(self, start, end):
        self.requests.append((start, end))
        times = self.candles.times
        last_time = min(self.time - HOUR, self.time if end is None else end)
        indices = np.flatnonzero(
            (times >= start) & (times <= last_time) & ~np.isin(times, [*self.delayed_times])
        )
        for offset in range(0, len(indices), self.page_size):
            self.now()
            self.remaining_pages -= 1
            yield select_rows(self.candles, indices[offset : offset + self.page_size])

    def close(self):
        pass

    @hookimpl
    def nahas_data_sources(self):
        return [Exchange("memory", lambda options: self)]

    def fetch_range(self, start=None, end=None, **keywords):
        self.requests.clear()
        data = DataSettings(
            source="memory",
            start=start and format_timestamp(start),
            end=end and format_timestamp(end),
        )
        return fetch_candles(data, Registry([self]), **keywords)


def import_candles(candles):
    series.import_candles(
        Database(get_home_directory()), SeriesKey("memory", "AAA", "1h"), candles, False
    )


def describe_stored_series():
    return nahas.data_show(None, {"data.source": "store", "data.symbol": "AAA"})


def scale_cells(candles, row, **factors):
    columns = {name: values.copy() for name, values in candles.columns.items()}
    for name, factor in factors.items():
        columns[name][row] *= factor
    return Candles(candles.times, columns)


class TestContract(ExchangeSuite):
    name, plugins = "memory", [InMemoryFeed()]


class UnfinishedCandleFeed(InMemoryFeed):
    def now(self):
        return self.time - 1


class ExclusiveEndFeed(InMemoryFeed):
    def pages(self, start, end):
        return super().pages(start, end and end - 1)


class DuplicatePageFeed(InMemoryFeed):
    def pages(self, start, end):
        return [*super().pages(start, end)] * 2


@pytest.mark.parametrize(
    ("feed", "check", "message"),
    [
        (UnfinishedCandleFeed, ExchangeSuite.test_unclosed_candle_is_excluded, "unclosed candle"),
        (ExclusiveEndFeed, ExchangeSuite.test_both_bounds_are_inclusive, "open within"),
        (DuplicatePageFeed, ExchangeSuite.test_pages_ascend_at_the_declared_interval, "overlap"),
    ],
)
def test_contract_suite_rejects_invalid_feed(feed, check, message):
    suite = ExchangeSuite()
    suite.name, suite.plugins = "memory", [feed()]
    with pytest.raises(AssertionError, match=message):
        check(suite)


def test_page_outside_requested_range_is_rejected():
    with pytest.raises(NahasError, match="outside the requested range"):
        DuplicatePageFeed().fetch_range()


@pytest.mark.usefixtures("any_database")
def test_later_syncs_request_only_missing_spans():
    feed = InMemoryFeed()
    feed.time = TIMES[80]
    assert feed.fetch_range(TIMES[20], TIMES[39]).sha256 == CANDLES[20:40].sha256
    assert feed.fetch_range(TIMES[60]).sha256 == CANDLES[60:80].sha256
    feed.time = TIMES[90]
    assert feed.fetch_range().sha256 == CANDLES[:90].sha256
    assert feed.requests == [
        (0, TIMES[20] - 1),
        (TIMES[39] + 1, TIMES[60] - 1),
        (TIMES[79] + 1, None),
    ]
    assert len(feed.fetch_range()) == 90
    assert feed.requests == [(TIMES[89] + 1, None)]
    assert len(Database(get_home_directory()).read(sa.select(schema.downloads))) == 1


def test_complete_range_loads_offline():
    feed, end = InMemoryFeed(select_rows(CANDLES, np.r_[:30, 40:100])), TIMES[98] - 1
    online = feed.fetch_range(None, end)
    feed.remaining_pages = 0
    assert feed.fetch_range(None, end).sha256 == online.sha256
    assert feed.fetch_range(TIMES[35], TIMES[50]).sha256 == CANDLES[40:51].sha256
    with pytest.raises(Unreachable):
        feed.fetch_range()


@pytest.mark.usefixtures("any_database")
def test_page_and_span_are_stored_atomically(monkeypatch):
    feed, merge_candles = InMemoryFeed(), downloads.merge_candles

    def interrupt_third_page(connection, key, series_id, page, *arguments, **keywords):
        written = merge_candles(connection, key, series_id, page, *arguments, **keywords)
        if page.times[0] == TIMES[32]:
            raise KeyboardInterrupt
        return written

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(downloads, "merge_candles", interrupt_third_page)
        feed.fetch_range()
    assert describe_stored_series().sha256 == CANDLES[:32].sha256
    assert feed.fetch_range().sha256 == CANDLES.sha256
    assert feed.requests == [(TIMES[31] + 1, None)]


@pytest.mark.usefixtures("any_database")
def test_recent_gap_is_requested_until_filled_or_expired():
    feed = InMemoryFeed()
    feed.time, feed.delayed_times = TIMES[50], {TIMES[10], TIMES[44], TIMES[47]}
    assert len(feed.fetch_range()) == 47
    feed.delayed_times.remove(TIMES[44])
    assert len(feed.fetch_range()) == 48
    assert feed.requests == [
        (TIMES[43] + 1, TIMES[45] - 1),
        (TIMES[46] + 1, TIMES[48] - 1),
        (TIMES[49] + 1, None),
    ]
    feed.time = TIMES[75]
    feed.fetch_range(), feed.fetch_range()
    assert feed.requests == [(TIMES[74] + 1, None)]


def test_delayed_bar_at_end_of_range_is_requested_again():
    feed = InMemoryFeed()
    feed.delayed_times = {TIMES[95]}
    assert (
        len(feed.fetch_range(None, TIMES[95] - 1)) == len(feed.fetch_range(None, TIMES[95])) == 95
    )
    feed.delayed_times = set()
    assert len(feed.fetch_range(None, TIMES[95])) == 96


@pytest.mark.usefixtures("any_database")
def test_concurrent_syncs_store_each_bar_once():
    barrier = Barrier(3)

    def download_candles(page_size):
        barrier.wait()
        return CandleSync(InMemoryFeed(page_size=page_size), None, None).download().added

    Database(get_home_directory()).write(lambda connection: None)  # Alembic is not thread-safe
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(download_candles, [5, 7, 16])) == 100
    feed = InMemoryFeed()
    assert feed.fetch_range().sha256 == CANDLES.sha256
    assert feed.requests == [(TIMES[99] + 1, None)]


@pytest.mark.usefixtures("any_database")
def test_only_boundaries_of_imported_segments_are_downloaded():
    import_candles(select_rows(CANDLES, np.r_[10:40, 60:90]))
    feed = InMemoryFeed()
    assert feed.fetch_range().sha256 == CANDLES.sha256
    assert feed.requests == [(0, TIMES[13]), (TIMES[36], TIMES[63]), (TIMES[86], None)]


def test_sync_fills_missing_columns_of_imported_bars():
    import_candles(Candles(CANDLES.times, {"close": CANDLES.columns["close"]}))
    assert InMemoryFeed().fetch_range().sha256 == CANDLES.sha256


def test_imported_partial_bar_is_not_returned():
    import_candles(scale_cells(CANDLES[:50], -1, close=0.999, volume=0.5))
    feed = InMemoryFeed()
    feed.time = TIMES[49] + HOUR // 2
    assert feed.fetch_range().sha256 == CANDLES[:49].sha256
    feed.time = TIMES[50]
    assert feed.fetch_range().sha256 == CANDLES[:50].sha256


@pytest.mark.usefixtures("any_database")
@pytest.mark.parametrize(
    ("imported", "cause"),
    [
        (scale_cells(CANDLES[:50], slice(None), open=1.001, close=1.001), "already has open"),
        (Candles(CANDLES.times[:50] + HOUR // 2, CANDLES[:50].columns), "fall between"),
    ],
    ids=["other prices", "other grid"],
)
def test_conflicting_import_is_preserved_until_replaced(imported, cause):
    import_candles(imported)
    for _ in range(2):
        with pytest.raises(NahasError, match=f"{cause}.*data sync --replace"):
            InMemoryFeed().fetch_range()
    assert describe_stored_series().sha256 == imported.sha256
    CandleSync(InMemoryFeed(), None, None).download(replace=True)
    assert describe_stored_series().sha256 == CANDLES.sha256


def test_sync_candles_since_returns_bars_from_start_time():
    feed = InMemoryFeed()
    feed.time = TIMES[0]
    assert len(sync_candles_since(feed, TIMES[0])) == 0
    feed.time = TIMES[50]
    assert sync_candles_since(feed, TIMES[0]).sha256 == CANDLES[:50].sha256
    assert sync_candles_since(feed, TIMES[49] + 1).sha256 == CANDLES[:0].sha256
    feed.time = TIMES[52]
    assert sync_candles_since(feed, TIMES[49]).sha256 == CANDLES[49:52].sha256
    assert feed.requests[-2:] == [(TIMES[49] + 1, None)] * 2


def test_progress_counts_bars_from_the_listing():
    updates = []
    InMemoryFeed(page_size=40).fetch_range(
        progress=lambda description, done, total: updates.append((done, total))
    )
    assert updates == [(40, 100), (80, 100), (100, 100)]


def test_empty_range_raises():
    with pytest.raises(NahasError, match="no finished 1h candles of AAA from its listing to"):
        InMemoryFeed().fetch_range(None, TIMES[0] - 1)


ROW_INDICES = st.integers(0, 99)
TIMESTAMPS = st.none() | st.builds(
    lambda row, offset: TIMES[row] + offset, ROW_INDICES, st.integers(-1, 1)
)


@settings(max_examples=25)
@given(
    outage=st.sets(ROW_INDICES, max_size=30),
    imported=st.tuples(ROW_INDICES, ROW_INDICES),
    steps=st.lists(
        st.tuples(TIMESTAMPS, TIMESTAMPS, st.integers(0, 20), st.integers(1, 9), st.integers(1, 4)),
        max_size=5,
    ),
)
def test_sync_completes_after_any_sequence_of_partial_syncs(outage, imported, steps):
    shutil.rmtree(get_home_directory(), ignore_errors=True)
    expected = select_rows(CANDLES, sorted(set(range(100)) - outage))
    if len(imported_candles := expected[slice(*imported)]):
        import_candles(imported_candles)
    feed = InMemoryFeed(expected, page_size=9)
    feed.time = TIMES[30]
    for start, end, hours, late_hours, page_limit in steps:
        feed.time += hours * HOUR
        feed.delayed_times, feed.remaining_pages = {feed.time - late_hours * HOUR}, page_limit
        with suppress(Unreachable):
            CandleSync(feed, start, end).download()
    feed.time, feed.delayed_times, feed.remaining_pages = TIMES[0] + 200 * HOUR, set(), np.inf
    assert sync_candles_since(feed, 0).sha256 == expected.sha256


def test_non_exchange_source_has_no_feed_and_needs_no_database():
    assert open_feed(DataSettings(source="simulated"), Registry()) is None
    code = """
import sys, nahas_core
assert nahas_core.data_show(None, {"data.source": "simulated", "data.bars": 300}).rows == 300
assert "sqlalchemy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    with pytest.raises(NahasError, match="simulated source is not an exchange"):
        nahas.data_sync("AAA", source="simulated")


def test_missing_binance_plugin_error_has_install_hint(core_alone):
    for call in (
        lambda: nahas.data_sync("A"),
        lambda: nahas.train(None, {"data.source": "binance"}),
    ):
        with pytest.raises(NahasError, match=r"pip install \./plugins/nahas-binance"):
            call()

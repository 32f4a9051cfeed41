"""Stream identity, replaced forecasts, and recovery from bad rows."""

import io
import os
import time

import pandas as pd
import pytest
from hypothesis import settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from support import INLINE_RIDGE_SETTINGS, run_cli, run_cli_json, simulate_frame

import nahas_core as nahas

INLINE_ENGINE = {"study.engine": "inline"}
HOUR = pd.Timedelta("1h")


def export_live(name):
    return pd.read_csv(io.StringIO(run_cli("export", name, "--live").stdout))


def simulate_recent_bars(row_count, interval="1h"):
    """Return bars whose last one opened within the last `interval`, and so is still forming."""
    step = pd.Timedelta(interval.replace("d", "D"))
    end_time = (pd.Timestamp.now("UTC") - step / 4).floor("s")
    return simulate_frame(row_count).assign(
        time=pd.date_range(end=end_time, periods=row_count, freq=step)
    )


def test_predict_excludes_forming_bar():
    bars = simulate_recent_bars(600)
    bars.to_csv("prices.csv", index=False)
    nahas.train("prices.csv", INLINE_RIDGE_SETTINGS)
    (forecast,) = run_cli_json("predict", "latest")["forecasts"]
    assert pd.Timestamp(forecast["origin"]) == bars.time.iloc[-2]


def test_forming_bar_is_not_imported():
    bars = simulate_recent_bars(600)
    bars.to_csv("AAA_1h.csv", index=False)
    assert run_cli_json("data", "import", "AAA_1h.csv")["added"] == 599


def test_provisional_daily_bar_is_not_scored_until_corrected():
    bars = simulate_frame(602).assign(time=pd.bdate_range("2021-01-04", periods=602, tz="UTC"))
    nahas.data_import(bars[:600], symbol="AAA")
    run = nahas.train(None, INLINE_RIDGE_SETTINGS | {"data": {"source": "store", "symbol": "AAA"}})
    nahas.live(run.run, settings=INLINE_ENGINE, once=True)
    bars[599:601].assign(close=bars.close[599:601] * [1, 1.001]).to_csv("update.csv", index=False)
    write_time = (bars.time[600] + 15 * HOUR).timestamp()
    os.utime("update.csv", (write_time, write_time))
    run_cli("data", "import", "update.csv", "--symbol=AAA")
    nahas.live(run.run, settings=INLINE_ENGINE, once=True)
    assert nahas.export(run.run, live=True).actual.isna().all()
    assert nahas.data_import(bars[600:], symbol="AAA").changed == 1
    nahas.live(run.run, settings=INLINE_ENGINE, once=True)
    assert nahas.export(run.run, live=True).actual[0] == pytest.approx(bars.close[600])


@pytest.mark.parametrize("hours_ahead", [2, 9, 24 * 400])
@pytest.mark.parametrize("is_removed", [True, False])
def test_future_row_does_not_stall_stream(price_file, hours_ahead, is_removed):
    bars, run = price_file.bars, nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run
    price_file.run_once(600)
    future_row = bars[600:601].assign(time=bars.time[600] + hours_ahead * HOUR)
    for row_count in (600, 601, 602):
        price_file.write_rows(row_count)
        if row_count == 600 or not (is_removed or hours_ahead == 2):
            future_row.to_csv("live.csv", mode="a", header=False, index=False)
        status = nahas.live(run, settings=INLINE_ENGINE, once=True)
    assert pd.Timestamp(status.latest[0].origin) == bars.time[601]
    assert status.score.n == 2


def test_stream_rewinds_when_its_future_origin_is_removed(price_file, monkeypatch):
    run = nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run
    price_file.run_once(600)
    price_file.bars[700:701].to_csv("live.csv", mode="a", header=False, index=False)
    with monkeypatch.context() as patch:  # Format 2 streams were stored without this filter.
        patch.setattr("nahas_core.data.closed_bars._drop_misdated_rows", lambda bars, *_: bars)
        nahas.live(run, settings=INLINE_ENGINE, once=True)
    status = price_file.run_once(601)
    assert pd.Timestamp(status.latest[0].origin) == price_file.bars.time[600]


def test_other_close_column_is_another_stream(price_file):
    price_file.bars["other"] = price_file.bars.close * 1.0001
    price_file.write_rows(600)
    run = nahas.train("live.csv", INLINE_RIDGE_SETTINGS | {"data.columns": "close"}).run
    price_file.run_once(600)
    price_file.run_once(600, **{"data.names.close": "other"})
    records = export_live(run)
    assert list(records.state) == ["pending", "pending"]
    assert records.stream.nunique() == 2


def test_rollback_replaces_latest_forecast_and_export_keeps_both(price_file):
    old_run = nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run
    new_run = nahas.train("live.csv", INLINE_RIDGE_SETTINGS | {"window.size": 6}).run
    nahas.promote(old_run, "prod")
    nahas.promote(new_run, "prod")
    price_file.run_once(600, "prod")
    run_cli("rollback", "prod")
    (forecast,) = price_file.run_once(600, "prod").latest
    assert forecast.forecast == nahas.predict(old_run, None, INLINE_ENGINE).forecasts[0].forecast
    records = export_live("prod")
    assert list(zip(records.run, records.state, strict=True)) == [
        (new_run, "replaced"),
        (old_run, "pending"),
    ]
    assert list(nahas.export(new_run, live=True).run) == [new_run]


def test_export_of_name_includes_streams_of_earlier_runs(price_file):
    price_file.bars[:600].to_csv("other.csv", index=False)
    runs = [nahas.train(path, INLINE_RIDGE_SETTINGS).run for path in ("other.csv", "live.csv")]
    for run in runs:
        nahas.promote(run, "prod")
        price_file.run_once(600, "prod")
    assert list(nahas.export("prod", live=True).run) == runs


def test_store_and_stream_match_reference_model(tmp_path, monkeypatch):
    bars = simulate_frame(640)
    monkeypatch.setenv("NAHAS_HOME", str(tmp_path / "trained"))
    nahas.data_import(bars[:600], symbol="AAA")
    source = {"data": {"source": "store", "symbol": "AAA", "columns": "close"}}
    runs = [
        nahas.train(None, INLINE_RIDGE_SETTINGS | source | {"window.size": size}).run
        for size in (4, 8)
    ]

    class StoreMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            monkeypatch.setenv("NAHAS_HOME", str(tmp_path / str(time.monotonic_ns())))
            nahas.import_runs(tmp_path / "trained")
            self.bars, self.promotions, self.served = bars[:600].copy(), runs[:1], set()
            nahas.data_import(self.bars, symbol="AAA")
            nahas.promote(runs[0], "prod")

        @rule(overlap=st.integers(0, 3), row_count=st.integers(1, 3))
        def import_update(self, overlap, row_count):
            new_bars = bars[len(self.bars) : len(self.bars) + row_count]
            self.bars = pd.concat([self.bars, new_bars])
            counts = nahas.data_import(self.bars[-(overlap + row_count) :], symbol="AAA")
            assert (counts.added, counts.unchanged) == (row_count, overlap)

        @rule(replace=st.booleans())
        def import_revision(self, replace):
            revised = self.bars[-2:].assign(close=self.bars.close[-2:] * [1, 1.0001])
            if replace:
                nahas.data_import(revised, symbol="AAA", replace=True)
                self.bars = pd.concat([self.bars[:-2], revised])
            else:
                with pytest.raises(nahas.NahasError, match="--replace"):
                    nahas.data_import(revised, symbol="AAA")

        @rule(hours=st.sampled_from([-5, 1, 9]))
        def import_in_wrong_zone(self, hours):
            shifted = self.bars[-50:].assign(time=self.bars.time[-50:] + hours * HOUR)
            with pytest.raises(nahas.NahasError, match="data rm"):
                nahas.data_import(shifted, symbol="AAA", replace=True)

        @rule(run=st.sampled_from(runs))
        def promote_run(self, run):
            nahas.promote(run, "prod")
            if run != self.promotions[-1]:
                self.promotions.append(run)

        @precondition(lambda self: len(self.promotions) > 1)
        @rule()
        def roll_back(self):
            self.promotions.pop()
            assert nahas.rollback("prod").run == self.promotions[-1]

        @rule()
        def run_live(self):
            (latest,) = nahas.live("prod", settings=INLINE_ENGINE, once=True).latest
            (expected,) = nahas.predict(self.promotions[-1], self.bars, INLINE_ENGINE).forecasts
            assert (latest.run, latest.origin) == (self.promotions[-1], expected.origin)
            assert latest.forecast == pytest.approx(expected.forecast, rel=1e-12)
            self.served.add((latest.run, latest.forecast))
            records = nahas.export("prod", live=True)
            assert self.served <= set(zip(records.run, records.forecast, strict=True))
            assert records[records.state != "replaced"].origin.is_unique

        @invariant()
        def check_series(self):
            stored = nahas.data_export(None, {"data": {"source": "store", "symbol": "AAA"}})
            assert list(stored.close) == list(self.bars.close)

    run_state_machine_as_test(
        StoreMachine, settings=settings(max_examples=12, stateful_step_count=12)
    )

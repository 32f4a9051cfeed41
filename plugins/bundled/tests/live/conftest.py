from pathlib import Path

import pytest
from support import simulate_frame

import nahas_core as nahas
from nahas_core.application import RunStore
from nahas_live.repository import StreamRepository
from nahas_live.sources import PolledBarSource

HOUR = 3_600_000


class PriceFile:
    """A growing price file, with a clock that is `clock_offset` ms past its last close."""

    def __init__(self, bars, monkeypatch):
        self.bars, self.clock_offset = bars, 1000
        monkeypatch.setattr(
            PolledBarSource, "get_current_time", lambda _: self.close_time + self.clock_offset
        )

    def write_rows(self, row_count):
        self.bars[:row_count].to_csv("staged.csv", index=False)
        Path("staged.csv").replace("live.csv")
        self.close_time = int(self.bars.time.iloc[row_count - 1].timestamp() * 1000) + HOUR

    def run_once(self, row_count, run="latest", **settings):
        self.write_rows(row_count)
        return nahas.live(run, settings={"study.engine": "inline", **settings}, once=True)

    def raise_alarm(self, name):
        """Set the stored decay alarm of the stream of `name`."""

        def set_alarm(state, pending_records):
            for monitor in state.monitors.values():
                monitor.point_alarms.decay.raised = state.latest_origin
            return []

        (stream,) = StreamRepository.list_streams(RunStore().database, [name])
        stream.apply_transition(set_alarm)


@pytest.fixture
def price_file(monkeypatch):
    price_file = PriceFile(simulate_frame(900), monkeypatch)
    price_file.write_rows(600)
    return price_file

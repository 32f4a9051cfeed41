"""The sources of a run's streams: one for a single series, and one per symbol for a panel."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial

from nahas_core.application import Config, DataSettings, Frame, RunResult, Workspace
from nahas_core.plugin import Candles, NahasError, Panel
from nahas_live.results import LiveStatus
from nahas_live.sources import BarSource, ExchangeBarSource, PolledBarSource


@dataclass
class _PanelFiles:
    """The files of a panel, which are read once for all symbols."""

    workspace: Workspace
    data: DataSettings
    frame: "Frame | None"
    result: RunResult
    _members: dict[str, Candles] = field(default_factory=dict)
    _modification_time: float = 0.0
    _served_symbols: set[str] = field(default_factory=set)

    def read_members(self) -> dict[str, Candles]:
        panel = self.workspace.fetch_data(self.data, self.frame, trained_run=self.result)
        assert isinstance(panel, Panel)
        self._members, self._served_symbols = dict(panel.members), set()
        return self._members

    def get_candles(self, symbol: str, modification_time: float) -> tuple[float, Candles]:
        """Return the modification time and the candles of a read that is new to `symbol`."""
        if symbol in self._served_symbols and modification_time != self._modification_time:
            self.read_members()
            self._modification_time = modification_time
        self._served_symbols.add(symbol)
        if symbol not in self._members:
            raise NahasError(f"The data no longer has {symbol}.")
        return self._modification_time, self._members[symbol]


def select_symbol(config: Config, symbol: str | None) -> Config:
    """Return the single-series config of one `symbol` of the panel `config`."""
    data = config.data.model_copy(update={"symbols": None, "symbol": symbol})
    return config.model_copy(update={"data": data})


def open_sources(
    stack: ExitStack, workspace: Workspace, result: RunResult, config: Config, frame: "Frame | None"
) -> list[tuple[Config, BarSource]]:
    """Return the single-series config and the source of each stream. `stack` closes the feeds."""

    def open_source(data: DataSettings) -> BarSource:
        if feed := workspace.open_feed(data):
            return ExchangeBarSource(data, workspace, stack.enter_context(closing(feed)), result)
        return PolledBarSource(data, workspace, frame, result)

    if config.data.symbols is None:
        return [(config, open_source(config.data))]
    files = _PanelFiles(workspace, config.data, frame, result)
    sources = []
    for symbol in files.read_members():
        member_config = select_symbol(config, symbol)
        data = member_config.data
        source = (
            PolledBarSource(data, workspace, frame, result, partial(files.get_candles, symbol))
            if data.source == "file"
            else open_source(data)
        )
        sources.append((member_config, source))
    return sources


def combine_statuses(statuses: list[LiveStatus], is_panel: bool) -> LiveStatus:
    """Return the only status, or a panel's least healthy one with every stream in `symbols`."""
    if not is_panel:
        return statuses[0]
    forecasts = [forecast for status in statuses for forecast in status.forecasts]
    return max(statuses, key=lambda status: (bool(status.raised_alarms), status.stale)).model_copy(
        update={
            "symbols": {
                status.symbol: status.model_copy(update={"forecasts": []}) for status in statuses
            },
            "forecasts": sorted(forecasts, key=lambda forecast: forecast.origin),
        }
    )

"""The result types of `live`."""

from typing import Literal

from nahas_core.application import Forecast, Record
from nahas_live.monitoring import RunningScore


class LiveForecast(Forecast):
    run: str
    made: str
    last: float
    late: bool
    """Whether the outcome was known at the time `made`, which excludes it from the score."""
    actual: float | None
    state: Literal["pending", "scored", "void", "replaced"]


class Alarm(Record):
    raised: bool
    since: str | None
    evidence: float
    """The e-value against the model. It starts at 1; the alarm is raised at `threshold`."""
    threshold: float
    cause: str
    """What it means if this alarm is raised."""


class StreamStatus(Record):
    stream: str
    """The stream's identifier."""
    name: str
    """The alias passed to `live`, or else the run id."""
    run: str
    symbol: str | None
    interval: str
    last_bar: str | None
    """The open time of the latest bar that a forecast was made from."""
    age_seconds: float | None
    """The time since that bar closed."""
    stale: bool
    stale_after: str | None
    """The time at which the next bar is overdue."""
    retired: bool
    """Whether the stream is no longer monitored."""
    latest: list[LiveForecast]
    """Every horizon step of the forecast from the latest origin."""
    score: RunningScore
    """The metrics of all forecasts that `run` has made under `name`."""
    alarm: Alarm
    """The same as `alarms["decay"]`."""
    alarms: dict[str, Alarm]
    ablations: list[str]

    @property
    def raised_alarms(self) -> list[str]:
        return [name for name, alarm in self.alarms.items() if alarm.raised]


class LiveStatus(StreamStatus):
    source: str
    """A description of the data source."""
    replay: bool
    report: str
    forecasts: list[LiveForecast] = []  # noqa: RUF012 (pydantic copies it)
    """The forecasts made by this call. Empty in the statuses passed to `on_bar`."""
    symbols: "dict[str, LiveStatus] | None" = None
    """For a panel, the status of each symbol. The other fields are the least healthy one's."""


class CloseEvent(Record):
    """The forecast from one bar."""

    stream: str
    name: str
    run: str
    symbol: str | None
    origin: str
    last: float
    forecasts: list[LiveForecast]
    alarms: list[str]
    """The names of the alarms that are raised as of this bar."""

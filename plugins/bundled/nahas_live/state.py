"""The stored state of a live stream, and its serializers."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self, TypeAlias

from nahas_core.plugin import Changes, Floats, compute_returns, format_timestamp, get_return_unit
from nahas_live.alarms import DistributionAlarms, PointAlarms, ReturnScale
from nahas_live.e_process import EProcess
from nahas_live.monitoring import RunningMetrics
from nahas_live.results import LiveForecast
from nahas_live.schedule import TradingSchedule

_MAX_WARM_UP_RETURNS = 20_000
_DETAIL_FIELDS = "symbol", "volatility", "var", "expected_shortfall"

#: The price at each of some origins, and one bar after it.
PricePairs: TypeAlias = tuple[Floats, Floats]


@dataclass(kw_only=True)
class ForecastRecord:
    """One horizon step of one forecast. Times are in ms; field names are the export's columns."""

    origin: int
    step: int
    run: str
    made: int
    """The time at which the forecast was computed."""
    time: int
    """The open time of the target bar: expected while pending, observed once scored."""
    last: float
    """The price at the origin."""
    forecast: float
    quantiles: dict[str, float]
    late: bool
    """Whether the outcome was already known when the forecast was computed."""
    actual: float | None = None
    state: Literal["pending", "scored", "void", "replaced"] = "pending"
    """A `void` record has no valid outcome. A `replaced` one was superseded, and is not scored."""
    symbol: str | None = None
    volatility: float | None = None
    var: dict[str, float] | None = None
    expected_shortfall: dict[str, float] | None = None

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        """Deserialize a row of the `live_forecasts` table."""
        return cls(
            origin=row["origin"],
            step=row["step"],
            run=row["run"],
            made=row["made"],
            time=row["time"],
            last=row["last"],
            forecast=row["forecast"],
            quantiles=json.loads(row["quantiles"]),
            late=row["late"],
            actual=row["actual"],
            state=row["state"],
            **json.loads(row["details"] or "{}"),
        )

    def to_row(self, stream_id: str) -> dict[str, Any]:
        """Serialize the record as a `live_forecasts` row of the stream `stream_id`."""
        return {
            "stream": stream_id,
            "origin": self.origin,
            "step": self.step,
            "run": self.run,
            "made": self.made,
            "time": self.time,
            "last": self.last,
            "forecast": self.forecast,
            "quantiles": json.dumps(self.quantiles),
            "late": self.late,
            "actual": self.actual,
            "state": self.state,
            "details": json.dumps({name: getattr(self, name) for name in _DETAIL_FIELDS}),
        }

    def to_result(self) -> LiveForecast:
        """Return the record as its public result type, with formatted timestamps."""
        times = {key: format_timestamp(getattr(self, key)) for key in ("origin", "time", "made")}
        return LiveForecast.model_validate(vars(self) | times)


@dataclass
class RunMonitor:
    """The alarms and running metrics of one run within a stream."""

    point_alarms: PointAlarms
    metrics: RunningMetrics = field(default_factory=RunningMetrics)
    distribution_alarms: DistributionAlarms | None = None

    @classmethod
    def from_prices(cls, prices: PricePairs, changes: Changes) -> Self:
        """Create a monitor whose volatility estimates come from `prices`."""
        last, actual = (values[-_MAX_WARM_UP_RETURNS:] for values in prices)
        returns = (actual - last) / get_return_unit(last, changes)
        return cls(PointAlarms(ReturnScale.from_returns(returns)))

    def add_distribution_alarms(
        self, prices: PricePairs, changes: Changes, levels: list[str]
    ) -> None:
        """Start the alarms on the quantiles at `levels`, with a baseline fitted to `prices`."""
        returns = compute_returns(*prices, changes)[-_MAX_WARM_UP_RETURNS:]
        self.distribution_alarms = DistributionAlarms.from_returns(returns, levels)

    @property
    def processes(self) -> dict[str, EProcess]:
        """The e-process of each alarm, by name."""
        alarms = self.distribution_alarms
        return self.point_alarms.processes | (alarms.processes if alarms else {})

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """Deserialize the output of `to_json`."""
        distribution = document.get("distribution")
        return cls(
            PointAlarms.from_json(document["alarm"]),
            RunningMetrics.from_json(document["tally"]),
            DistributionAlarms.from_json(distribution) if distribution else None,
        )

    def to_json(self) -> dict[str, Any]:
        """Serialize the monitor. The keys are part of the storage format."""
        return {
            "alarm": self.point_alarms.to_json(),
            "tally": self.metrics.to_json(),
            "distribution": self.distribution_alarms and self.distribution_alarms.to_json(),
        }


@dataclass(kw_only=True)
class StreamState:
    """The position of a stream and its monitors. The defaults describe a new stream."""

    latest_origin: int | None = None
    """The origin (ms) of the latest stored forecast."""
    latest_price: float | None = None
    """The price at `latest_origin` when that forecast was computed."""
    oldest_pending_origin: int | None = None
    """The origin (ms) of the oldest pending forecast, or the latest bar if none is pending."""
    monitors: dict[str, RunMonitor] = field(default_factory=dict)
    """The monitor of each run id."""
    series: dict[str, Any] | None = None
    """The `[data]` keys that select the series. None in format 2."""
    schedule: TradingSchedule = field(default_factory=TradingSchedule)
    is_retired: bool = False

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """Deserialize the output of `to_json`."""
        return cls(
            latest_origin=document.get("seen"),
            latest_price=document.get("last"),
            series=document.get("series"),
            schedule=TradingSchedule(**document.get("schedule", {})),
            is_retired=document.get("retired", False),
            oldest_pending_origin=document.get("open_from"),
            monitors={
                run_id: RunMonitor.from_json(monitor)
                for run_id, monitor in document["accounts"].items()
            },
        )

    def to_json(self) -> dict[str, Any]:
        """Serialize the state. The keys are part of the storage format."""
        document = {
            "seen": self.latest_origin,
            "last": self.latest_price,
            "series": self.series,
            "schedule": asdict(self.schedule),
            "retired": self.is_retired,
            "open_from": self.oldest_pending_origin,
            "accounts": {run_id: monitor.to_json() for run_id, monitor in self.monitors.items()},
        }
        return {key: value for key, value in document.items() if value is not None}

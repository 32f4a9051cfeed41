"""The results of a run and of a prediction."""

from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast

from nahas_core.config.labels import describe_data_source
from nahas_core.contracts.candles import SuspectBars
from nahas_core.contracts.commands import call_command
from nahas_core.contracts.models import Curve
from nahas_core.contracts.records import Record
from nahas_core.evaluation.parent_comparison import ParentComparison
from nahas_core.evaluation.results import Evaluation, Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SplitName: TypeAlias = Literal["validation", "test"]


class Period(Record):
    """The first and the last bar that a split forecasts."""

    start: str
    end: str


class ScoredSetup(Record):
    """What was scored, for any kind of run."""

    model: str
    horizon: int
    test: Period
    ablations: list[str]


class ScoredResult(Evaluation):
    """The base class of every result that is stored as a run."""

    kind: str
    """The name of its `ResultType`."""
    run: str = ""
    report: str = ""
    """The path of the HTML report."""
    setup: ScoredSetup

    @property
    def data_name(self) -> str:
        """A short description of the data."""
        raise NotImplementedError

    def plot(self, name: str) -> "Figure":
        """Return the Matplotlib figure `name`; see `nahas_core.plot`."""
        return cast("Figure", call_command("plot", self, name))

    def _repr_html_(self) -> str:
        return cast(str, call_command("render_html", self))

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [
            ("run", self.run),
            ("verdict", self.verdict.label),
            ("return_r2", self.test.return_r2),
        ]


class Setup(ScoredSetup):
    symbol: str | None
    """The name of the series, if its source gives one."""
    pooled: bool = False
    """Whether one model was fitted to all symbols of a panel."""
    excluded_symbols: list[str] = []  # noqa: RUF012 (pydantic copies it)
    """The symbols of a panel that were listed too late to be trained on."""
    framework: str | None
    normalizer: str | None
    target: str
    channels: list[str]
    target_in_inputs: bool
    window: int
    embargo: int
    seed: int
    fold: int | None
    data_sha256: str
    rows: int
    interval: str
    gaps: int
    gap_rule: Literal["outages", "consecutive"]
    samples_across_gaps: int
    samples_with_filled_target: int
    filled_cells: int
    warm_up_rows: int
    data_quality: dict[str, SuspectBars] | None = None
    """The suspect bars of each kind that was found. None for a run older than the check."""
    train: Period
    calibration: Period | None = None
    validation: Period
    online_from: str | None
    """The first test origin of a model that learns online, from which predictions replay."""
    adapts_from: str | None = None
    """The same, for adaptive prediction intervals."""
    seen_until: str
    """The last bar that this model or any ancestor was fitted or selected on."""

    @property
    def first_adapting_origin(self) -> str | None:
        return self.online_from or self.adapts_from


class Timing(Record):
    fit_seconds: float
    steps: int
    gpu_peak_bytes: int | None


class RunResult(ScoredResult):
    kind: str = "trained"
    parent: str | None = None
    finetune: ParentComparison | None = None
    """How it compares with its parent, if `finetune` made it."""
    study: str | None = None
    """The study that created this run."""
    tags: list[str] = []  # noqa: RUF012 (pydantic copies it)
    setup: Setup
    train: Scores
    validation: Scores
    timing: Timing
    curve: Curve
    details: dict[str, str]
    """Descriptions from the data source, the normalizer and the model."""
    versions: dict[str, str]
    config: dict[str, Any]

    @property
    def data_name(self) -> str:
        return describe_data_source(self.config["data"])


class Forecast(Record):
    origin: str
    time: str
    step: int
    forecast: float
    quantiles: dict[str, float]
    """By level, in the target's units. Empty for a run without a distribution."""
    symbol: str | None = None
    volatility: float | None = None
    """The standard deviation of the log return (or difference) from the origin."""
    var: dict[str, float] | None = None
    """The value at risk: that return's quantile at each tail level, so a loss is negative."""
    expected_shortfall: dict[str, float] | None = None
    """The mean return below each value at risk."""


class PredictResult(Record):
    run: str = ""
    last: float | None
    """The price at the origin; None for a panel."""
    forecasts: list[Forecast]
    ablations: list[str]

    def _repr_html_(self) -> str:
        return cast(str, call_command("render_html", self))

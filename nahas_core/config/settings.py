"""The config's tables."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from nahas_core.config.study import StudySettings
from nahas_core.contracts.candles import OHLCV, REALIZED_VARIANCE, Candles
from nahas_core.contracts.errors import suggest_name
from nahas_core.contracts.options import CoerceToList, ComponentTable, Options
from nahas_core.contracts.samples import Changes
from nahas_core.contracts.training import TrainingSettings

MAX_WINDOW = 10_000
MAX_HORIZON = 1_000


def _validate_timestamp(value: Any) -> str:
    text = value.isoformat() if isinstance(value, date) else str(value)
    try:
        datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a date like 2024-11-11 or 2024-11-11T08:00") from None
    return text


def _normalize_column_name(name: Any) -> Any:
    return name.lower() if isinstance(name, str) and name.lower() in OHLCV else name


TimestampText = Annotated[str, BeforeValidator(_validate_timestamp)]
Column = Annotated[str, BeforeValidator(_normalize_column_name)]


Duration = Annotated[str, Field(pattern=r"^\d{1,9}(ms|[smhdwM])$")]


class CovariateSettings(ComponentTable):
    """One `[[data.covariates]]` table. Its other keys are the options of its source."""

    source: str = "file"
    """As data.source."""
    columns: Annotated[tuple[Column, ...], CoerceToList] = Field(min_length=1)
    """The columns to join. Each becomes the input NAME.COLUMN."""
    name: str = ""
    """The prefix of its inputs; by default the symbol, the file's name or the source."""
    delay: Duration = "0s"
    """The publication lag after a row's own bar closes."""
    max_age: Duration | None = None
    """How long a known value stays valid; by default 3 periods, and 7d or more with closures."""
    period: Duration | None = None
    """The length of its bars, or "0s" for values known at their timestamp; by default inferred."""
    same_session: bool | None = None
    """Whether its bars close with the target's; by default true if the timestamps are the same."""

    @model_validator(mode="before")
    @classmethod
    def _fill_name(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        path = table.get("path")
        if hasattr(path, "columns"):
            raise ValueError("path must be a filename; got a DataFrame. Save it to a file first")
        stem = re.split(r"[.*?\[]", PurePath(path).name)[0] if isinstance(path, str) else None
        name = table.get("name") or table.get("symbol") or stem or table.get("source", "file")
        return table | {"name": name}

    @property
    def channel_names(self) -> list[str]:
        return [f"{self.name}.{column}" for column in self.columns]


class DataSettings(ComponentTable):
    source: str = "file"
    """file, sample, simulated, store, binance, or a plugin's source."""
    start: TimestampText | None = None
    """First time to use, in UTC unless the file has a `timezone`."""
    end: TimestampText | None = None
    """Last time to use; a bare date includes its whole day."""
    target: Column = "close"
    """The column to forecast."""
    columns: Annotated[tuple[Column, ...], CoerceToList] | None = None
    """Input columns; by default those of open, high, low, close and volume that exist."""
    indicators: Annotated[tuple[str, ...], CoerceToList] = ()
    """More inputs, such as "rsi(14)" or "macd(12, 26, 9)"."""
    include_target_channel: Literal["equalized", "never", "legacy"] = "equalized"
    """Which normalizers get the target's past as an input: equalized (all), never, legacy."""
    changes: Literal["relative", "absolute", "returns"] = "relative"
    """relative for a price, returns if the target holds returns, or absolute for any other."""
    calendar: str | None = None
    """An exchange_calendars name, such as "XNYS"; by default sessions are inferred."""
    clean: bool = True
    """Exclude padding for closed hours, and a live quote after the last bar."""
    resample: str | None = Field(default=None, pattern=r"^[1-9]\d{0,8}(ms|[smhdwM])$")
    """Aggregate the bars to this interval, such as "1h", and add the column realized_variance."""
    covariates: tuple[CovariateSettings, ...] = ()
    """Other series to use as inputs, each joined as of when its rows were known."""
    symbols: (
        Literal["all"] | Annotated[tuple[str, ...], CoerceToList, Field(min_length=1)] | None
    ) = Field(default=None, union_mode="left_to_right")
    """Makes the run a panel: "all" the symbols of the source, or a list of them."""
    pool: bool = True
    """In a panel, fit one model to all symbols; false fits one to each."""

    @field_validator("calendar")
    @classmethod
    def _check_calendar(cls, name: str | None) -> str | None:
        if name is not None:
            from exchange_calendars import get_calendar_names

            if name not in (names := get_calendar_names()):
                raise ValueError(f"{name!r} is unknown. {suggest_name(name, names):.300}")
        return name

    @model_validator(mode="after")
    def _check_covariate_names(self) -> Self:
        if len(set(names := self.covariate_channels)) < len(names) or self.target in names:
            raise ValueError(
                f"the target and the covariate inputs {', '.join(names)} must all differ; "
                "give each covariate its own name"
            )
        return self

    @property
    def covariate_channels(self) -> list[str]:
        return [name for covariate in self.covariates for name in covariate.channel_names]

    @property
    def source_columns(self) -> list[str]:
        """The target and input columns that the source itself must have."""
        derived = [*self.covariate_channels, *([REALIZED_VARIANCE] if self.resample else [])]
        names = dict.fromkeys([self.target, *(self.columns or ())])
        return [name for name in names if name not in derived]

    @property
    def level_changes(self) -> Changes:
        """The changes of the series that models receive: returns are summed into a level."""
        return "relative" if self.changes == "relative" else "absolute"

    def get_time_bounds(
        self, zone: tzinfo = UTC, candles: Candles | None = None
    ) -> tuple[int | None, int | None]:
        """Return `start` and `end` in milliseconds, both inclusive, as `resolve_time` does."""
        return (
            None if self.start is None else resolve_time(self.start, candles, zone),
            None if self.end is None else resolve_time(self.end, candles, zone, is_end=True),
        )

    def ablations(self) -> list[str]:
        is_legacy = self.include_target_channel == "legacy"
        return ["data.include_target_channel = legacy"] if is_legacy else []


def resolve_time(text: str, candles: Candles | None, zone: tzinfo, is_end: bool = False) -> int:
    """Return `text` in epoch milliseconds, taking a naive time in `zone`.

    A bare date is the start, or with `is_end` the end, of the day as `candles` write it.
    """
    timestamp, is_date = datetime.fromisoformat(text), len(text) <= len("2024-11-11")
    if is_date and is_end:
        timestamp = datetime.combine(timestamp, time.max)
    epoch_offset = timestamp.replace(tzinfo=timestamp.tzinfo or zone) - datetime(
        1970, 1, 1, tzinfo=UTC
    )
    milliseconds = epoch_offset // timedelta(milliseconds=1)
    if not (is_date and candles and candles.utc_offsets):
        return milliseconds
    offsets = candles.get_utc_offsets(candles.times)
    index = np.searchsorted(candles.times + offsets, milliseconds, "right" if is_end else "left")
    # The offset of the first bar after the boundary holds from that bar's midnight.
    return milliseconds - int(offsets[min(int(index), len(offsets) - 1)])


class WindowSettings(Options):
    size: int = Field(default=96, ge=2, le=MAX_WINDOW)
    """Number of bars in an input window."""
    horizon: int = Field(default=1, ge=1, le=MAX_HORIZON)
    """Number of bars that are forecast from each origin."""

    @property
    def overlap(self) -> int:
        """How many later samples share a bar with any one sample."""
        return self.size + self.horizon - 1


class SplitSettings(Options):
    train: float = Field(default=0.70, gt=0, lt=1)
    """Fraction of the samples in the training split."""
    validation: float = Field(default=0.15, gt=0, lt=1)
    """Fraction in the validation split; the rest is the test split."""
    validation_start: TimestampText | None = None
    """The first bar that validation forecasts, in place of a fraction."""
    test_start: TimestampText | None = None
    """The first bar that the test forecasts, in place of a fraction."""
    embargo: int | Literal["auto"] = "auto"
    """Samples dropped from the end of train and of validation; auto is size + horizon - 1."""
    folds: int = Field(default=5, ge=1, le=1000)
    """Walk-forward folds; studies only."""
    test_size: int | None = Field(default=None, ge=1)
    """Test bars in each fold; by default the test fraction, divided among the folds."""
    scheme: Literal["expanding", "rolling"] = "expanding"
    """Whether later folds train on all earlier bars (expanding) or on as many as the first."""

    @field_validator("embargo", mode="before")
    @classmethod
    def _validate_embargo(cls, value: Any) -> Any:
        if value != "auto" and not str(value).isdecimal():
            raise ValueError(f'{value!r} is neither "auto" nor a count of samples')
        return value

    @model_validator(mode="after")
    def _validate_test_split(self) -> Self:
        if self.train + self.validation > 0.9999:
            raise ValueError("train and validation must add up to less than 1, to leave a test")
        if self.test_size and (self.test_start or self.validation_start):
            raise ValueError("test_size and a start date both set the test bars; set only one")
        return self


class NormalizerSettings(ComponentTable):
    name: str = "local"
    """local, global, or a plugin's normalizer."""


class ModelSettings(ComponentTable):
    name: str = "lstm"
    """lstm, transformer or linear (networks), ridge, gamlss, or another plugin's model."""


Level = Annotated[float, Field(ge=1e-6, le=1 - 1e-6)]


class DistributionSettings(ComponentTable):
    method: str = "auto"
    """gamlss, conformal, model (its own) or none; auto takes model, else the first installed."""
    quantiles: Annotated[tuple[Level, ...], CoerceToList] = Field(
        default=(0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99), min_length=1, max_length=99
    )
    """The levels that are stored, exported and predicted."""
    calibration: float = Field(default=0.2, gt=0, lt=1)
    """Fraction of the training samples, at their end, that is held out to fit the error model."""
    recalibrate: bool | None = Field(default=None, exclude_if=lambda value: value is None)
    """Correct the levels from recent out-of-sample outcomes; true unless the method adapts."""

    @model_validator(mode="before")
    @classmethod
    def _fill_method(cls, value: Any) -> Any:
        """Default `method` to auto whenever the table is present, even if it is empty."""
        return {"method": "auto", **value} if isinstance(value, dict) else value

    @field_validator("quantiles")
    @classmethod
    def _sort_levels(cls, levels: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(levels)))

    @property
    def fitted_keys(self) -> dict[str, Any]:
        """The keys that a fitted error model depends on."""
        return self.model_dump(mode="json", exclude={"quantiles", "calibration", "recalibrate"})


class CostSettings(Options):
    fee_bp: float = Field(default=10.0, ge=0)
    """Fee for each side of a trade, in basis points."""
    slippage_bp: float = Field(default=0.0, ge=0)
    """Slippage for each side of a trade, in basis points. Only `backtest` reads it."""
    rule: Literal["sign", "threshold", "volatility_target", "long_short"] = "sign"
    """The trading rule of `backtest`: sign, threshold, volatility_target or long_short."""


class VerdictSettings(Options):
    max_correlation: float | None = Field(default=None, gt=0, lt=1)
    """The look-ahead limit on correlation; by default 0.3, or 0.95 for a predictable non-price."""


class Settings(Options):
    """One experiment. A run saves it with every default filled in."""

    data: DataSettings = Field(default_factory=DataSettings)
    window: WindowSettings = Field(default_factory=WindowSettings)
    split: SplitSettings = Field(default_factory=SplitSettings)
    normalizer: NormalizerSettings = Field(default_factory=NormalizerSettings)
    model: ModelSettings = Field(default_factory=ModelSettings)
    train: TrainingSettings = Field(default_factory=TrainingSettings)
    distribution: DistributionSettings = Field(
        default_factory=lambda: DistributionSettings(method="none")
    )
    costs: CostSettings = Field(default_factory=CostSettings)
    # Omitted from dumps when unset, because job ids hash the dump.
    verdict: VerdictSettings = Field(
        default_factory=VerdictSettings, exclude_if=lambda table: table.max_correlation is None
    )

    @model_validator(mode="after")
    def _check_normalizer_for_returns(self) -> Self:
        choices = [self.normalizer.name, *self.normalizer.options.values()]
        if self.data.changes == "returns" and ("global" in choices or "relative_last" in choices):
            raise ValueError(
                'data.changes = "returns" sums the returns into a level with an arbitrary offset, '
                "on which global and relative_last normalization depend. Use the default normalizer"
            )
        return self

    @property
    def embargo(self) -> int:
        return self.window.overlap if self.split.embargo == "auto" else self.split.embargo

    def ablations(self) -> list[str]:
        is_too_short = self.embargo < self.window.overlap
        embargo = (
            [f"split.embargo = {self.embargo}, under {self.window.overlap}"] if is_too_short else []
        )
        return [*self.data.ablations(), *embargo]

    def with_values(self, table: str, **values: Any) -> Self:
        """Return a copy with `values`, which are not validated, set in `table`."""
        return self.model_copy(update={table: getattr(self, table).model_copy(update=values)})


class Config(Settings):
    """A whole config: the experiment, and how this machine runs it."""

    environments: dict[str, str] = Field(default_factory=dict)
    study: StudySettings = Field(default_factory=StudySettings)

    @property
    def settings(self) -> Settings:
        return Settings(**{table: getattr(self, table) for table in Settings.model_fields})

"""Converts candles to the input channels and target series of a model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nahas_core.config.indicators import IndicatorCall
from nahas_core.config.settings import DataSettings, Settings
from nahas_core.contracts.arrays import BoolArray, Floats, Int64Array
from nahas_core.contracts.candles import OHLCV, PRICE_COLUMNS, REALIZED_VARIANCE, Candles
from nahas_core.contracts.errors import NahasError, suggest_name
from nahas_core.contracts.samples import Channel, Samples, Series, Task
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.data.quality import resembles_returns
from nahas_core.data.targets import RETURNS_HINT


@dataclass(frozen=True)
class Dataset:
    """The full series and its metadata. Components only receive truncated `Samples` of it."""

    task: Task
    series: Series
    observed: BoolArray
    """True for rows whose target is observed rather than forward-filled."""
    candles: Candles
    """The source rows of `series`, with empty cells left empty."""
    holds_returns: bool
    """Whether `series.target` is the running sum of a column of returns."""
    first_origin: int
    """Index of the first row that ends a complete window."""
    warm_up_rows: int
    """Number of leading rows dropped for missing values or indicator warm-up."""
    late_start_hint: str
    """An error hint that names the column with leading missing values; empty if there is none."""
    filled_cells: int
    is_stale: BoolArray
    """True for rows at which a covariate has no value within its `max_age`."""
    realized_variances: Floats | None = None
    """The column `realized_variance`, if the target is a close with relative changes."""

    @property
    def empty_cell_hint(self) -> str:
        """An error hint that names the first empty cell; empty if there is none."""
        cells = self.candles.quality.get("empty_cells")
        return f" {cells.column} is empty at {cells.first}." if cells else ""

    def get_output_offsets(self, origins: Int64Array) -> Floats:
        """Return the [sample, 1] levels that reported values at `origins` are relative to.

        They are zero, except for returns, which are reported as their sum since the origin.
        """
        levels = self.series.target[origins, None]
        return levels if self.holds_returns else np.zeros_like(levels)

    def get_fit_samples(self, origins: Int64Array) -> Samples:
        """Return the samples at `origins`, with the series truncated after the last target."""
        return Samples(
            self.task, self.series.truncate_after(origins[-1] + self.task.horizon), origins
        )

    def get_forecast_samples(self, origins: Int64Array) -> Samples:
        """Return the samples at `origins`, with the series truncated after the last origin."""
        return Samples(self.task, self.series.truncate_after(origins[-1]), origins)


def get_input_columns(data: DataSettings, candles: Candles) -> tuple[str, ...]:
    """Return `data.columns`, or by default the OHLCV columns in `candles`, and the covariates."""
    default_columns = [name for name in OHLCV if name in candles.columns]
    columns = default_columns if data.columns is None else data.columns
    return tuple(dict.fromkeys([*columns, *data.covariate_channels]))


def build_dataset(
    settings: Settings,
    candles: Candles,
    indicator_calls: Sequence[IndicatorCall],
    checks_causality: bool = False,
) -> Dataset:
    """Forward-fill and validate `candles`, and add the outputs of `indicator_calls`.

    With `checks_causality`, raise if an indicator reads later bars.
    """
    data = settings.data
    input_names = _get_input_names(settings, candles)
    used_columns = list(dict.fromkeys([data.target, *input_names]))
    for name in used_columns:
        if name not in candles.columns:
            raise NahasError(
                f"The data has no column {name!r}. {suggest_name(name, candles.columns)} "
                f"Set data.{'target' if name == data.target else 'columns'}."
            )
    start_index, latest_column = max(
        (_find_first_valid_index(candles, name), name) for name in used_columns
    )
    columns = {name: forward_fill(values)[start_index:] for name, values in candles.columns.items()}
    candles = candles[start_index:]
    for name in used_columns:
        _check_sign(_create_channel(name, data), columns[name], candles.times, data)

    indicators: dict[str, Floats] = {}
    indicator_channels = []
    for call in indicator_calls:
        inputs = {"close": columns[data.target], **columns, "time": candles.times.astype(float)}
        indicators |= (outputs := call.compute(inputs))
        indicator_channels += [
            Channel(name, "standardized" if call.component.is_standardized else "other")
            for name in outputs
        ]
        if checks_causality:
            call.check_causality(inputs)
    if data.changes == "returns":
        columns[data.target] = np.nancumsum(candles.columns[data.target])
    incomplete = [name for name, output in indicators.items() if np.isnan(output[-1])]
    if incomplete:
        raise NahasError(
            f"Too few rows: {incomplete[0]} is still warming up after all {len(candles):,}. "
            "Use more data, or a shorter period."
        )
    channels = [_create_channel(name, data) for name in input_names] + indicator_channels
    if not channels:
        raise NahasError(
            f"No input is left once include_target_channel = {data.include_target_channel} "
            f"removes {data.target}. Add data.columns or data.indicators, or use equalized."
        )
    values = np.stack([*(columns[name] for name in input_names), *indicators.values()])
    warm_up_rows = int(np.isnan(values).any(axis=0).sum())
    window_size, horizon = settings.window.size, settings.window.horizon
    observed = ~np.isnan(candles.columns[data.target])
    hint = (
        f" {latest_column} has no value in the first {start_index:,} rows, before "
        f"{format_timestamp(candles.times[0])}: see data.columns."
    )
    return Dataset(
        Task(
            window_size, horizon, tuple(channels), data.target, data.level_changes, settings.train
        ),
        Series(
            candles.times, _set_read_only(values), _set_read_only(columns[data.target]), observed
        ),
        observed=observed,
        candles=candles,
        holds_returns=data.changes == "returns",
        first_origin=warm_up_rows + window_size - 1,
        warm_up_rows=start_index + warm_up_rows,
        late_start_hint=hint if start_index else "",
        filled_cells=sum(int(np.isnan(candles.columns[name]).sum()) for name in used_columns),
        is_stale=find_stale_rows(candles, data),
        realized_variances=candles.columns.get(REALIZED_VARIANCE)
        if (data.target, data.changes) == ("close", "relative")
        else None,
    )


def find_stale_rows(candles: Candles, data: DataSettings) -> BoolArray:
    """Return a mask of the rows of `candles` at which a covariate of `data` is empty."""
    masks = [np.isnan(candles.columns[name]) for name in data.covariate_channels]
    return np.asarray(np.any([np.zeros(len(candles), dtype=bool), *masks], axis=0))


def _get_input_names(settings: Settings, candles: Candles) -> list[str]:
    data = settings.data
    names = get_input_columns(data, candles)
    policy = data.include_target_channel
    if policy == "equalized" or (policy == "legacy" and settings.normalizer.name == "local"):
        return list(dict.fromkeys([*names, data.target]))
    return [name for name in names if name != data.target]


def _create_channel(name: str, data: DataSettings) -> Channel:
    column = name.rpartition(".")[2] if name in data.covariate_channels else name
    if column == "volume":
        return Channel(name, "volume")
    if column in PRICE_COLUMNS or name == data.target:
        return Channel(name, "price")
    return Channel(name, "covariate" if name in data.covariate_channels else "other")


def _find_first_valid_index(candles: Candles, name: str) -> int:
    values, times = candles.columns[name], candles.times
    if np.isnan(values).all():
        raise NahasError(
            f"Column {name} is empty from {format_timestamp(times[0])} to "
            f"{format_timestamp(times[-1])}. Omit it from data.columns or data.covariates."
        )
    return int(np.isnan(values).argmin())


def forward_fill(values: Floats) -> Floats:
    """Replace each NaN in `values` with the last preceding value that is not NaN."""
    if not np.isnan(values).any():
        return values.view()
    return values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))]


def _set_read_only(values: Floats) -> Floats:
    values.flags.writeable = False
    return values


def _check_sign(channel: Channel, values: Floats, times: Int64Array, data: DataSettings) -> None:
    if data.changes == "relative" and (channel.kind == "price" or channel.name == data.target):
        is_invalid = values <= 0
        if is_invalid.any() and resembles_returns(values):
            raise NahasError(f"{channel.name} changes sign, so it is not a price. {RETURNS_HINT}")
        requirement = (
            "but a price must be positive. Correct or empty that cell, or set "
            'data.changes = "absolute" if the series is not a price'
        )
    elif channel.kind == "volume":
        is_invalid = values < 0
        requirement = "but volume cannot be negative. Correct it, or omit it from data.columns"
    else:
        return
    if is_invalid.any():
        row = is_invalid.argmax()
        raise NahasError(
            f"{channel.name} is {values[row]:g} at {format_timestamp(times[row])}, {requirement}."
        )

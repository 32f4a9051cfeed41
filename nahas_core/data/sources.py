"""Load the candles that the `[data]` table selects."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from nahas_core.config.settings import DataSettings
from nahas_core.config.validation import validate_table
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.options import Options
from nahas_core.contracts.registry import Registry
from nahas_core.contracts.timestamps import format_timestamp

if TYPE_CHECKING:
    from nahas_core.config.loader import Frame


def resolve_source_options(data: DataSettings, registry: Registry) -> Options:
    """Validate the keys of `data` that belong to `data.source`."""
    schema = registry.get("data_source", data.source).options
    owner = f"the {data.source} source"
    return validate_table(
        schema, data.options, "data", owner=owner, beside=DataSettings.model_fields
    )


def load_candles(
    data: DataSettings,
    registry: Registry,
    frame: "Frame | None" = None,
    needs_target: bool = True,
) -> Candles:
    """Return the candles from `data.start` to `data.end`.

    `frame` replaces the file. With `needs_target`, `data.target` and `data.columns` must exist.
    """
    options = resolve_source_options(data, registry)
    columns = data.source_columns if needs_target else []
    read_candles = registry.get("data_source", data.source).load()
    candles = read_candles(options, columns, *([] if frame is None else [frame]))
    return _select_time_range(candles, data, options)


def load_panel(data: DataSettings, registry: Registry, frame: "Frame | None") -> dict[str, Candles]:
    """Return every symbol of a source that has `read_panel`, less those with no selected rows."""
    options, reader = (
        resolve_source_options(data, registry),
        registry.get("data_source", data.source).read_panel,
    )
    assert reader is not None
    members: dict[str, Candles] = resolve_name(reader)(options, data.source_columns, frame)
    return {
        symbol: _select_time_range(candles, data, options)
        for symbol, candles in members.items()
        if len(candles.slice_by_time(*data.get_time_bounds(options.get_timezone(), candles)))
    }


def _select_time_range(candles: Candles, data: DataSettings, options: Options) -> Candles:
    if not isinstance(candles, Candles) or not len(candles):
        raise NahasError(f"The {data.source} source gave no candles. Check the [data] table.")
    selected = candles.slice_by_time(*data.get_time_bounds(options.get_timezone(), candles))
    if not len(selected):
        start, end = format_timestamp(candles.times[0]), format_timestamp(candles.times[-1])
        raise NahasError(
            f"No rows lie between data.start ({data.start}) and data.end ({data.end}). "
            f"The data runs from {start} to {end}."
        )
    return selected

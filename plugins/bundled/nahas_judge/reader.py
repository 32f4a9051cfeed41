"""Read another tool's forecast table as columns of timestamps and numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from nahas_core.application import has_activity_name
from nahas_core.plugin import Floats, Int64Array, NahasError
from nahas_files.api import TableReader, normalize_text

_HEADER_ALIASES = {
    "origin": "origin cutoff origem",
    "actual": "actual actuals actualprice y ytrue ytest true truth "
    "observed realized target real realizado",
    "last": "last",
    "next_open": "nextopen open",
    "impossible_bar": "impossiblebar",
    "pretraining_overlap": "pretrainingoverlap",
    "target_kind": "targetkind",
    "step": "step horizon h",
    "changes": "changes",
    "ablations": "ablations",
    "counter": "index level0 fold window seed",
}
_ROLES_BY_ALIAS = {
    alias: role for role, aliases in _HEADER_ALIASES.items() for alias in aliases.split()
}
_REFERENCE_ROLES = (
    "actual",
    "last",
    "drift",
    "next_open",
    "impossible_bar",
    "pretraining_overlap",
    "step",
)
_METADATA_ROLES = ("changes", "target_kind", "ablations")
# Interval bounds, quantiles and errors, as Nixtla, Prophet, R and statsmodels name them.
_NON_FORECAST_HEADER = re.compile(
    r"(^|-)(lo|hi)[-. _]?\d|-ql?-?\d|^(q|p|q?0\.)\d+$|(lower|upper|_se|error|residual)$|^unnamed"
)


@dataclass(frozen=True, kw_only=True)
class ForecastTable:
    """The parsed columns of a forecast table. Times are UTC epoch milliseconds."""

    name: str
    times: Int64Array
    origins: Int64Array | None
    references: dict[str, Floats]
    """`actual`, and the other `_REFERENCE_ROLES` that the table has."""
    forecasts: dict[str, Floats]
    unassigned_labels: list[str]
    """Every column with no fixed role, whether or not it is among `forecasts`."""
    metadata: dict[str, str]
    """The value of a `changes`, `target_kind` or `ablations` column."""


def read_forecasts(reader: TableReader, forecast_columns: Sequence[str] | None) -> ForecastTable:
    """Parse the table of `reader`.

    `forecast_columns` gives the forecasts' headers or positions; None detects them.
    """
    if not reader.header or not reader.row_count:
        raise NahasError(f"{reader.name} needs a header, such as time,actual,forecast, and rows.")
    labels = reader.labels
    roles = _map_roles(reader)
    unassigned = [index for index in range(len(labels)) if index not in roles.values()]
    if forecast_columns:
        forecast_indices = [reader.find_column(name, "--column") for name in forecast_columns]
    else:
        forecast_indices = [index for index in unassigned if _is_forecast(reader, index)]
    if not forecast_indices:
        raise NahasError(
            f"{reader.name} has no forecast column. Add one, or name it with --column."
        )
    if len({labels[index] for index in forecast_indices}) < len(forecast_indices):
        raise NahasError(f"{reader.name} has two forecast columns with the same name. Rename one.")

    reader = reader.select_data_rows(roles["time"], [roles["actual"], *forecast_indices])
    texts = {role: reader.read_first_text(roles[role]) for role in _METADATA_ROLES if role in roles}
    if has_activity_name(labels[roles["actual"]]):
        texts["target_kind"] = "other"
    return ForecastTable(
        name=reader.name,
        times=reader.read_times(roles["time"]),
        origins=reader.read_times(roles["origin"]) if "origin" in roles else None,
        references={
            role: reader.read_numbers(roles[role]) for role in _REFERENCE_ROLES if role in roles
        },
        forecasts={labels[index]: reader.read_numbers(index) for index in forecast_indices},
        unassigned_labels=[labels[index] for index in unassigned if reader.header[index]],
        metadata={role: text for role, text in texts.items() if text is not None},
    )


def _get_role(label: str) -> str | None:
    # Case-sensitive, as `export` writes it: in a benchmark table, `Drift` is a forecast.
    if label == "drift":
        return "drift"
    return _ROLES_BY_ALIAS.get(re.sub(r"[\W_]", "", normalize_text(label)))


def _map_roles(reader: TableReader) -> dict[str, int]:
    """Return the column index of each role. `time` and `actual` are required."""
    roles: dict[str, int] = {}
    for index, label in enumerate(reader.labels):
        if role := _get_role(label):
            roles.setdefault(role, index)
    configured_names = {str(key): name for key, name in reader.options.names.items()}
    for role, key in (("time", "time"), ("actual", "close")):
        candidates = [i for i in reader.find_role_columns(key) if i not in roles.values()]
        if role == "time" and not reader.header[0]:
            candidates.append(0)  # a DataFrame's index often has no name, also in its CSV
        if configured_name := configured_names.get(key):
            roles[role] = reader.find_column(configured_name, f"data.names.{key}")
        elif role not in roles and candidates:
            roles[role] = candidates[0]
        elif role not in roles:
            raise NahasError(
                f"{reader.name} has no {role} column, among: {', '.join(reader.labels):.300}. "
                f"Rename one to {role}, or name it with data.names.{key}."
            )
    return roles


def _is_forecast(reader: TableReader, index: int) -> bool:
    label = reader.header[index]
    if not label or _get_role(label) or reader.has_candle_role(index):
        return False
    return not _NON_FORECAST_HEADER.search(normalize_text(label)) and reader.is_numeric(index)

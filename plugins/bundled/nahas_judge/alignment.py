"""Align another tool's rows into forecasts indexed by origin and step."""

from dataclasses import dataclass, replace

import numpy as np

from nahas_core.application import MIN_SAMPLES, Forecasts, TargetKind, check_single_bar_returns
from nahas_core.plugin import (
    Changes,
    Floats,
    Int64Array,
    NahasError,
    compute_bar_returns,
    format_timestamp,
    get_return_unit,
)
from nahas_judge.origins import resolve_origins
from nahas_judge.reader import ForecastTable


@dataclass(frozen=True)
class AlignedForecasts:
    """Each column's forecasts, and the number of incomplete origins that were excluded."""

    forecasts: dict[str, Forecasts]
    excluded_origin_count: int


def align_forecasts(table: ForecastTable, changes: str) -> AlignedForecasts:
    """Return every column's forecasts, at the origins where all columns are complete.

    `changes` is the value of `data.changes`: relative, absolute or returns.
    """
    holds_returns = changes == "returns"
    level_changes: Changes = "relative" if changes == "relative" else "absolute"
    bar_times, bar_values = _get_bar_prices(table)
    if holds_returns:
        check_single_bar_returns(bar_values, f"The actual column of {table.name}")
        references = {role: values for role, values in table.references.items() if role != "last"}
        table = replace(table, references=references)
    elif level_changes == "relative":
        _check_positive_prices(table, bar_values)
        table = replace(table, forecasts=_select_price_columns(table))
    origins, last_prices = resolve_origins(table, bar_times, bar_values)
    if holds_returns:
        last_prices = np.zeros(len(origins))
    row_matrix, origin_count = _build_row_matrix(table, bar_times, origins)
    required_values = [
        table.references["actual"],
        *table.forecasts.values(),
        table.references.get("drift", table.references["actual"]),
    ]
    is_complete = ~np.any([np.isnan(values[row_matrix]) for values in required_values], (0, 2))
    has_origin_price = ~np.isnan(last_prices[row_matrix]).any(axis=1)
    row_matrix = row_matrix[is_complete & has_origin_price]
    if len(row_matrix) < MIN_SAMPLES:
        hint = (
            f" The price at {(~has_origin_price).sum():,} origins is not in the table, and an "
            "older one would give false skill. Add a column `last`: the price at each origin."
        )
        raise NahasError(
            f"{table.name} has {len(row_matrix)} usable origins of {origin_count}, and "
            f"{MIN_SAMPLES} are required, each with its price, actual values and forecasts."
            + (hint if (~has_origin_price).sum() > 1 else "")
        )

    def get_levels(values: Floats) -> Floats:
        return np.cumsum(values[row_matrix], axis=1) if holds_returns else values[row_matrix]

    first_step_rows = row_matrix[:, 0]
    last_prices, actual = last_prices[first_step_rows], get_levels(table.references["actual"])
    if level_changes == "relative":
        _check_positive_prices(table, last_prices)
    if "drift" in table.references:
        drift = get_levels(table.references["drift"])
    else:
        drift = _compute_drift(table.times[row_matrix], last_prices, actual, level_changes)
    next_opens, impossible = map(table.references.get, ("next_open", "impossible_bar"))
    kind: TargetKind = "other" if table.metadata.get("target_kind") == "other" else "price"
    forecasts = {
        name: Forecasts(
            origins=origins[first_step_rows],
            times=table.times[row_matrix],
            last=last_prices,
            actual=actual,
            replicates=get_levels(values)[None],
            changes=level_changes,
            baselines={"drift": drift},
            next_open=None if next_opens is None or holds_returns else next_opens[first_step_rows],
            is_impossible=None if impossible is None else impossible[first_step_rows] > 0,
            target_kind="returns" if holds_returns else kind,
            pretraining_end=_find_pretraining_end(table),
        )
        for name, values in table.forecasts.items()
    }
    return AlignedForecasts(forecasts, origin_count - len(row_matrix))


def _find_pretraining_end(table: ForecastTable) -> int | None:
    """Return the time (ms) just after the last bar that `pretraining_overlap` marks."""
    flags = table.references.get("pretraining_overlap", np.zeros(len(table.times)))
    return int(table.times[flags > 0].max()) + 1 if (flags > 0).any() else None


def _build_row_matrix(
    table: ForecastTable, bar_times: Int64Array, origins: Int64Array
) -> tuple[Int64Array, int]:
    """Return the [origin, step] row indices of the complete origins, and the origin count."""
    if (is_not_after_origin := table.times <= origins).any():
        raise NahasError(
            f"{table.name} forecasts {format_timestamp(table.times[is_not_after_origin][0])} from "
            f"{format_timestamp(origins[is_not_after_origin][0])}. An origin is the last bar "
            "that a forecast observed, so it must precede the forecast time."
        )
    rows = _sort_unique_rows(table, origins)
    _, start_indices, step_counts = np.unique(origins[rows], return_index=True, return_counts=True)
    horizon = int(np.quantile(step_counts, 0.1, method="lower"))  # reached by 90% of origins
    row_matrix = rows[start_indices[step_counts >= horizon, None] + np.arange(horizon)]
    # A forecast that skips a bar overlaps others in a way that the tests would not account for.
    next_indices = np.searchsorted(bar_times, origins[row_matrix[:, :1]], "right")
    bar_indices = np.searchsorted(bar_times, table.times[row_matrix])
    skips_bars = (bar_indices != next_indices + np.arange(horizon)).any(axis=1)
    if skips_bars.mean() >= 0.5:
        raise NahasError(
            f"{table.name} skips bars between its origins and their forecasts. Provide every "
            "step from 1 to the horizon, or keep only origins that are a horizon apart."
        )
    return row_matrix[~skips_bars], len(step_counts)


def _compute_drift(times: Int64Array, last: Floats, actual: Floats, changes: Changes) -> Floats:
    """Return the [sample, step] levels that continue the mean return of the distinct bars."""
    _, unique_indices = np.unique(times, return_index=True)
    returns = compute_bar_returns(np.column_stack([last, actual]), changes)
    step_change = returns.ravel()[unique_indices].mean() * get_return_unit(last, changes)
    drift: Floats = last[:, None] + np.outer(step_change, np.arange(actual.shape[1]) + 1)
    return drift


def _check_positive_prices(table: ForecastTable, prices: Floats) -> None:
    if (prices <= 0).any():
        raise NahasError(
            f"{table.name} has actual values that are not positive, so they are not prices. "
            'Set data.changes = "returns" for returns, or "absolute" for any other series.'
        )


def _get_bar_prices(table: ForecastTable) -> tuple[Int64Array, Floats]:
    """Return the distinct timestamps and the actual value at each."""
    actual = table.references["actual"]
    bar_times, inverse = np.unique(table.times, return_inverse=True)
    prices, has_actual = np.full(len(bar_times), np.nan), ~np.isnan(actual)
    prices[inverse[has_actual]] = actual[has_actual]
    if (is_conflict := has_actual & ~np.isclose(actual, prices[inverse], rtol=1e-6, atol=0)).any():
        timestamp = format_timestamp(table.times[is_conflict][0])
        raise NahasError(
            f"{table.name} has two actual values for {timestamp}. Judge one series at a time."
        )
    return bar_times, prices


def _select_price_columns(table: ForecastTable) -> dict[str, Floats]:
    """Return the columns on the scale of the price, excluding returns, errors and percentages."""
    actual = table.references["actual"]
    price_columns = {
        name: values
        for name, values in table.forecasts.items()
        if np.mean((values <= actual / 3) | (values >= actual * 3)) < 0.5
    }
    if not price_columns:
        raise NahasError(
            f"No column of {table.name} is near its actual values. Forecasts must be prices: "
            "convert returns to prices, or invert the scaling."
        )
    return price_columns


def _sort_unique_rows(table: ForecastTable, origins: Int64Array) -> Int64Array:
    """Return the row indices sorted by origin and then time, without duplicates."""
    order = np.lexsort((table.times, origins))
    duplicate_indices = np.flatnonzero(
        (np.diff(origins[order]) == 0) & (np.diff(table.times[order]) == 0)
    )
    for name, values in table.forecasts.items():
        is_equal = np.isclose(
            values[order[duplicate_indices]],
            values[order[duplicate_indices + 1]],
            0,
            0,
            equal_nan=True,
        )
        if not is_equal.all():
            hint = "Use a separate column for each model"
            if table.origins is None:
                hint += ", or add `origin`"
            time = format_timestamp(table.times[order[duplicate_indices[is_equal.argmin()]]])
            raise NahasError(f"{table.name} has two values of {name} for {time}. {hint}.")
    return np.delete(order, duplicate_indices)

"""Verify that columns are open, high, low and close, and infer their order without a header."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from nahas_core.plugin import (
    ORDER_FLOW_COLUMNS,
    PRICE_COLUMNS,
    Floats,
    Int64Array,
    NahasError,
    find_impossible_bars,
)
from nahas_files.column_mapping import ColumnMapping
from nahas_files.raw_table import RawTable

# The roles of the columns after the time. The first order is the default.
_VENDOR_ORDERS = (
    ("open", "high", "low", "close", "volume"),
    ("open", "close", "high", "low", "volume"),  # KuCoin, Bitfinex
    ("low", "high", "open", "close", "volume"),  # Coinbase
    ("close", "high", "low", "open", "volume"),
    ("quote_volume", "close", "high", "low", "open", "volume"),  # Gate.io
)
_MAX_POSITIONAL_IMPOSSIBLE_FRACTION = 0.05
_KLINE_COLUMN_COUNT = 9


def infer_price_order(
    mapping: ColumnMapping, read_column: Callable[[int], Floats], times: Floats
) -> ColumnMapping:
    """Return the positional `mapping` in the vendor order that gives valid, continuous bars.

    `read_column` parses a column by index. If no order is valid, `mapping` is returned unchanged.
    """
    indices, time_order = mapping.positional_indices, np.argsort(times, kind="stable")
    best_roles, best_jump = None, np.inf
    for order in _VENDOR_ORDERS:
        roles = dict(zip(order, indices, strict=False))
        if not roles.keys() >= set(PRICE_COLUMNS):
            continue
        prices = {role: read_column(roles[role]) for role in PRICE_COLUMNS}
        if find_impossible_bars(prices).mean() <= _MAX_POSITIONAL_IMPOSSIBLE_FRACTION:
            jump = _measure_opening_jumps(prices, time_order)
            if best_roles is None or (len(times) > 5 and jump < best_jump / 2):
                best_roles, best_jump = roles, jump
    if best_roles is None:
        return mapping
    if tuple(best_roles)[:4] != PRICE_COLUMNS:
        if "quote_volume" in best_roles and "volume" not in best_roles:  # Gate.io's version 2
            best_roles["volume"] = best_roles.pop("quote_volume")
        reordered = {role: [index] for role, index in best_roles.items()}
        return replace(mapping, value_indices=mapping.value_indices | reordered)
    # Binance's klines continue with the close time, and then the order flow.
    if len(indices) >= _KLINE_COLUMN_COUNT and np.nanmin(read_column(indices[5])) > 1e9:
        order_flow = dict(zip(ORDER_FLOW_COLUMNS, indices[6:], strict=False))
        return replace(mapping, optional_indices=order_flow)
    return mapping


def _measure_opening_jumps(prices: Mapping[str, Floats], time_order: Int64Array) -> float:
    """Return the total distance of the opens from the preceding closes."""
    return float(
        np.nansum(np.abs(prices["open"][time_order[1:]] - prices["close"][time_order[:-1]]))
    )


def check_price_order(
    table: RawTable, mapping: ColumnMapping, columns: Mapping[str, Floats], times: Floats
) -> None:
    """Raise if `mapping` makes most bars in `columns` impossible, with a mapping that does not."""
    prices = {role: columns[role] for role in PRICE_COLUMNS if role in columns}
    limit = _MAX_POSITIONAL_IMPOSSIBLE_FRACTION if mapping.positional_indices else 0.5
    if not prices or (fraction := find_impossible_bars(prices).mean()) <= limit:
        return
    hint = "Set each header or position in data.names."
    if len(prices) == len(PRICE_COLUMNS):
        with np.errstate(over="ignore"):
            means = {role: float(np.nanmean(values)) for role, values in prices.items()}
        low, first, second, high = sorted(means, key=means.__getitem__)
        time_order = np.argsort(times, kind="stable")
        sources = min(
            (
                dict(zip(PRICE_COLUMNS, order, strict=True))
                for order in ((first, high, low, second), (second, high, low, first))
            ),
            key=lambda order: _measure_opening_jumps(
                {role: prices[source] for role, source in order.items()}, time_order
            ),
        )
        corrected = {role: prices[source] for role, source in sources.items()}
        if find_impossible_bars(corrected).mean() <= _MAX_POSITIONAL_IMPOSSIBLE_FRACTION:
            sources |= {"volume": "volume"} if "volume" in columns else {}
            positions = (
                f"{role}={mapping.value_indices[source][0] + 1}" for role, source in sources.items()
            )
            hint = f"The values fit data.names = {{{', '.join(positions)}}}."
    labels = ", ".join(f"{role}={table.labels[mapping.value_indices[role][0]]}" for role in prices)
    raise NahasError(
        f"{table.name}: with the columns {labels}, {fraction:.0%} of the bars have a price above "
        f"the high or below the low. {hint}"
    )

"""The candle table that every data source yields."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np

from nahas_core.contracts.arrays import BoolArray, Floats, Int64Array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.records import Record
from nahas_core.contracts.timestamps import format_timestamp

PRICE_COLUMNS = ("open", "high", "low", "close")
OHLCV = (*PRICE_COLUMNS, "volume")
#: Optional columns that sources keep. They are inputs only if `data.columns` names them.
ORDER_FLOW_COLUMNS = ("quote_volume", "trades", "taker_buy_volume")
#: The column that `data.resample` adds: the sum of the squared returns of the finer bars.
REALIZED_VARIANCE = "realized_variance"
MAX_SYMBOLS = 1000


class SuspectBars(Record):
    """The bars of one kind that the quality check found."""

    count: int
    first: str
    column: str | None = None
    """The column of the first one, for a kind that concerns single cells."""

    @classmethod
    def from_times(cls, times: Int64Array, column: str | None = None) -> Self:
        return cls(count=len(times), first=format_timestamp(times[0]), column=column)


@dataclass(frozen=True)
class Candles:
    """Bars in time order. A missing value is NaN; no values are imputed here."""

    times: Int64Array
    """The open time of each bar in epoch milliseconds, strictly ascending."""
    columns: Mapping[str, Floats]
    notes: Mapping[str, str] = field(default_factory=dict)
    """How the source was parsed, for `data show` and the report."""
    _: KW_ONLY
    symbol: str | None = None
    """The name of the series, if the source knows it."""
    write_time: int | None = None
    """When the last row was written (ms), if known. It tells whether that bar had closed."""
    resolved_options: Mapping[str, Any] = field(default_factory=dict)
    """The source options that were left unset and resolved. A run stores them in its config."""
    quality: Mapping[str, SuspectBars] = field(default_factory=dict)
    """The suspect bars of the whole source, by kind."""
    utc_offsets: Sequence[tuple[int, int]] = ()
    """The time and new value (both ms) of each change of the UTC offset that the source writes."""

    def __post_init__(self) -> None:
        if self.times.dtype != np.int64 or np.any(self.times[1:] <= self.times[:-1]):
            raise NahasError("Candle times must be int64 milliseconds, strictly ascending.")
        for name, values in self.columns.items():
            if values.shape != self.times.shape or values.dtype != np.float64:
                raise NahasError(f"Column {name} must hold one float64 for each time.")
            if np.isinf(values).any():
                time = format_timestamp(self.times[np.isinf(values)][0])
                raise NahasError(f"Column {name} is infinite at {time}. Correct or empty the cell.")

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | BoolArray) -> Self:
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, times=self.times[rows], columns=columns)

    def slice_by_time(
        self, start: int | np.integer | None, end: int | np.integer | None = None
    ) -> Self:
        """Return the bars that open from `start` to `end`, both inclusive."""
        start_index = 0 if start is None else np.searchsorted(self.times, start)
        return self[
            start_index : None if end is None else np.searchsorted(self.times, end, side="right")
        ]

    def get_utc_offsets(self, times: Int64Array) -> Int64Array:
        """Return the UTC offset (ms) that the source writes at each of `times`."""
        change_times, offsets = np.array(self.utc_offsets or [(0, 0)]).T
        return np.asarray(offsets[np.searchsorted(change_times[1:], times, side="right")])

    def concatenate(self, other: "Candles") -> "Candles":
        """Return these bars followed by `other`'s, with NaN in the columns that `other` lacks."""
        missing = np.full(len(other), np.nan)
        columns = {
            name: np.concatenate([values, other.columns.get(name, missing)])
            for name, values in self.columns.items()
        }
        return replace(self, times=np.concatenate([self.times, other.times]), columns=columns)

    @cached_property
    def sha256(self) -> str:
        """A hash of the content, independent of the source file or database."""
        names = sorted(self.columns)
        digest = hashlib.sha256(json.dumps(names).encode())
        digest.update(self.times.astype("<i8").tobytes())
        for name in names:
            # Canonicalize NaN payloads and negative zero.
            values = self.columns[name]
            digest.update(np.where(np.isnan(values), np.nan, values + 0.0).astype("<f8").tobytes())
        return digest.hexdigest()

    def to_bundle(self) -> Bundle:
        arrays = {str(index): values for index, values in enumerate(self.columns.values())}
        info = {
            "names": list(self.columns),
            "symbol": self.symbol,
            "quality": {kind: bars.model_dump() for kind, bars in self.quality.items()},
            "utc_offsets": self.utc_offsets,
        }
        return Bundle({"times": self.times, **arrays}, info)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        columns = {
            name: bundle.arrays[str(index)] for index, name in enumerate(bundle.info["names"])
        }
        return cls(
            bundle.arrays["times"],
            columns,
            symbol=bundle.info["symbol"],
            quality={kind: SuspectBars(**bars) for kind, bars in bundle.info["quality"].items()},
            utc_offsets=bundle.info["utc_offsets"],
        )


@dataclass(frozen=True)
class Panel:
    """The candles of several symbols, each with its own times."""

    members: Mapping[str, Candles]

    @cached_property
    def times(self) -> Int64Array:
        """The times at which any symbol has a bar."""
        return reduce(np.union1d, (candles.times for candles in self.members.values()))

    @cached_property
    def sha256(self) -> str:
        hashes = {symbol: candles.sha256 for symbol, candles in self.members.items()}
        return hashlib.sha256(json.dumps(hashes).encode()).hexdigest()

    def to_bundle(self) -> Bundle:
        parts = {
            str(index): candles.to_bundle() for index, candles in enumerate(self.members.values())
        }
        return Bundle(info={"symbols": list(self.members)}).with_parts(**parts)


def parse_candles(bundle: Bundle) -> Candles | Panel:
    """Deserialize the bundle of either class."""
    if "symbols" not in bundle.info:
        return Candles.from_bundle(bundle)
    symbols = enumerate(bundle.info["symbols"])
    return Panel(
        {name: Candles.from_bundle(bundle.get_part(str(index))) for index, name in symbols}
    )

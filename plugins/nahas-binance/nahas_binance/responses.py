"""Parses Binance's responses. A body without the documented structure raises `ValueError`."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from nahas_core.plugin import OHLCV, ORDER_FLOW_COLUMNS, Candles, Int64Array

_COLUMNS = (*OHLCV, *ORDER_FLOW_COLUMNS)
# Binance can roll a candle over seconds late. A candle is final once the next one has opened, or
# this long after its close if there has been no trade since.
_FINALIZATION_DELAY_MS = 30_000

# The upper bound rejects timestamps in microseconds.
_Time = Annotated[int, Field(strict=True, ge=0, lt=10**13)]
_Number = Annotated[str, Field(strict=True, pattern=r"^[0-9]{1,40}(\.[0-9]{1,40})?$")]
# Binance has served negative volumes, which become missing values.
_Volume = Annotated[str, Field(strict=True, pattern=r"^-?[0-9]{1,40}(\.[0-9]{1,40})?$")]
_Count = Annotated[int, Field(strict=True, ge=0, lt=2**53)]
_Row = tuple[
    _Time, _Number, _Number, _Number, _Number, _Volume, _Time, _Volume, _Count, _Volume, Any, Any
]
_TIME_ADAPTER: TypeAdapter[int] = TypeAdapter(_Time)
_ROWS_ADAPTER = TypeAdapter(Annotated[list[_Row], Field(strict=True)])


@dataclass(frozen=True)
class Klines:
    candles: Candles
    close_times: Int64Array

    def count_closed(self, now: int) -> int:
        """Count the leading candles that are final, for a request sent after `now` (ms)."""
        delays = np.zeros_like(self.close_times)
        delays[-1:] = _FINALIZATION_DELAY_MS
        is_closed = np.maximum(self.close_times, self.candles.times) + delays < now
        return int(np.logical_and.accumulate(is_closed).sum())


def parse_server_time(body: object) -> int:
    """Return the timestamp (ms) in `body`, the decoded JSON of /time."""
    return _TIME_ADAPTER.validate_python(body.get("serverTime") if isinstance(body, dict) else None)


def parse_klines(body: object) -> Klines:
    """Return the candles and close times in `body`, the decoded JSON of /klines."""
    rows: list[_Row] = _ROWS_ADAPTER.validate_python(body)
    open_times, close_times = (np.array([row[index] for row in rows], np.int64) for index in (0, 6))
    if (np.diff(open_times) <= 0).any():
        raise ValueError("the candles are out of order")
    values = np.array([row[1:6] + row[7:10] for row in rows], np.float64).reshape(-1, len(_COLUMNS))
    values[values < 0] = np.nan
    return Klines(Candles(open_times, dict(zip(_COLUMNS, values.T, strict=True))), close_times)

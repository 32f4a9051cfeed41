"""The `Feed` implementation for Binance."""

from collections.abc import Iterator

import numpy as np

from nahas_binance.connection import Connection
from nahas_binance.options import BinanceOptions
from nahas_core.plugin import Candles


class BinanceFeed:
    """Paginated access to the series that `options` selects."""

    def __init__(self, options: BinanceOptions) -> None:
        self.venue, self.symbol = options.resolve_venue(), options.symbol
        self.interval: str = options.interval
        self._connection = Connection(options)

    def now(self) -> int:
        """Return the server time in milliseconds."""
        return self._connection.fetch_server_time()

    def pages(self, start: int, end: int | None) -> Iterator[Candles]:
        """Yield pages of the closed candles that open in [`start`, `end`] (ms), oldest first."""
        now, is_clock_current = self.now(), True
        # A short page does not end the series, since a proxy may cap pages below `limit`.
        while end is None or start <= end:
            klines = self._connection.fetch_klines(start, end)
            times, closed_count = klines.candles.times, klines.count_closed(now)
            start_index = np.searchsorted(times, start)
            stop_index = len(times) if end is None else np.searchsorted(times, end, side="right")
            if len(page := klines.candles[start_index : min(stop_index, closed_count)]):
                yield page
                # Advance by 1 ms: after an off-grid candle, the next opens within one interval.
                start = int(page.times[-1]) + 1
            if closed_count < stop_index and not is_clock_current:
                now, is_clock_current = self.now(), True  # more candles may have closed since `now`
            elif closed_count < len(times) or not len(page):
                return
            else:
                is_clock_current = False

    def close(self) -> None:
        self._connection.close()

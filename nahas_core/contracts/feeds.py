"""The protocol of exchange feeds, whose candles the core downloads into the store."""

from collections.abc import Iterator
from typing import Protocol

from nahas_core.contracts.candles import Candles
from nahas_core.contracts.errors import NahasError


class Unreachable(NahasError):
    """A transient exchange failure. `live` retries after it."""


class Feed(Protocol):
    """One series of one exchange. Times are epoch milliseconds.

    The constructor must send no request, so that stored candles can be read offline.
    """

    venue: str
    symbol: str
    interval: str

    def now(self) -> int:
        """Return the exchange's server time, with a new request on each call."""

    def pages(self, start: int, end: int | None) -> Iterator[Candles]:
        """Yield the closed candles that open from `start` to `end` (inclusive), oldest first.

        No page is empty. The end of iteration means that no more exist, so a failure must raise.
        """

    def close(self) -> None: ...

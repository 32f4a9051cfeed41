"""Options of the binance data source."""

import os
import re
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from nahas_core.plugin import NahasError, Options, Restricted

DEFAULT_BASE_URL = "https://data-api.binance.vision"
URL_VARIABLE = "NAHAS_BINANCE_URL"

_URL_PATTERN = re.compile(
    r"(https?://(?:[\w-]{1,63}(?:\.[\w-]{1,63})*|\[[0-9a-f:]+\])(?::(\d{1,5}))?(?:/[\w.~-]+)*?)"
    r"(?:/api(?:/v3)?)?/*",
    re.ASCII | re.IGNORECASE,
)
# Hosts of Binance's main market. Loopback is assumed to be a tunnel to it or a mirror.
_MAIN_HOST_PATTERN = re.compile(
    r"data-api\.binance\.vision|api(\d|-gcp)?\.binance\.com|localhost|127(\.\d+){3}|::1"
)


def _normalize_base_url(url: str) -> str:
    # No message quotes the URL, which may hold a password or a token.
    if re.search("[@?#]", url):
        raise ValueError("must not hold a user, a password or a query, since runs record it")
    match = _URL_PATTERN.fullmatch(url.strip())
    if not match or int(match[2] or 0) > 65535:
        raise ValueError(f"must be a URL like {DEFAULT_BASE_URL}")
    urlsplit(url)  # raises for a malformed IPv6 address
    return match[1]


class BinanceOptions(Options):
    symbol: str
    """The pair, such as BTCUSDT."""
    interval: Literal[
        "1s", "1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h",
        "1d", "3d", "1w", "1M",
    ] = "1h"  # fmt: skip
    """The length of a candle; 1m is a minute and 1M a month."""
    base_url: Annotated[str | None, Restricted] = None
    """The API's base URL; by default $NAHAS_BINANCE_URL, or else Binance's market-data host."""
    venue: str | None = Field(default=None, pattern=r"^[\w.:-]{1,64}$")
    """The series' name in the store: binance for Binance's own market, or else the host's."""
    timeout: float = Field(default=10.0, gt=0, le=600)
    """Request timeout in seconds."""
    retries: int = Field(default=6, ge=0, le=100)
    """Maximum number of retries after a transient failure."""

    @field_validator("symbol")
    @classmethod
    def _normalize_symbol(cls, symbol: str) -> str:
        normalized = symbol.strip().replace("/", "").upper()
        if not re.fullmatch(r"[\w.-]{1,64}", normalized):
            raise ValueError(f"{symbol!r:.70} is not a symbol like BTCUSDT")
        return normalized

    @field_validator("base_url")
    @classmethod
    def _validate_base_url(cls, url: str | None) -> str | None:
        return None if url is None else _normalize_base_url(url)

    def resolve_url(self) -> str:
        """Return the effective base URL, without /api."""
        try:
            return self.base_url or _normalize_base_url(
                os.environ.get(URL_VARIABLE) or DEFAULT_BASE_URL
            )
        except ValueError as error:
            raise NahasError(f"{URL_VARIABLE} {error}.") from None

    def resolve_venue(self) -> str:
        """Return the effective venue. Other hosts may quote other prices for the same symbol."""
        host = urlsplit(self.resolve_url()).hostname or ""
        return self.venue or ("binance" if _MAIN_HOST_PATTERN.fullmatch(host) else host[-64:])

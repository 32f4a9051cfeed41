"""Adds retries and rate limiting to python-binance requests."""

import logging
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

import requests

from nahas_binance.options import BinanceOptions
from nahas_binance.responses import Klines, parse_klines, parse_server_time
from nahas_core.plugin import NahasError, Unreachable

Result = TypeVar("Result")

_logger = logging.getLogger("nahas")

_PAGE_SIZE = 1000
_WEIGHT_BUDGET = 5000  # the limit is 6,000 per minute for each IP address
_INITIAL_BACKOFF, _MAX_BACKOFF, _MAX_WAIT = 0.25, 15.0, 120.0  # seconds
_BAD_SYMBOL, _BAD_INTERVAL, _BAD_CHARACTERS = -1121, -1120, -1100


class _TransientError(Exception):
    """A request failed, and a retry may succeed."""


class Connection:
    """An HTTP client for the symbol, interval and base URL in `options`."""

    def __init__(self, options: BinanceOptions) -> None:
        self._options, self._url = options, options.resolve_url()
        # Persists across calls: a request before a 429's Retry-After expires causes an IP ban.
        self._blocked_until = 0.0
        self._block_message = ""

    @cached_property
    def _client(self) -> Any:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            from binance import Client  # type: ignore[import-untyped]

            request_options = {"timeout": self._options.timeout, "allow_redirects": False}
            client = Client(requests_params=request_options, ping=False)
        client.API_URL = f"{self._url}/api"
        return client

    def fetch_server_time(self) -> int:
        """Return the server time in milliseconds."""
        return self._request_with_retries(self._client.get_server_time, parse_server_time)

    def fetch_klines(self, start: int, end: int | None) -> Klines:
        """Return one page of the klines that open in [`start`, `end`] (ms; None is unbounded)."""
        series = {"symbol": self._options.symbol, "interval": self._options.interval}
        span = {"startTime": start, "endTime": end, "limit": _PAGE_SIZE}
        return self._request_with_retries(
            lambda: self._client.get_klines(**series, **span), parse_klines
        )

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close_connection()

    def _request_with_retries(
        self, request: Callable[[], object], parse_body: Callable[[object], Result]
    ) -> Result:
        for attempt in range(self._options.retries + 1):
            backoff = min(_INITIAL_BACKOFF * 2 ** (attempt - 1), _MAX_BACKOFF) if attempt else 0
            self._wait_before_request(backoff)
            try:
                return parse_body(self._send_request(request))
            except _TransientError as error:
                cause = str(error)
            except ValueError:
                cause = "the response was empty or malformed"
        raise Unreachable(
            f"The request to Binance at {self._url} failed: {cause} (attempt {attempt + 1}). "
            "Check the network and data.base_url, and try again: downloaded pages are saved."
        )

    def _wait_before_request(self, backoff: float) -> None:
        rate_limit_delay = self._blocked_until - time.monotonic()
        if self._block_message and rate_limit_delay > 0:
            raise Unreachable(self._block_message)
        self._block_message = ""
        if rate_limit_delay > _MAX_WAIT:
            raise Unreachable(
                f"Binance's rate limit allows no request until "
                f"{_format_deadline(rate_limit_delay)}. Try again then."
            )
        if rate_limit_delay > 5:
            _logger.warning("Waiting %.0f s for Binance's rate limit.", rate_limit_delay)
        if (seconds := max(rate_limit_delay, backoff)) > 0:
            time.sleep(seconds)

    def _send_request(self, request: Callable[[], object]) -> object:
        from binance import BinanceAPIException, BinanceRequestException

        try:
            body = request()
        except requests.Timeout:
            raise _TransientError(f"timed out after {self._options.timeout:g} s") from None
        except requests.exceptions.SSLError:
            raise _TransientError("the TLS handshake failed") from None
        except requests.RequestException:
            raise _TransientError("the connection failed or was interrupted") from None
        # The client raises the last two for JSON that is not an object or is nested too deeply.
        except (BinanceAPIException, BinanceRequestException, AttributeError, RecursionError):
            body = None
        response: requests.Response = self._client.response
        status = response.status_code
        if status == 429:
            retry_after = _parse_integer_header(response, "Retry-After")
            self._blocked_until = time.monotonic() + (60 if retry_after is None else retry_after)
            raise _TransientError("this address is over the rate limit (HTTP 429)")
        if (_parse_integer_header(response, "X-MBX-USED-WEIGHT-1M") or 0) >= _WEIGHT_BUDGET:
            self._blocked_until = time.monotonic() + 61 - time.time() % 60  # resets each minute
        if status >= 500 or status == 408:
            raise _TransientError(f"the server failed (HTTP {status})")
        if status in (403, 418):  # Either can be a rate limit that another program caused.
            retry_after = _parse_integer_header(response, "Retry-After")
            self._blocked_until = time.monotonic() + (120 if retry_after is None else retry_after)
            self._block_message = self._format_http_error(response)
            raise Unreachable(self._block_message)
        if status >= 300:
            raise NahasError(self._format_http_error(response))
        return body

    def _format_http_error(self, response: requests.Response) -> str:
        status, code, detail = response.status_code, None, ""
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            code, detail = response.json()["code"], f", {response.json()['msg']!r:.200}"
        if status == 418:
            retry_after = _parse_integer_header(response, "Retry-After")
            until = (
                "for 2 minutes to 3 days"
                if retry_after is None
                else f"until {_format_deadline(retry_after)}"
            )
            return (
                f"Binance has banned this address {until} for too many requests (HTTP 418). "
                "Stop other programs that call it, and try again after that."
            )
        if status == 451:
            return (
                "Binance does not serve this location (HTTP 451). Set data.base_url to a market "
                "that does, or store a file with `nahas data import`."
            )
        if status == 403:
            return (
                f"The firewall at {self._url} refused the request (HTTP 403), as it does to some "
                "countries and after too many requests. Try later, or check data.base_url."
            )
        if code in (_BAD_SYMBOL, _BAD_CHARACTERS):
            return (
                f"Binance does not know the symbol {self._options.symbol}. "
                "Set data.symbol to a spot pair in Binance's notation, such as BTCUSDT."
            )
        if code == _BAD_INTERVAL:
            return f"{self._url} has no interval {self._options.interval}. Choose another."
        return f"{self._url} refused the request (HTTP {status}{detail}). Check data.base_url."


def _parse_integer_header(response: requests.Response, header: str) -> int | None:
    text = response.headers.get(header, "").strip()
    return int(text) if text.isdecimal() and len(text) < 10 else None


def _format_deadline(seconds: float) -> str:
    return f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S} UTC"

"""A mock of Binance's documented market-data API, on loopback, with a test-controlled clock."""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np

HOUR = 3_600_000
COLUMNS = ("open", "high", "low", "close", "volume")
_MINUTES = {"1s": 1 / 60, "1m": 1, "3m": 3, "5m": 5, "15m": 15, "30m": 30, "1h": 60, "2h": 120}
_MINUTES |= {"4h": 240, "6h": 360, "8h": 480, "12h": 720, "1d": 1440, "3d": 4320, "1w": 10080}


@dataclass(frozen=True)
class Response:
    status: int = 200
    body: object = b""
    """Bytes are sent as they are, and anything else as JSON."""
    headers: dict = field(default_factory=dict)


def build_error_response(status, code=-1001, message="Internal error.", retry_after=None):
    headers = {} if retry_after is None else {"Retry-After": retry_after}
    return Response(status, {"code": code, "msg": message}, headers)


def build_rate_limit_response(retry_after):
    return build_error_response(429, -1003, "Too many requests.", retry_after)


#: Faults other than a `Response`: no response until the client times out, a disconnect before
#: the response, and a disconnect in the middle of its body. None means no fault.
HANG, DROP, TRUNCATE = "hang", "drop", "truncate"


class MockExchange:
    def __init__(self, tls=None):
        self.now = 0
        """The server's time in milliseconds. Only the test advances it."""
        self.delayed_times = set()
        """Open times of candles that are omitted from responses."""
        self.lag_ms = 0
        """For how many milliseconds after its close the newest candle lacks its last trades."""
        self.faults = deque()
        """Faults for the next klines requests, one per request."""
        self.persistent_fault = None
        """A fault for every request, of any kind, while it is set."""
        self.page_size = 1000
        """The maximum number of rows in a response."""
        self.weight = 0
        """The weight used in this minute of `now`."""
        self.requests = deque(maxlen=1000)
        """The latest requests, each as its endpoint and its parameters."""
        self.on_request = lambda endpoint, query: None
        """Called as each request arrives."""
        self._series, self._minute = {}, 0
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.exchange = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def add_series(self, candles, symbol="BTCUSDT", interval="1h", close_times=None):
        """Register a series, and set the clock to just after its end.

        `close_times` maps open times to the close times of candles that closed early.
        """
        times = candles.times
        if interval == "1M":
            end_times = (
                (times.astype("M8[ms]").astype("M8[M]") + np.timedelta64(1, "M"))
                .astype("M8[ms]")
                .astype(np.int64)
            )
        else:
            end_times = times + round(_MINUTES[interval] * 60_000)
        end_times = end_times - 1
        for open_time, close_time in (close_times or {}).items():
            end_times[times == open_time] = close_time
        values = np.column_stack([candles.columns[name] for name in COLUMNS])
        self._series[symbol, interval] = times, end_times, values
        self.now = int(end_times[-1]) + 31_000

    def pop_requested_ranges(self):
        """Return the (start, end) of each klines request, and clear the request log."""
        queries = [query for endpoint, query in self.requests if endpoint == "klines"]
        self.requests.clear()
        return [
            (int(query["startTime"]), query.get("endTime") and int(query["endTime"]))
            for query in queries
        ]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def handle_request(self, path, query):
        """Return the next fault, or None, and the response for `path` and `query`."""
        endpoint = path.removeprefix("/api/v3/")
        self.on_request(endpoint, query)
        with self._lock:
            self.requests.append((endpoint, query))
            if self._minute != self.now // 60_000:
                self._minute, self.weight = self.now // 60_000, 0
            self.weight += 2 if endpoint == "klines" else 1
            fault = self.persistent_fault
            if fault is None and endpoint == "klines" and self.faults:
                fault = self.faults.popleft()
        if isinstance(fault, Response):
            return None, fault
        if self.weight > 6000:
            return fault, build_rate_limit_response(60 - self.now // 1000 % 60)
        if endpoint == "klines":
            return fault, self._handle_klines(query)
        bodies = {"ping": {}, "time": {"serverTime": int(self.now)}}
        return fault, Response(200, bodies[endpoint]) if endpoint in bodies else Response(
            404, b"<html>"
        )

    def _handle_klines(self, query):
        if not query.keys() >= {"symbol", "interval"}:
            return build_error_response(400, -1102, "A mandatory parameter was not sent.")
        if all(symbol != query["symbol"] for symbol, _ in self._series):
            return build_error_response(400, -1121, "Invalid symbol.")
        if (query["symbol"], query["interval"]) not in self._series:
            return build_error_response(400, -1120, "Invalid interval.")
        numbers = {"startTime": "0", "endTime": str(self.now), "limit": "500"}
        start, end, limit = (query.get(name, default) for name, default in numbers.items())
        if not (start + end + limit).isdecimal():
            return build_error_response(400, -1100, "Illegal characters found in a parameter.")
        if not 1 <= int(limit) <= 1000:
            return build_error_response(400, -1130, "Invalid data sent for a parameter.")
        times, close_times, values = self._series[query["symbol"], query["interval"]]
        stop = np.searchsorted(times, min(int(end), self.now), side="right")
        rows = np.arange(np.searchsorted(times, int(start)), stop)
        rows = rows[~np.isin(times[rows], list(self.delayed_times))]
        limit = min(int(limit), self.page_size)
        rows = rows[:limit] if "startTime" in query else rows[-limit:]
        # The next candle appears only once the one before it has all its trades.
        visible_time = self.now - self.lag_ms
        rows = rows[times[rows] <= visible_time]
        return Response(
            200,
            [
                _format_row(times[row], close_times[row], values[row].tolist(), visible_time)
                for row in rows
            ],
        )


def _format_row(open_time, close_time, values, visible_time):
    if (
        visible_time <= close_time
    ):  # still forming, so every value but the open differs from the final one
        values = [values[0]] * 4 + [values[4] / 2]
    # Binance prints eight decimals. More are sent here, so that any float64 survives.
    numbers = [np.format_float_positional(value, min_digits=8) for value in values]
    return [
        int(open_time),
        *numbers,
        int(close_time),
        "7.00000000",
        8,
        "9.00000000",
        "0.00000000",
        "0",
    ]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the client timed out, or was killed
            super().handle()

    def do_GET(self):
        exchange, target = self.server.exchange, urlsplit(self.path)
        fault, response = exchange.handle_request(target.path, dict(parse_qsl(target.query)))
        self.close_connection = fault is not None
        if fault == HANG:
            self.rfile.read(1)
        if fault in (HANG, DROP):
            return
        body = (
            response.body
            if isinstance(response.body, bytes)
            else json.dumps(response.body).encode()
        )
        self.send_response(response.status)
        headers = {"Content-Type": "application/json;charset=UTF-8", "Content-Length": len(body)}
        headers |= {"X-MBX-USED-WEIGHT-1M": exchange.weight, **response.headers}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if fault == TRUNCATE else body)

    def log_message(self, *_):
        pass

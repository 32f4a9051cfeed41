"""The `ui` command: validates the address, binds it, and serves the application."""

import ipaddress
import os
import re
import socket
from collections.abc import Sequence
from contextlib import suppress

import uvicorn

from nahas_core.application import NahasError, ResultStore
from nahas_dashboard.app import create_app

TOKEN_VARIABLE = "NAHAS_UI_TOKEN"
_MIN_TOKEN_LENGTH = 16


def check_binding(host: str, token: str) -> None:
    """Raise unless `host` is an IP address that may be bound with `token`, which may be empty."""
    try:
        is_loopback = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        raise NahasError(f"host must be an IP address or localhost; got {host!r}.") from None
    if (token or not is_loopback) and len(token) < _MIN_TOKEN_LENGTH:
        requirement = "" if is_loopback else f"{host} is not loopback, so "
        raise NahasError(
            f"{requirement}{TOKEN_VARIABLE} must be a secret of at least {_MIN_TOKEN_LENGTH} "
            f"characters; got {len(token)}."
        )


def ui(
    port: int = 8700,
    *,
    host: str = "127.0.0.1",
    prefix: str = "",
    allowed_hosts: Sequence[str] = (),
) -> None:
    """Serve the dashboard until Ctrl-C.

    Args:
        port: The TCP port; 0 picks a free one.
        host: The address to bind. Any but loopback requires the variable NAHAS_UI_TOKEN.
        prefix: The URL prefix under which a reverse proxy publishes the dashboard.
        allowed_hosts: The Host headers to accept, besides `host` and the loopback names.
    """
    token = os.environ.get(TOKEN_VARIABLE, "")
    check_binding(host, token)
    prefix = f"/{prefix.strip('/')}".rstrip("/")
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", prefix, re.ASCII):
        raise NahasError(f"prefix must be a URL path such as /nahas; got {prefix!r}.")
    family, url_host = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    app = create_app(ResultStore(read_only=True), prefix, [url_host, *allowed_hosts], token)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise NahasError(
            f"Cannot listen on {url_host}:{port}: {os.strerror(error.errno or 0)}. "
            "Pass another --port or --host."
        ) from None
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://{url_host}:{listener.getsockname()[1]}{prefix}/"
        print(f"The dashboard is at {url} (Ctrl-C stops it)", flush=True)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])

import socket
import sys
from contextlib import closing
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))  # for exchange.py, under --import-mode=importlib


@pytest.fixture(autouse=True)
def exchange(monkeypatch):
    """Every test has its own exchange, and can reach no other host."""
    from exchange import MockExchange

    getaddrinfo = socket.getaddrinfo

    def resolve_loopback_only(host, *arguments, **keywords):
        assert host == "127.0.0.1", f"a test tried to reach {host}"
        return getaddrinfo(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback_only)
    with closing(MockExchange()) as server, socket.socket() as unused_socket:
        monkeypatch.setenv("NAHAS_BINANCE_URL", server.url)
        # Child processes send whatever is not for loopback to a proxy that never listens.
        unused_socket.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{unused_socket.getsockname()[1]}"
        for name, value in {"http": proxy, "https": proxy, "all": proxy, "no": "127.0.0.1"}.items():
            monkeypatch.setenv(f"{name}_proxy", value)
            monkeypatch.setenv(f"{name.upper()}_PROXY", value)
        yield server

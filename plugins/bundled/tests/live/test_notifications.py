"""Notifications, against a webhook on loopback."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import INLINE_RIDGE_SETTINGS, invoke_cli, read_directory, run_cli, wait_until

import nahas_core as nahas

HOUR = 3_600_000
SECRET = "s3cr3t-token"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.attempt_count += 1
        self.server.is_responding.wait()
        status = self.server.status
        if status == 200:
            self.server.titles.append(message["title"].partition(": ")[2])
        self.send_response(status)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def webhook(monkeypatch, price_file):
    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.titles, server.status, server.attempt_count = [], 200, 0
        server.is_responding = threading.Event()
        server.is_responding.set()
        server.url = f"json://user:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}"
        monkeypatch.setenv("NAHAS_NOTIFY_URLS", server.url)
        monkeypatch.setattr(
            "nahas_live.health.get_current_time",
            lambda: price_file.close_time + price_file.clock_offset,
        )
        nahas.promote(nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run, "prod")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.is_responding.set()
        server.shutdown()


@pytest.mark.usefixtures("any_database")
def test_one_message_for_each_change_through_restarts_and_outages(
    webhook, price_file, home, caplog
):
    caplog.set_level(logging.DEBUG, "nahas")
    price_file.run_once(600, "prod")
    assert webhook.titles == []
    price_file.clock_offset = 5 * HOUR
    for _ in range(2):
        price_file.run_once(600, "prod")
    assert webhook.titles == ["stale feed raised"]

    webhook.status, price_file.clock_offset = 503, 1000
    price_file.run_once(605, "prod")
    price_file.raise_alarm("prod")
    price_file.run_once(606, "prod")
    webhook.status = 200
    with ThreadPoolExecutor() as executor:
        list(executor.map(lambda _: nahas.status(notify=True), range(4)))
    nahas.promote(nahas.train("live.csv", INLINE_RIDGE_SETTINGS).run, "prod")
    for row_count in (607, 608):
        price_file.run_once(row_count, "prod")
    assert webhook.titles == [
        "stale feed raised",
        "stale feed cleared",
        "decay alarm raised",
        "decay alarm cleared",
    ]
    assert "will be retried" in caplog.text
    assert SECRET not in caplog.text
    assert not any(SECRET.encode() in content for content in read_directory(home).values())


def test_blocked_delivery_delays_no_forecast_and_is_retried(webhook, price_file):
    price_file.run_once(600, "prod")
    price_file.raise_alarm("prod")
    webhook.status = 503
    webhook.is_responding.clear()
    events = []
    with ThreadPoolExecutor() as executor:
        settings = {"study.engine": "inline"}
        executor.submit(
            nahas.live, "prod", None, settings, bars=2, poll=0.02, on_forecast=events.append
        )
        try:
            wait_until(lambda: webhook.attempt_count)
            price_file.write_rows(601)
            wait_until(lambda: events, timeout=3)  # Less than the webhook's read timeout.
            webhook.is_responding.set()
            wait_until(lambda: webhook.attempt_count > 1)
            webhook.status = 200
            wait_until(lambda: webhook.titles)
        finally:
            price_file.write_rows(602)
    assert webhook.titles == ["decay alarm raised"]


def test_status_command_reads_urls_from_user_configuration(
    webhook, price_file, tmp_path, monkeypatch
):
    price_file.run_once(600, "prod")
    monkeypatch.delenv("NAHAS_NOTIFY_URLS")
    path = tmp_path / "user-config" / "nahas" / "notify.txt"
    path.parent.mkdir(parents=True)
    path.write_text(f"# The team's webhook\r\n{webhook.url}\r\n", encoding="utf-8-sig")
    price_file.clock_offset = 5 * HOUR
    invoke_cli("status", "--notify", status=4)
    assert webhook.titles == ["stale feed raised"]


def test_invalid_url_is_refused_without_being_shown(price_file, monkeypatch):
    monkeypatch.setenv("NAHAS_NOTIFY_URLS", f"unknown://{SECRET}")
    error_text = run_cli("status", "--notify", status=2).stderr
    assert "URL 1 in NAHAS_NOTIFY_URLS" in error_text
    assert SECRET not in error_text

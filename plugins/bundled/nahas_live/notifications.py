"""Notifications of alarms and stale feeds, through apprise.

Each stream has a queue for each destination in the database, so a message survives a restart and
an outage. The database holds a digest of a destination's URL, never the URL.
"""

import hashlib
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Self, TypeVar

import platformdirs
import sqlalchemy as sa

from nahas_core.application import NahasError, ResultStore, get_current_time, schema
from nahas_live.health import load_statuses
from nahas_live.report import describe_alarm, describe_staleness
from nahas_live.results import StreamStatus

if TYPE_CHECKING:
    from apprise import Apprise

Result = TypeVar("Result")

URL_VARIABLE = "NAHAS_NOTIFY_URLS"
_logger = logging.getLogger("nahas")
_DELIVERY_TIMEOUT_SECONDS = 20
# Other processes leave a queue alone for this long while one delivers from it.
_LEASE_MILLISECONDS = 60_000
_MIN_CHECK_SECONDS, _MAX_CHECK_SECONDS, _MAX_RETRY_SECONDS = 0.2, 5, 300


@dataclass
class _Outbox:
    """One stream's messages for one destination. The field names are part of the storage format."""

    conditions: dict[str, str] = field(default_factory=dict)
    """The run of each raised alarm, and `stale`, as of the last queued message."""
    last_bar: str = ""
    messages: list[dict[str, str]] = field(default_factory=list)
    lease_expiry: int = 0

    def queue_changes(self, status: StreamStatus) -> None:
        """Queue one message for each condition that `status` starts or ends."""
        if (status.last_bar or "") < self.last_bar:  # Another process has queued a later status.
            return
        conditions = dict.fromkeys(status.raised_alarms, status.run)
        conditions |= {"stale": ""} if status.stale else {}
        conditions = {} if status.retired else conditions
        for name in self.conditions.keys() - conditions.keys():
            self.messages.append(_build_message(status, name, is_raised=False))
        for name, run_id in conditions.items():
            if self.conditions.get(name) != run_id:
                self.messages.append(_build_message(status, name, is_raised=True))
        if conditions != self.conditions:
            self.conditions, self.last_bar = conditions, status.last_bar or ""

    def claim_message(self) -> dict[str, str] | None:
        """Return the oldest message and lease the queue, unless it is empty or leased."""
        if not self.messages or self.lease_expiry > get_current_time():
            return None
        self.lease_expiry = get_current_time() + _LEASE_MILLISECONDS
        return self.messages[0]

    def release_message(self, message: dict[str, str], is_delivered: bool) -> None:
        self.lease_expiry = 0
        if is_delivered and self.messages[:1] == [message]:
            del self.messages[0]


def _build_message(status: StreamStatus, name: str, is_raised: bool) -> dict[str, str]:
    subject = "stale feed" if name == "stale" else f"{name} alarm"
    if is_raised:
        text = describe_staleness(status) if name == "stale" else describe_alarm(status, name)
    else:
        text = "The stream is retired." if status.retired else f"Last bar: {status.last_bar}."
    label = " ".join(filter(None, [status.name, status.symbol]))
    return {
        "title": f"Nahas {label}: {subject} {'raised' if is_raised else 'cleared'}",
        "body": f"{text} Stream {status.stream}, run {status.run}.",
        "notify_type": "failure" if is_raised else "success",
    }


@dataclass
class Notifier:
    """Queues and delivers the changes of state of the streams in `store`."""

    store: ResultStore
    destinations: dict[str, "Apprise"]
    """By the digest of the URL."""
    _failing_digests: set[str] = field(default_factory=set)

    @classmethod
    def from_user_config(cls, store: ResultStore, is_required: bool = False) -> Self:
        """Read the URLs from the environment, or else from the user's configuration directory."""
        path = platformdirs.user_config_path("nahas", appauthor=False) / "notify.txt"
        origin, urls = URL_VARIABLE, os.environ.get(URL_VARIABLE, "").split()
        if not urls and path.exists():
            lines = map(str.strip, path.read_text("utf-8-sig", "replace").splitlines())
            origin, urls = str(path), [line for line in lines if line and line[0] != "#"]
        if is_required and not urls:
            raise NahasError(f"No notification URL is set. Set {URL_VARIABLE}, or write {path}.")
        destinations = {}
        for number, url in enumerate(urls, 1):
            from apprise import Apprise

            logging.getLogger("apprise").disabled = True  # Its messages can contain the URL.
            destination = Apprise()
            if not destination.add(url):
                raise NahasError(
                    f"URL {number} in {origin} is not a valid apprise URL, such as "
                    "json://host/path or slack://token. Correct it."
                )
            # A slow hash, because the URL may contain a weak password.
            digest = hashlib.scrypt(url.encode(), salt=b"nahas", n=2**12, r=8, p=1, dklen=8)
            destinations[digest.hex()] = destination
        return cls(store, destinations)

    def send_changes(self, statuses: Sequence[StreamStatus], deliver: bool = True) -> bool:
        """Queue the changes in `statuses` and `deliver` the queues. Return whether none failed."""
        queued_keys = []
        for status in statuses:
            for digest in self.destinations:
                # The column holds 64 characters, and the label ends with the stream's id.
                key = {"stream": status.stream[-64:], "destination": digest}

                def queue_changes(outbox: _Outbox, status: StreamStatus = status) -> bool:
                    outbox.queue_changes(status)
                    return bool(outbox.messages)

                # Most checks find nothing to do, and so take no write lock.
                stored_outbox = _parse_outbox(self.store.database.read(_select_outbox(key)))
                if queue_changes(stored_outbox) and self._update_outbox(key, queue_changes):
                    queued_keys.append(key)
        failed_digests = set()
        for key in queued_keys if deliver else []:
            if key["destination"] not in failed_digests and not self._deliver_queue(key):
                failed_digests.add(key["destination"])
        return not failed_digests

    def _deliver_queue(self, key: dict[str, str]) -> bool:
        digest = key["destination"]
        while message := self._update_outbox(key, _Outbox.claim_message):
            is_delivered = False
            try:
                result = self.destinations[digest].notify(
                    message["body"],
                    message["title"],
                    message["notify_type"],
                    body_format="text",
                    timeout=_DELIVERY_TIMEOUT_SECONDS,
                )
                is_delivered = bool(result)
            finally:
                release = partial(
                    _Outbox.release_message, message=message, is_delivered=is_delivered
                )
                self._update_outbox(key, release)
            if not is_delivered:
                if digest not in self._failing_digests:
                    number = list(self.destinations).index(digest) + 1
                    _logger.warning("A notification to URL %d failed, and will be retried.", number)
                self._failing_digests.add(digest)
                return False
            self._failing_digests.discard(digest)
        return True

    def _update_outbox(self, key: dict[str, str], update: Callable[[_Outbox], Result]) -> Result:
        def write_outbox(connection: sa.Connection) -> Result:
            table = schema.notifications
            rows = connection.execute(_select_outbox(key).with_for_update()).all()
            outbox = _parse_outbox(rows)
            result = update(outbox)
            statement = table.update().filter_by(**key) if rows else table.insert().values(key)
            connection.execute(statement, {"state": json.dumps(asdict(outbox))})
            return result

        return self.store.database.write(write_outbox)


def _select_outbox(key: dict[str, str]) -> sa.Select[str]:
    return sa.select(schema.notifications.c.state).filter_by(**key)


def _parse_outbox(rows: Sequence[sa.Row[str]]) -> _Outbox:
    return _Outbox(**json.loads(rows[0].state)) if rows else _Outbox()


@contextmanager
def watch_streams(store: ResultStore, name: str, poll: float) -> Iterator[Callable[[], None]]:
    """Yield a function that starts a thread that sends the notifications of the streams of `name`.

    They are sent once more on exit, also after an error, which may have left the feed stale.
    """
    notifier = Notifier.from_user_config(store)
    stop_event = threading.Event()
    check_seconds = min(max(poll, _MIN_CHECK_SECONDS), _MAX_CHECK_SECONDS)

    def check_streams(deliver: bool = True) -> bool:
        try:
            return notifier.send_changes(load_statuses(store, name), deliver)
        except NahasError:  # The live loop reports an unavailable database.
            return False

    def check_until_stopped() -> None:
        retry_seconds, retry_time = check_seconds, 0.0
        while True:
            if time.monotonic() < retry_time:
                check_streams(deliver=False)
            elif check_streams():
                retry_seconds = check_seconds
            else:
                retry_time = time.monotonic() + retry_seconds
                retry_seconds = min(2 * retry_seconds, _MAX_RETRY_SECONDS)
            if stop_event.wait(check_seconds):
                return

    thread = threading.Thread(target=check_until_stopped, daemon=True)

    def start_thread() -> None:
        if notifier.destinations and thread.ident is None:
            thread.start()

    try:
        yield start_thread
    finally:
        stop_event.set()
        if thread.ident is not None:
            thread.join()
        if notifier.destinations:
            check_streams()

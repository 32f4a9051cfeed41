"""The identity of a stream: one name or run, on one series."""

from typing import Any

from nahas_core.application import (
    Config,
    Database,
    RunResult,
    Workspace,
    compute_digest,
)
from nahas_live.repository import StreamRepository

# Source options that change how much of a series is read, or how, but not which series it is.
_ACCESS_KEYS = {"adjust", "bars", "base_url", "retries", "timeout"}
# Format 2 hashed only these keys into a stream's id, and did not store the series.
_FORMAT_2_KEYS = ("source", "path", "venue", "symbol", "process", "seed", "target", "changes")


def describe_series(workspace: Workspace, config: Config, interval: str) -> dict[str, Any]:
    """Return every `[data]` key that selects the series, except those left at their default."""
    data = config.data
    options = workspace.resolve_source_options(data)
    series = options.model_dump(mode="json", exclude_defaults=True, exclude=_ACCESS_KEYS)
    series |= data.model_dump(mode="json", include={"source", "target", "changes"})
    if feed := workspace.open_feed(data):
        series["venue"] = feed.venue
        feed.close()
    return series | {"interval": interval}


def open_stream(
    workspace: Workspace, database: Database, name: str, result: RunResult, config: Config
) -> StreamRepository:
    """Return the stream of `name` on the series of `config`, which may have no forecast yet."""
    interval = result.setup.interval
    series = describe_series(workspace, config, interval)
    streams = StreamRepository.list_streams(database, [name])
    stored_series = {stream.id: stream.load_state().series for stream in streams}
    for stream_id, candidate in stored_series.items():
        if candidate == series:
            return StreamRepository(database, stream_id, name, series)
    # A format 2 stream continues unless this call overrides a key that its id did not cover.
    data, run_data = config.data.model_dump(mode="json"), result.config["data"]
    if all(
        data.get(key) == run_data.get(key) for key in series.keys() - {*_FORMAT_2_KEYS, "interval"}
    ):
        for venue in (data.get("venue"), None):
            values = [venue if key == "venue" else data.get(key) for key in _FORMAT_2_KEYS]
            stream_id = compute_digest([name, [interval, *values]], 32)
            is_same_venue = venue == data.get("venue") or data["venue"] == run_data.get("venue")
            if is_same_venue and stream_id in stored_series and stored_series[stream_id] is None:
                return StreamRepository(database, stream_id, name, series)
    return StreamRepository(database, compute_digest([name, series], 32), name, series)

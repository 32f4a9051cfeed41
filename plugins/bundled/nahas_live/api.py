"""The interface of `nahas_live` for other plugins. All other modules are internal.

`load_statuses` returns a `StreamStatus` for each stream of a store, and `find_stream` the
`StreamRepository` that has its forecasts. The other functions present them.
"""

from nahas_live.export import build_records_frame
from nahas_live.health import find_stream, load_statuses
from nahas_live.report import (
    build_coverage_table,
    build_live_charts,
    describe_problems,
    describe_score,
    format_age,
    list_conditions,
)
from nahas_live.repository import StreamRepository
from nahas_live.results import StreamStatus
from nahas_live.state import ForecastRecord

__all__ = [
    "ForecastRecord",
    "StreamRepository",
    "StreamStatus",
    "build_coverage_table",
    "build_live_charts",
    "build_records_frame",
    "describe_problems",
    "describe_score",
    "find_stream",
    "format_age",
    "list_conditions",
    "load_statuses",
]

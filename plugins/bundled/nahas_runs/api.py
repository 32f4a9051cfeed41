"""The interface of `nahas_runs` for other plugins. All other modules are internal."""

from nahas_runs.query import RunSummary, find_runs

__all__ = ["RunSummary", "find_runs"]

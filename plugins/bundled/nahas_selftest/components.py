"""Registers the worker request that runs self-test replications."""

from nahas_core.plugin import Component, hookimpl


@hookimpl
def nahas_requests() -> list[Component]:
    summary = "Replications of a self-test case"
    return [Component("replicate", "nahas_selftest.replication:handle_request", summary=summary)]

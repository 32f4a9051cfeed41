"""Technical indicators."""

from nahas_core.plugin import Component, hookimpl
from nahas_indicators.indicators import INDICATORS


@hookimpl
def nahas_indicators() -> list[Component]:
    return INDICATORS

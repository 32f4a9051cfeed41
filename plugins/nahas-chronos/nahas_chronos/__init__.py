"""Pretrained Chronos models (Ansari et al. 2024) as a zero-shot Nahas forecaster."""

import re
from datetime import date
from typing import Annotated

from pydantic import Field, field_validator

from nahas_core.plugin import Component, Options, Restricted, hookimpl


class ChronosOptions(Options):
    checkpoint: str = "amazon/chronos-2"
    """One of Amazon's Chronos models on the Hugging Face Hub."""
    repository: Annotated[str | None, Restricted] = None
    """Any other name on the Hub, or a directory. It replaces `checkpoint`."""
    released: date | None = None
    """The release date of weights that this plugin does not recognize."""
    context: int = Field(default=512, ge=16, le=8192)
    """Number of returns that a forecast sees, whatever `window.size` is."""

    @field_validator("checkpoint")
    @classmethod
    def _check_publisher(cls, name: str) -> str:
        if not re.fullmatch(r"amazon/chronos-[a-z0-9-]+", name):
            raise ValueError(
                f"{name!r} is not a name like amazon/chronos-2. For another model or a directory, "
                "set model.repository"
            )
        return name

    def history(self) -> int:
        return self.context + 1


@hookimpl
def nahas_forecasters() -> list[Component]:
    return [
        Component(
            "chronos",
            "nahas_chronos.forecaster:ChronosForecaster",
            ChronosOptions,
            "A pretrained Chronos model, zero-shot on returns",
            uses_training=False,
            gives_distribution=True,
        )
    ]

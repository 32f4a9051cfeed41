"""The base of every config table."""

import re
from datetime import UTC, tzinfo
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


class Options(BaseModel):
    """A component's config keys. The docstring under each field documents that key."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def ablations(self) -> list[str]:
        """Return the methodological errors that these options reproduce, to flag the run."""
        return []

    def history(self) -> int | None:
        """Return the number of earlier bars that affect a result; None if unbounded.

        Applies to indicators, forecasters and error models. `live` retains that many bars; with
        None it retains all of them, so its time per bar grows.
        """
        return None

    def get_timezone(self) -> tzinfo:
        """For data sources: return the time zone of a naive `data.start` or `data.end`."""
        return UTC


class Restricted:
    """Marks an option that chooses a program, a module or a host: `Annotated[str, Restricted]`.

    A config file or a stored run cannot set it; `--set` and Python overrides can.
    """


class ComponentTable(Options):
    """A table that names a component. Its other keys are that component's options."""

    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


def _coerce_to_list(value: Any) -> Any:
    if isinstance(value, str):
        items = re.split(r",(?![^(]*\))", value.strip().removeprefix("[").removesuffix("]"))
        return [item.strip() for item in items if item.strip()]
    return [value] if isinstance(value, int | float) else value


#: Accepts a comma-separated string or a single item for a list, as on a command line.
CoerceToList = BeforeValidator(_coerce_to_list)

"""The base class of results."""

from math import isfinite
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict


def _replace_non_finite(value: Any) -> float | None:
    return float(value) if value is not None and isfinite(value) else None


#: A float that is None where it is undefined, never NaN or infinite.
Statistic = Annotated[float | None, BeforeValidator(_replace_non_finite)]


class Record(BaseModel):
    """An immutable result. `model_dump()` returns what `--json` prints."""

    model_config = ConfigDict(frozen=True, defer_build=True)

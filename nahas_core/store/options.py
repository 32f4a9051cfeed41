"""Options of the store source, in a separate module so that registration skips SQLAlchemy."""

from typing import Annotated

from pydantic import Field, StringConstraints

from nahas_core.contracts.options import Options
from nahas_core.data.intervals import INTERVAL_PATTERN

# Whitespace is stripped, because MySQL ignores trailing spaces in comparisons and SQLite does not.
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64)]


class StoreOptions(Options):
    symbol: Name | None = None
    """The series' symbol, such as BTCUSDT."""
    interval: str | None = Field(default=None, pattern=INTERVAL_PATTERN, max_length=16)
    """Its interval, such as 1h, if the store has several."""
    venue: Name | None = None
    """Its venue (`data import --source`), if the store has several."""

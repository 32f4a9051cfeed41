"""The config keys of the file source."""

from datetime import UTC, tzinfo
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from nahas_core.plugin import Options

DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal[".", ","]
Role = Literal["time", "open", "high", "low", "close", "volume", "symbol"]


class FileOptions(Options):
    path: str | tuple[str, ...] | None = None
    """The price file, a glob of several, or a list."""
    names: dict[Role, str] = Field(default_factory=dict)
    """The header or position of any of time, open, high, low, close, volume and symbol."""
    date_order: DateOrder | None = None
    """dmy, mdy or ymd, where the dates are ambiguous."""
    timezone: str | None = None
    """The time zone of naive timestamps, such as "America/Sao_Paulo"; by default UTC."""
    decimal: DecimalMark | None = None
    """The decimal mark, where the numbers are ambiguous."""
    sheet: str | None = None
    """The sheet of a workbook that has prices on several."""
    symbol: str | None = None
    """The symbol to select from a file that holds several, or the name of its only series."""
    adjust: bool = True
    """Whether to adjust for stock splits, where the file has an adjusted close."""

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str | None) -> str | None:
        try:
            return None if name is None else ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin") from None

    def get_timezone(self) -> tzinfo:
        return ZoneInfo(self.timezone) if self.timezone else UTC

"""Text tables and number formats."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nahas_core.contracts.candles import SuspectBars

UNDEFINED = "–"
VERDICT_TITLES = {
    "skill": "Skill",
    "information": "Information",
    "worse": "Worse than the naive forecast",
    "no_evidence": "No evidence of skill",
    "suspect": "Suspect",
}
DISTRIBUTION_VERDICT_TITLES = {
    "skill": "Skill in the distribution",
    "suspect": "Suspect result for the distribution",
    "worse": "Worse than a volatility model",
    "no_evidence": "No evidence of skill in the distribution",
}


@dataclass(frozen=True)
class TextTable:
    """A table that the terminal and the HTML report both show."""

    header: Sequence[str]
    """Empty for a list of labels and values."""
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    """The number of leading columns that hold text rather than numbers."""


def format_number(value: float | None, digits: int = 5) -> str:
    """Format `value` with `digits` significant digits, including trailing zeros."""
    if value is None:
        return UNDEFINED
    if 10**digits - 0.5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:#,.{digits}g}".removesuffix(".")


def format_fixed(value: float | None, decimals: int = 2) -> str:
    return UNDEFINED if value is None else f"{value:z,.{decimals}f}"


def format_percent(value: float | None, decimals: int = 2) -> str:
    return UNDEFINED if value is None else f"{value:z,.{decimals}%}"


def format_p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else format_fixed(value, 3)


def describe_quality(quality: "Mapping[str, SuspectBars] | None") -> dict[str, str]:
    """Return a label and a description for each kind of suspect bar in `quality`."""
    return {
        kind.replace("_", " ").capitalize(): f"{bars.count:,}, the first at {bars.first}"
        + (f" in {bars.column}" if bars.column else "")
        for kind, bars in (quality or {}).items()
    }

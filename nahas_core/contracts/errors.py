"""The base class of user-facing errors."""

from collections.abc import Iterable
from difflib import get_close_matches


class NahasError(Exception):
    """An error that the user can fix. The message names the cause and the remedy."""


class NotFoundError(NahasError):
    """A run, study, name, file or plugin does not exist."""


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a hint for an unknown `name`: the closest match, then all `known_names`."""
    spellings = {known_name.casefold(): known_name for known_name in known_names}
    matches = get_close_matches(name.casefold(), spellings, n=1)
    suggestion = f"Did you mean {spellings[matches[0]]}? " if matches else ""
    return f"{suggestion}Known: {', '.join(spellings.values()) or 'none'}."

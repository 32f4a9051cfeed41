"""The rows that a model is fitted on."""

from nahas_core.plugin import Samples

_MAX_FIT_BARS = 100_000


def get_fit_rows(train: Samples, *, has_parent: bool) -> slice:
    """Return the latest rows of `train`. With a parent, the rows before `train` count too."""
    rows = train.rows
    return slice(max(0 if has_parent else rows.start, rows.stop - _MAX_FIT_BARS), rows.stop)

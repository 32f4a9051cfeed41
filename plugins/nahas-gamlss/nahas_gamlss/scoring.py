"""The CRPS, quantiles and probability integral transform (PIT) of any family."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nahas_core import plugin
from nahas_core.plugin import Floats
from nahas_gamlss.families import Family

#: Rows per chunk, which bounds memory use.
_CHUNK_ROWS = 500
#: A sum over more counts than this is approximated on an evenly spaced subset.
_MAX_TERMS = 4000


def compute_pit(family: Family, y: Floats, theta: Sequence[Floats], seed: int) -> Floats:
    """Return the PIT of `y`. For discrete families it is randomized within the CDF's jump."""
    cdf = family.cdf(y, *theta)
    if not family.support.discrete:
        return cdf
    jumps = np.exp(family.log_density(y, *theta))
    return np.asarray(cdf - np.random.default_rng(seed).random(len(y)) * jumps)


def compute_crps(family: Family, y: Floats, theta: Sequence[Floats]) -> Floats:
    """Return the CRPS of each row. Each parameter in `theta` is a scalar or [row]."""
    compute_chunk = _compute_discrete_crps if family.support.discrete else _compute_continuous_crps
    chunks = (slice(start, start + _CHUNK_ROWS) for start in range(0, len(y), _CHUNK_ROWS))
    return np.concatenate(
        [compute_chunk(family, y[rows], _index_parameters(theta, rows)) for rows in chunks]
    )


def compute_quantiles(
    family: Family, levels: Floats, theta: Sequence[Floats], row_count: int
) -> Floats:
    """Return the quantiles as [row, level]."""
    values = family.quantile(levels, *_index_parameters(theta, np.s_[:, None]))
    return np.broadcast_to(values, (row_count, levels.shape[-1]))


def _index_parameters(theta: Sequence[Floats], index: Any) -> list[Floats]:
    return [values[index] if np.ndim(values) else values for values in theta]


def _compute_continuous_crps(family: Family, y: Floats, theta: Sequence[Floats]) -> Floats:
    return plugin.compute_crps(lambda levels: compute_quantiles(family, levels, theta, len(y)), y)


def _compute_discrete_crps(family: Family, y: Floats, theta: Sequence[Floats]) -> Floats:
    """Return Σ (F(k) − [y ≤ k])². Terms beyond the 1e-10 tail quantiles are taken as 0 or 1."""
    low, high = compute_quantiles(family, np.array([1e-10, 1 - 1e-10]), theta, len(y)).T
    clipped_y = np.clip(y, low, high + 1)
    total = np.abs(y - clipped_y)
    for start, stop, indicator in [(low, clipped_y, 0), (clipped_y, high + 1, 1)]:
        term_counts = np.minimum(stop - start, _MAX_TERMS).astype(np.int64)
        rows = np.repeat(np.arange(len(y)), term_counts)
        spacing = (stop - start)[rows] / term_counts[rows]
        term_index = np.arange(len(rows)) - (np.cumsum(term_counts) - term_counts)[rows]
        counts = np.floor(start[rows] + (term_index + 0.5) * spacing)
        squares = (family.cdf(counts, *_index_parameters(theta, rows)) - indicator) ** 2
        total += np.bincount(rows, spacing * squares, len(y))
    return np.asarray(total)

"""A forecast distribution, reduced to the arrays that are stored and scored."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nahas_core.contracts.arrays import Floats, validate_array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.distributions import (
    Distribution,
    compute_crps,
    compute_mean_square,
    get_moment_quadrature,
)
from nahas_core.contracts.errors import NahasError

#: The levels of value at risk and expected shortfall.
TAIL_LEVELS = (0.01, 0.05)
# Forecast values per scoring block; each needs about 50 quantiles.
_BLOCK_VALUE_COUNT = 1 << 15
_LAGUERRE_QUADRATURE = np.polynomial.laguerre.laggauss(6)


class ProbabilisticScores(NamedTuple):
    """Per-sample scores in log returns. In `Forecasts`, each array has a leading seed axis."""

    crps: Floats
    """[sample, step]"""
    log_score: Floats
    """[sample, step]: the negative log density."""
    pit: Floats
    """[sample, step]: the probability integral transform, the CDF at the outcome."""
    shortfall: Floats
    """[sample, tail]: the expected shortfall at step 1 for each of `TAIL_LEVELS`."""
    qlike: Floats
    """[sample]: the QLIKE loss of the variance at step 1; NaN in runs before format 3."""

    @classmethod
    def from_distribution(
        cls,
        distribution: Distribution,
        outcomes: Floats,
        realized_variances: Floats,
        closed_form_crps: Callable[[Floats, Floats, Floats], Floats] | None = None,
    ) -> "ProbabilisticScores":
        """Score `distribution` against the [sample, step] `outcomes`.

        `realized_variances` is [sample], for QLIKE. `closed_form_crps(outcomes, pit, log_density)`
        replaces the numerical integration.
        """

        def compute_quantiles(levels: Floats) -> Floats:
            return validate_quantiles(distribution, levels, outcomes.shape)

        pit = validate_array(distribution.cdf(outcomes), outcomes.shape, "The distribution's CDF")
        if pit.min() < 0 or pit.max() > 1 + 1e-9:
            raise NahasError(
                "The distribution's CDF must lie between 0 and 1; "
                f"got values from {pit.min():g} to {pit.max():g}."
            )
        log_density = np.broadcast_to(distribution.log_density(outcomes), outcomes.shape)
        variances = compute_mean_square(lambda levels: compute_quantiles(levels)[:, 0]) + 1e-300
        return cls(
            closed_form_crps(outcomes, pit, log_density)
            if closed_form_crps
            else compute_crps(compute_quantiles, outcomes),
            -log_density,
            pit,
            compute_shortfall(lambda levels: compute_quantiles(levels)[:, 0]),
            np.log(variances) + realized_variances / variances,
        )

    def to_bundle(self) -> Bundle:
        """Serialize to a `Bundle`. Its keys are a stored format, independent of field names."""
        return Bundle(
            {
                "crps": self.crps,
                "log_score": self.log_score,
                "pit": self.pit,
                "shortfall": self.shortfall,
                "qlike": self.qlike,
            }
        )

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "ProbabilisticScores":
        """Deserialize `bundle`, as written by `to_bundle`."""
        arrays = bundle.arrays
        qlike = arrays.get("qlike", np.full(arrays["crps"].shape[:-1], np.nan))
        return cls(arrays["crps"], arrays["log_score"], arrays["pit"], arrays["shortfall"], qlike)


def compute_shortfall(quantiles: Callable[[Floats], Floats]) -> Floats:
    """Return the [row, tail] expected shortfall, given `quantiles([level]) -> [row, level]`."""
    # The mean of the quantiles at level = tail · exp(−u), where u is exponential.
    nodes, weights = _LAGUERRE_QUADRATURE
    tail_quantiles = quantiles(np.outer(TAIL_LEVELS, np.exp(-nodes)).ravel())
    return tail_quantiles.reshape(len(tail_quantiles), len(TAIL_LEVELS), -1) @ weights


def compute_risk_measures(distribution: Distribution, horizon: int) -> list[dict[str, Any]]:
    """Return the risk fields of a `Forecast` at each step of a one-sample `distribution`."""

    def compute_quantiles(levels: Floats) -> Floats:
        return np.asarray(validate_quantiles(distribution, levels, (1, horizon))[0])

    def label_levels(values: Floats) -> dict[str, float]:
        return dict(zip(map(str, TAIL_LEVELS), values.tolist(), strict=True))

    levels, weights = get_moment_quadrature()
    quantiles = compute_quantiles(levels)
    volatilities = np.sqrt((quantiles - (quantiles @ weights)[:, None]) ** 2 @ weights)
    thresholds = compute_quantiles(np.array(TAIL_LEVELS))
    return [
        {
            "volatility": float(volatilities[step]),
            "var": label_levels(thresholds[step]),
            "expected_shortfall": label_levels(shortfall),
        }
        for step, shortfall in enumerate(compute_shortfall(compute_quantiles))
    ]


def validate_quantiles(
    distribution: Distribution, levels: Floats, shape: tuple[int, ...]
) -> Floats:
    """Return the quantiles of `distribution` at `levels`, validated as [*shape, level]."""
    return validate_array(distribution.quantiles(levels), (*shape, len(levels)), "The quantiles")


def iterate_blocks(sample_count: int, horizon: int) -> Iterator[slice]:
    """Yield consecutive slices of `sample_count` samples that can be scored in bounded memory."""
    block_size = _BLOCK_VALUE_COUNT // horizon
    return (slice(start, start + block_size) for start in range(0, sample_count, block_size))

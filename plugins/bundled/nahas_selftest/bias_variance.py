"""Results of a flexibility sweep, and the bias-variance decomposition."""

from typing import Any, Literal

from nahas_core.application import Record
from nahas_core.plugin import Floats


class Decomposition(Record):
    """Estimates from refits on independent samples: `bias2 + variance + noise ≈ mse`."""

    bias2: float
    variance: float
    noise: float
    mse: float


class SweepPoint(Record):
    value: Any
    train_mse: float
    test_mse: float
    """The MSE on the data that `SweepResult.held_out` names."""
    decomposition: Decomposition | None = None


class SweepResult(Record):
    key: str
    held_out: Literal["test", "validation", "fresh market"]
    sweep: list[SweepPoint]
    best: SweepPoint
    floor: float | None
    """The MSE of the true model (irreducible error); None if it is unknown."""
    examples: list[SweepPoint] = []  # noqa: RUF012 (pydantic copies it)
    """The three fits of the spline example, on its train/test split."""
    sentence: str
    report: str = ""
    study: str | None = None


def decompose_error(
    predictions: Floats, truth: Floats, observed: Floats, noise: float
) -> Decomposition:
    """Decompose the MSE of `predictions`, [refit, ...], against `observed`.

    `truth` is the conditional mean at the same points, and `noise` the irreducible error.
    """
    variance = predictions.var(axis=0, ddof=1).mean()
    # Subtract the sampling variance of the mean prediction, which would inflate the bias.
    bias2 = ((predictions.mean(axis=0) - truth) ** 2).mean() - variance / len(predictions)
    mse = ((predictions - observed) ** 2).mean()
    return Decomposition(bias2=max(0, bias2), variance=variance, noise=noise, mse=mse)

"""The protocols of normalizers, trainers, forecasters and error models."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias, TypeVar, runtime_checkable

import numpy as np

from nahas_core.contracts.arrays import Float32Array, Floats
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.distributions import Distribution
from nahas_core.contracts.samples import SampleIndex, Samples, Windows

#: A callback with the name of the stage, its completed count and its total count.
Progress: TypeAlias = Callable[[str, int, int], None]
Observed = TypeVar("Observed", contravariant=True)


def ignore_progress(stage: str, completed: int, total: int) -> None:
    """A no-op `Progress` callback."""


class Stateful(Protocol):
    def state(self) -> Bundle:
        """Return the fitted state."""

    def restore(self, state: Bundle) -> None:
        """Load a fitted `state` that `state()` returned."""

    def describe(self) -> Mapping[str, str]:
        """Return details of the fit for the report, by label."""


@runtime_checkable
class LearnsOnline(Protocol[Observed]):
    """Optional. Normalizers and forecasters are given `Samples`, and trainers a `Batch`."""

    def update(self, observed: Observed) -> None:
        """Apply one update from a single sample whose outcome is known."""


@runtime_checkable
class Pretrained(Protocol):
    """Optional, for a forecaster that was trained outside Nahas."""

    def get_pretraining_end(self) -> int:
        """Return the time (ms) before which a bar may be in its training data."""


@dataclass(frozen=True)
class Views:
    """An affine map over views of a window.

    forecast = Σ_view weights · (center + scale · network(inputs))
    """

    inputs: Floats
    """[batch, view, time, channel]"""
    center: Floats
    """[batch, view, step], or anything that broadcasts to it."""
    scale: Floats
    """Like `center`; never negative."""
    weights: Floats
    """[batch, view]; each row sums to one."""


class Normalizer(Stateful, Protocol):
    def fit(self, train: Samples) -> None: ...

    def transform(self, windows: Windows) -> Views:
        """Return each window's views, using only that window and the fitted state."""


@dataclass(frozen=True)
class CausalViews:
    """An affine map at each of the last positions of a window, from the bars up to it."""

    inputs: Floats
    """[batch, time, channel]"""
    center: Floats
    """[batch, position, step]; an axis may have length one."""
    scale: Floats
    """Like `center`; never negative."""


class CausalNormalizer(Normalizer, Protocol):
    def transform_causally(self, windows: Windows, position_count: int) -> CausalViews:
        """Replaces `transform` under sequence supervision. No value may depend on a later bar."""


@dataclass(frozen=True)
class Batch:
    """A trainer fits Σ_view mix · network(inputs) to `target`."""

    inputs: Floats
    """[batch, view, time, channel]"""
    mix: Floats
    """[batch, view, step]; sums to one over views."""
    target: Floats
    """[batch, step]"""

    def count_targets(self) -> int:
        """Return the size of `target` without masked entries, whose `mix` and target are zero."""
        return int(np.count_nonzero(self.mix.any(axis=1)))

    def to_float32(self) -> list[Float32Array]:
        """Return `inputs`, `mix` and `target` as contiguous float32 arrays."""
        arrays = self.inputs, self.mix, self.target
        return [np.ascontiguousarray(array, dtype=np.float32) for array in arrays]


class Examples(Protocol):
    """Normalized samples, computed lazily in batches."""

    def __len__(self) -> int: ...

    def batch(self, indices: SampleIndex) -> Batch: ...

    def __iter__(self) -> Iterator[Batch]:
        """Yield every sample once, in time order and in bounded memory."""


@dataclass(frozen=True)
class Curve:
    """The losses of a fit: by epoch for a network, by penalty for ridge."""

    axis: str = ""
    points: list[float] = field(default_factory=list)
    train: list[float | None] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    chosen: float | None = None
    steps: int = 0
    """The number of optimizer updates."""


class Trainer(Stateful, Protocol):
    def fit(self, train: Examples, validation: Examples, progress: Progress) -> Curve:
        """Fit on `train`, and select hyperparameters or the best epoch on `validation`."""

    def predict(self, inputs: Floats) -> Floats:
        """Map [n, time, channel] `inputs` to [n, step]. The core flattens views into `n`."""


@dataclass(frozen=True)
class Prediction:
    points: Floats
    """[sample, step], in the target's units."""
    constant_output: Floats | None = None
    """The forecasts with the network's output set to zero; None without a normalizer."""
    distribution: Distribution | None = None


class Forecaster(Stateful, Protocol):
    def fit(self, train: Samples, validation: Samples, progress: Progress) -> Curve:
        """Fit on `train`, continuing from the restored state if there is one."""

    def forecast(self, samples: Samples) -> Prediction:
        """Forecast from each origin, using only the rows up to that origin."""


class ErrorModel(Stateful, Protocol):
    """Adds a distribution to point forecasts. `centers` are those forecasts as returns."""

    def fit(self, held_out: Samples, centers: Floats) -> None:
        """Fit on the out-of-sample `centers[sample, step]` of the `held_out` samples.

        Continues from the restored state if there is one.
        """

    def around(self, samples: Samples, centers: Floats) -> Distribution:
        """Return each origin's distribution, using only its center and the rows up to it."""

"""Ridge regression in closed form, from streamed batches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from nahas_core.contracts.arrays import Array, Floats
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.models import Batch, Curve, Examples, Progress
from nahas_core.contracts.options import Options
from nahas_core.contracts.samples import Task

MAX_FEATURES = 8192
_PENALTIES = np.logspace(-4, 3, 15)


class RidgeOptions(Options):
    penalty: float | None = Field(default=None, gt=0)
    """Penalty per training sample; by default chosen on validation, from 1e-4 to 1e3."""


@dataclass(frozen=True)
class _RegularizationPath:
    """The solutions for a group of horizon steps at every penalty."""

    kernels: Floats  # [feature, penalty, step]
    biases: Floats  # [penalty, step]
    train_errors: Floats  # [penalty], sum of squared errors


class RidgeTrainer:
    def __init__(self, options: RidgeOptions, task: Task) -> None:
        self._feature_count = task.window * len(task.channels)
        if self._feature_count > MAX_FEATURES:
            raise NahasError(
                f"Ridge takes at most {MAX_FEATURES:,} inputs (window.size × channels); got "
                f"{self._feature_count:,}. Use a smaller window, fewer columns, "
                "or model.name=linear."
            )
        self._horizon = task.horizon
        self._penalties = _PENALTIES if options.penalty is None else np.array([options.penalty])
        self._state: Mapping[str, Array] = {}

    def fit(self, train: Examples, validation: Examples, progress: Progress) -> Curve:
        # With several views, the mix differs by step, so each step has its own design matrix.
        has_single_view = train.batch(slice(1)).mix.shape[1] == 1
        step_groups = (
            [slice(None)]
            if has_single_view
            else [slice(step, step + 1) for step in range(self._horizon)]
        )
        paths, validation_errors = [], np.zeros(len(self._penalties))
        for index, steps in enumerate(step_groups):
            paths.append(path := self._solve(train, steps))
            for x, y in self._iterate_residual_batches(validation, steps):
                outputs = np.tensordot(x, path.kernels, 1) + path.biases
                validation_errors += ((outputs - y[:, None]) ** 2).sum(axis=(0, 2))
            progress("Solving", index + 1, len(step_groups))
        best_index, parent_state = int(validation_errors.argmin()), self._state
        self._state = {
            "kernel": np.hstack([path.kernels[:, best_index] for path in paths])
            + parent_state.get("kernel", 0),
            "bias": np.hstack([path.biases[best_index] for path in paths])
            + parent_state.get("bias", 0),
            "penalty": self._penalties[best_index : best_index + 1],
        }
        train_errors = np.sum([path.train_errors for path in paths], axis=0)
        return Curve(
            "penalty",
            self._penalties.tolist(),
            (train_errors / (len(train) * self._horizon)).tolist(),
            (validation_errors / (len(validation) * self._horizon)).tolist(),
            float(self._penalties[best_index]),
        )

    def _iterate_residual_batches(
        self, examples: Examples, steps: slice
    ) -> Iterator[tuple[Floats, Floats]]:
        """Yield (design, target). A restored model fits its residuals, to shrink to the parent."""
        for batch in examples:
            x, y = _build_design_matrix(batch, steps), batch.target[:, steps]
            if self._state:
                y = y - x @ self._state["kernel"][:, steps] - self._state["bias"][steps]
            yield x, y

    def _solve(self, train: Examples, steps: slice) -> _RegularizationPath:
        sample_count, step_count = len(train), len(range(self._horizon)[steps])
        gram, cross = (
            np.zeros((self._feature_count,) * 2),
            np.zeros((self._feature_count, step_count)),
        )
        x_mean, y_mean, y_squares = np.zeros(self._feature_count), np.zeros(step_count), 0.0
        for x, y in self._iterate_residual_batches(train, steps):
            gram += x.T @ x
            cross += x.T @ y
            x_mean += x.sum(axis=0) / sample_count
            y_mean += y.sum(axis=0) / sample_count
            y_squares += float((y**2).sum())
        # Centering leaves the intercept unpenalized.
        gram -= sample_count * np.outer(x_mean, x_mean)
        cross -= sample_count * np.outer(x_mean, y_mean)
        eigenvalues, eigenvectors = np.linalg.eigh(gram)
        eigenvalues = np.maximum(eigenvalues, 0)[:, None, None]
        projected_cross = (eigenvectors.T @ cross)[:, None]
        solutions = projected_cross / (eigenvalues + sample_count * self._penalties[:, None])
        kernels = np.tensordot(eigenvectors, solutions, 1)
        explained = (solutions * (2 * projected_cross - eigenvalues * solutions)).sum(axis=(0, 2))
        return _RegularizationPath(
            kernels,
            y_mean - np.tensordot(x_mean, kernels, 1),
            y_squares - sample_count * (y_mean**2).sum() - explained,
        )

    def predict(self, inputs: Floats) -> Floats:
        return np.asarray(_flatten_windows(inputs) @ self._state["kernel"] + self._state["bias"])

    def state(self) -> Bundle:
        return Bundle(self._state)

    def restore(self, state: Bundle) -> None:
        self._state = state.arrays

    def describe(self) -> Mapping[str, str]:
        return {"Ridge penalty": f"{self._state['penalty'][0]:.3g} per training sample"}


def _flatten_windows(inputs: Floats) -> Floats:
    # Channel-major, which matches the memory layout of the windows.
    return inputs.transpose(0, 2, 1).reshape(len(inputs), -1)


def _build_design_matrix(batch: Batch, steps: slice) -> Floats:
    if batch.mix.shape[1] == 1:
        return _flatten_windows(batch.inputs[:, 0])
    return _flatten_windows(np.einsum("bv,bvtc->btc", batch.mix[:, :, steps.start], batch.inputs))

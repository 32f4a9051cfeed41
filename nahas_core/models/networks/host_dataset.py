"""The default `LoadedDataset`: batches are built on the host and passed to the network."""

from collections.abc import Iterator
from math import isfinite

import numpy as np

from nahas_core.contracts.arrays import Array, Floats
from nahas_core.contracts.heads import Head, compute_head_losses
from nahas_core.contracts.models import Batch, Examples
from nahas_core.contracts.networks import HUBER_DELTA, EpochPlan, EpochResult, Network, Weights
from nahas_core.contracts.samples import Task
from nahas_core.models.networks.heads import get_numpy_ops, mix_views
from nahas_core.models.networks.sampling import BLOCK_VALUE_COUNT, count_window_values
from nahas_core.models.views import predict_by_view


def predict_outputs(network: Network, inputs: Floats, position_count: int = 1) -> Floats:
    """Call `network.predict` with `inputs` cast to float32, and return float64."""
    outputs = network.predict(np.ascontiguousarray(inputs, dtype=np.float32), position_count)
    return np.asarray(outputs, dtype=np.float64)


class _WeightAverager:
    """A float64 mean of weight snapshots. Integer and boolean buffers take their last value."""

    def __init__(self) -> None:
        self._sums: dict[str, Floats] = {}
        self._last_snapshot: Weights = {}
        self._snapshot_count = 0

    def add_snapshot(self, weights: Weights) -> None:
        self._snapshot_count += 1
        self._last_snapshot = weights
        for name, array in weights.items():
            if array.dtype.kind == "f":
                self._sums[name] = self._sums.get(name, 0) + array.astype(np.float64)

    def compute_mean(self) -> Weights:
        means: dict[str, Array] = dict(self._last_snapshot)
        for name, total in self._sums.items():
            means[name] = np.asarray(total / self._snapshot_count, means[name].dtype, order="C")
        return means


class HostDataset:
    """Implements `LoadedDataset` with `Network.update` and `Network.predict`.

    Args:
        network: The network to train and evaluate.
        examples: The normalized samples. They are read in blocks of bounded size.
        task: The task of `network`.
        head: The head of `network`.
    """

    def __init__(
        self, network: Network, examples: Examples, task: Task, head: Head = "point"
    ) -> None:
        self._network, self._examples, self._task, self._head = network, examples, task, head

    def iterate_blocks(self, plan: EpochPlan, value_count: int) -> Iterator[Batch]:
        """Yield the batches of `plan`, concatenated into blocks of about `value_count` values."""
        values_per_batch = plan.batch_size * count_window_values(self._examples)
        block_size = plan.batch_size * max(1, value_count // values_per_batch)
        for start in range(0, len(plan.sample_order), block_size):
            yield self._examples.batch(plan.sample_order[start : start + block_size])

    def train_epoch(self, plan: EpochPlan) -> EpochResult:
        """Apply one update per batch of `plan`. Stop at the first loss that is not finite."""
        total_loss, target_count, index, averager = 0.0, 0, 0, _WeightAverager()
        for block in self.iterate_blocks(plan, BLOCK_VALUE_COUNT):
            target_count += block.count_targets()
            arrays = block.to_float32()
            for start in range(0, len(block.target), plan.batch_size):
                inputs, mix, target = (array[start : start + plan.batch_size] for array in arrays)
                total_loss += self._network.update(inputs, mix, target) * target.size
                if not isfinite(total_loss):
                    return EpochResult(loss=total_loss, mean_weights={})
                if index in plan.snapshot_indices:
                    averager.add_snapshot(self._network.get_weights())
                index += 1
                plan.report_progress(index)
        return EpochResult(loss=total_loss / target_count, mean_weights=averager.compute_mean())

    def evaluate(self) -> float:
        """Return the mean loss over all targets, or NaN if an output is not finite."""
        total_loss, target_count = 0.0, 0
        for batch in self._examples:
            outputs = predict_by_view(self._predict_outputs, batch.inputs)
            if not np.isfinite(outputs).all():
                return float("nan")
            total_loss += float(self._compute_losses(batch, outputs).sum())
            target_count += batch.count_targets()
        return total_loss / target_count

    def _compute_losses(self, batch: Batch, outputs: Floats) -> Array:
        if self._head != "point":
            parameters = mix_views(batch.mix, outputs)
            losses = compute_head_losses(self._head, parameters, batch.target, get_numpy_ops())
            return np.asarray(losses * batch.mix.sum(axis=1))
        errors: Floats = np.abs((batch.mix * outputs).sum(axis=1) - batch.target)
        if self._task.training.loss == "huber":
            clipped_errors = np.minimum(errors, HUBER_DELTA)
            return clipped_errors * (errors - clipped_errors / 2)
        return errors**2 if self._task.training.loss == "mse" else errors

    def _predict_outputs(self, inputs: Floats) -> Floats:
        return predict_outputs(self._network, inputs, self._task.position_count)

"""The training loop shared by all backends."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import ceil, isfinite

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.models import Batch, Curve, Examples, Progress
from nahas_core.contracts.networks import (
    OPTIMIZER_MOMENTS,
    Backend,
    EpochPlan,
    NetworkSpec,
    OptimizerState,
    WeightShapes,
)
from nahas_core.models.networks.host_dataset import predict_outputs
from nahas_core.models.networks.sampling import (
    CachedExamples,
    draw_epoch_order,
    get_windows_per_batch,
    select_tiles,
)
from nahas_core.models.networks.validation import validate_causality
from nahas_core.models.networks.weights import count_weights, create_initial_weights

# Training has diverged once the validation loss exceeds this multiple of max(epoch 0 loss, 1).
_DIVERGENCE_FACTOR = 100
# Maximum number of weight snapshots averaged per epoch.
_MAX_SNAPSHOT_COUNT = 32


def select_device(backend: Backend, requested_device: str) -> str:
    """Resolve `requested_device`, a value of `train.device`, to `cpu` or `cuda` for `backend`."""
    if requested_device == "cpu":
        return requested_device
    if backend.list_gpus():
        return "cuda"
    if requested_device == "cuda":
        raise NahasError(
            "train.device is cuda, but the framework finds no GPU. "
            "Use cpu or auto, or run `nahas doctor`."
        )
    return "cpu"


def resolve_device(backend: Backend, spec: NetworkSpec) -> NetworkSpec:
    """Return `spec` with its device set to the one that `backend` will use."""
    device = select_device(backend, spec.training.device)
    training = spec.training.model_copy(update={"device": device})
    return replace(spec, task=replace(spec.task, training=training))


class NetworkTrainer:
    """The `Trainer` of networks. It owns batch order, early stopping and the weight file.

    Args:
        backend: The framework that runs the epochs.
        spec: The network to build.
    """

    def __init__(self, backend: Backend, spec: NetworkSpec) -> None:
        self._spec = spec = resolve_device(backend, spec)
        self._training = spec.training
        initial_weights = create_initial_weights(spec) if spec.is_portable else {}
        self._network = backend.create_network(spec, initial_weights)
        self._shapes = {name: array.shape for name, array in self._network.get_weights().items()}
        self._description = {
            "Weights": f"{count_weights(self._shapes):,}",
            "Device": self._network.device,
            "Supervision": spec.training.supervision,
        }
        self._validate_native_module()

    def fit(self, train: Examples, validation: Examples, progress: Progress) -> Curve:
        training, network = self._training, self._network
        task = self._spec.task
        if task.position_count == 1:  # A tiling normalizes few windows, and others in each epoch.
            train = CachedExamples(train, np.arange(len(train)))
        validation = CachedExamples(validation, select_tiles(len(validation), task))
        train_dataset, validation_dataset = network.load(train), network.load(validation)
        batch_size, batch_count = get_windows_per_batch(task), 0
        rng = np.random.default_rng([training.seed, 1])
        train_losses: list[float | None] = [None]
        validation_losses = [validation_dataset.evaluate()]
        best_epoch, best_state, epoch = 0, self.state(), 0
        while epoch < (last_epoch := min(training.epochs, best_epoch + training.patience)):
            epoch += 1
            sample_order = draw_epoch_order(len(train), task, rng)
            batch_count = ceil(len(sample_order) / batch_size)
            plan = EpochPlan(
                sample_order=sample_order,
                batch_size=batch_size,
                snapshot_indices=_select_snapshots(batch_count, training.average_weights),
                report_progress=partial(_report_progress, progress, epoch, last_epoch, batch_count),
            )
            result = train_dataset.train_epoch(plan)
            if not isfinite(result.loss):
                raise self._build_divergence_error(result.loss, f"in epoch {epoch}")
            train_losses.append(result.loss)
            # Returns are mostly noise, so one update perturbs the weights by more than the signal.
            # The mean weights are validated and stored; training continues from the last ones.
            last_weights = network.get_weights()
            network.set_weights(result.mean_weights)
            loss = validation_dataset.evaluate()
            validation_losses.append(loss)
            if not loss <= _DIVERGENCE_FACTOR * max(validation_losses[0], 1):
                raise self._build_divergence_error(loss, f"in epoch {epoch}")
            if loss < validation_losses[best_epoch] or not training.early_stopping:
                best_epoch, best_state = epoch, self.state()
            network.set_weights(last_weights)
        # A zero-initialized gate hides a layer until it is trained, so validate again.
        self._validate_native_module()
        self.restore(best_state)
        self._description["Epoch kept"] = f"{best_epoch} of {epoch}"
        epochs: list[float] = list(range(epoch + 1))
        step_count = epoch * batch_count
        return Curve("epoch", epochs, train_losses, validation_losses, best_epoch, step_count)

    def update(self, observed: Batch) -> None:
        loss = self._network.update(*observed.to_float32())
        if not isfinite(loss):
            raise self._build_divergence_error(loss, "online")

    def predict(self, inputs: Floats) -> Floats:
        return predict_outputs(self._network, inputs)

    def state(self) -> Bundle:
        optimizer_state = self._network.get_optimizer_state()
        info = {"optimizer": self._training.optimizer, "steps": optimizer_state.step_count}
        groups = {"weights": self._network.get_weights(), **optimizer_state.moments}
        bundles = {name: Bundle(arrays) for name, arrays in groups.items()}
        return Bundle(info=info).with_parts(**bundles)

    def restore(self, state: Bundle) -> None:
        weights = state.get_part("weights").arrays
        self._validate_stored_shapes({name: array.shape for name, array in weights.items()})
        self._network.set_weights(weights)
        if state.info["optimizer"] == self._training.optimizer:
            moment_names = OPTIMIZER_MOMENTS[self._training.optimizer]
            moments = {name: state.get_part(name).arrays for name in moment_names}
            self._network.set_optimizer_state(OptimizerState(state.info["steps"], moments))

    def describe(self) -> Mapping[str, str]:
        return {**self._description, **self._network.describe()}

    def _validate_native_module(self) -> None:
        if not self._spec.is_portable:
            validate_causality(self._network, self._spec)

    def _validate_stored_shapes(self, stored_shapes: WeightShapes) -> None:
        for name in sorted(stored_shapes.keys() | self._shapes.keys()):
            expected, actual = self._shapes.get(name, "absent"), stored_shapes.get(name, "absent")
            if actual != expected:
                raise NahasError(
                    f"The weight {name} is {actual} in the stored model and {expected} in the "
                    f"network {self._spec.architecture.name}. Install the version of its plugin "
                    "that trained the run."
                )

    def _build_divergence_error(self, loss: float, phase: str) -> NahasError:
        return NahasError(
            f"Training diverged: the loss reached {loss:.3g} {phase}. "
            f"Lower train.learning_rate (now {self._training.learning_rate:g})."
        )


def _select_snapshots(batch_count: int, average_weights: bool) -> range:
    """Return the indices of the batches whose weights are averaged, last batch first."""
    stop = (batch_count - 1) // 2 if average_weights else batch_count - 2
    stride = ceil(batch_count / (2 * _MAX_SNAPSHOT_COUNT))
    return range(batch_count - 1, min(stop, batch_count - 2), -stride)


def _report_progress(
    progress: Progress, epoch: int, last_epoch: int, batch_count: int, completed_count: int
) -> None:
    completed_steps = (epoch - 1) * batch_count + completed_count
    progress(f"Epoch {epoch}", completed_steps, last_epoch * batch_count)

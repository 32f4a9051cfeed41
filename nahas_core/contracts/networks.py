"""Network options and the backend contract.

docs/models.md defines each layer and update rule, so that frameworks agree update for update.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Protocol, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from nahas_core.contracts.arrays import Array, Float32Array, Int64Array
from nahas_core.contracts.components import Component
from nahas_core.contracts.heads import HEAD_PARAMETER_COUNTS, VOLATILITY_LOOKBACK_BARS, Head
from nahas_core.contracts.models import Examples
from nahas_core.contracts.options import CoerceToList, Options
from nahas_core.contracts.samples import Task
from nahas_core.contracts.training import TrainingSettings

ADAM_BETAS = (0.9, 0.999)
RMSPROP_RHO = 0.9
OPTIMIZER_EPSILON = 1e-8
NORM_EPSILON = 1e-5
HUBER_DELTA = 1.0

#: The moment estimates that an optimizer stores per trainable weight, by optimizer name.
OPTIMIZER_MOMENTS = {
    "adam": ("first", "second"),
    "adamw": ("first", "second"),
    "rmsprop": ("second",),
    "sgd": ("first",),
}

Width: TypeAlias = Annotated[int, Field(ge=1, le=4096)]
#: Arrays by weight name. Trainable weights are float32; a native module's buffers keep their dtype.
Weights: TypeAlias = Mapping[str, Array]
WeightShapes: TypeAlias = Mapping[str, tuple[int, ...]]


class NetworkOptions(Options):
    """The options that every architecture accepts."""

    dropout: float = Field(default=0.0, ge=0, lt=1)
    """Fraction of activations dropped between layers in training."""
    l1: float = Field(default=0.0, ge=0)
    """Coefficient of the L1 penalty on weight matrices."""
    l2: float = Field(default=0.0, ge=0)
    """Coefficient of the L2 penalty on weight matrices."""
    head: Head = "point"
    """point, or student_t or quantile to forecast a distribution, with a loss of its own."""

    def history(self) -> int:
        return 0 if self.head == "point" else VOLATILITY_LOOKBACK_BARS


class LinearOptions(NetworkOptions):
    """A linear map of the flattened window."""


class RecurrentOptions(NetworkOptions):
    """The options that the LSTM and the GRU share."""

    cell: ClassVar[str]
    gate_count: ClassVar[int]

    layers: Annotated[tuple[Width, ...], CoerceToList] = Field(
        default=(64, 64), min_length=1, max_length=16
    )
    """Units in each layer."""
    bidirectional: bool = False
    """Also process each window in reverse order."""


class LSTMOptions(RecurrentOptions):
    """Stacked LSTM layers; the final hidden state is the feature vector."""

    cell, gate_count = "lstm", 4


class GRUOptions(RecurrentOptions):
    """Stacked GRU layers; the final hidden state is the feature vector."""

    cell, gate_count = "gru", 3


class TCNOptions(NetworkOptions):
    """Residual blocks of dilated causal convolutions; the last position is the feature vector."""

    blocks: int = Field(default=6, ge=1, le=16)
    """Number of blocks. The dilation starts at 1 and doubles with each."""
    width: Width = 32
    """Channels in each block."""
    kernel_size: int = Field(default=3, ge=2, le=16)
    """Bars that each convolution reads."""

    def get_lags(self, block_index: int, window_size: int) -> list[int]:
        """Return the lag of each tap, oldest first. A lag of `window_size` reads only padding."""
        return [min(tap << block_index, window_size) for tap in reversed(range(self.kernel_size))]


class TransformerOptions(NetworkOptions):
    """Encoder blocks; the last position is the feature vector."""

    blocks: int = Field(default=2, ge=1, le=32)
    """Number of encoder blocks."""
    width: Width = 64
    """Size of the embedding."""
    heads: int = Field(default=4, ge=1)
    """Attention heads; must divide the width."""
    feedforward: Width = 128
    """Units in each block's hidden layer."""

    @model_validator(mode="after")
    def _validate_head_count(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"heads ({self.heads}) must divide width ({self.width})")
        return self


@dataclass(frozen=True, kw_only=True)
class WeightLayout:
    """The weights of a portable architecture, which every backend implements."""

    shapes: WeightShapes
    """Shapes by weight name, in initialization order, without the output layer."""
    feature_count: int
    """Length of the feature vector that the output layer reads."""
    activations_per_bar: int = 0
    """Estimated number of floats that an update stores per bar of a window."""


@dataclass(frozen=True)
class NetworkSpec:
    """Everything that a backend needs to build a network."""

    architecture: Component
    """Portable if its `environment` is None. Otherwise native: it builds a framework module."""
    options: NetworkOptions
    task: Task
    thread_count: int = 1
    """CPU cores that the network may use. Results must not depend on it."""
    head_input_count: int = 0
    """Volatility features after the task's channels in the inputs. Only the head reads them."""

    @property
    def is_portable(self) -> bool:
        return self.architecture.environment is None

    @property
    def is_causal(self) -> bool:
        """Whether the features at a position depend only on the bars up to it."""
        return self.training.supervision == "sequence"

    @property
    def training(self) -> TrainingSettings:
        return self.task.training

    @property
    def window_shape(self) -> tuple[int, int]:
        """(time, channel)."""
        return self.task.window, len(self.task.channels)

    @property
    def input_shape(self) -> tuple[int, int]:
        """(time, channel + head input)."""
        return self.task.window, len(self.task.channels) + self.head_input_count

    @property
    def output_count(self) -> int:
        """Outputs per position: step × head parameter."""
        return self.task.horizon * HEAD_PARAMETER_COUNTS[self.options.head]


@dataclass(frozen=True)
class OptimizerState:
    """The state from which an optimizer resumes."""

    step_count: int = 0
    moments: Mapping[str, Weights] = field(default_factory=dict)
    """The arrays of `OPTIMIZER_MOMENTS`, by moment name and then by weight name."""


@dataclass(frozen=True, kw_only=True)
class EpochPlan:
    """The mini-batches of one epoch, as chosen by the core."""

    sample_order: Int64Array
    """Indices of the samples to train on. Consecutive runs of `batch_size` form the batches."""
    batch_size: int
    snapshot_indices: range
    """Indices of the batches after which the weights enter the mean. Includes the last batch."""
    report_progress: Callable[[int], None]
    """Call with the number of batches completed in this epoch."""


@dataclass(frozen=True, kw_only=True)
class EpochResult:
    """The result of `LoadedDataset.train_epoch`."""

    loss: float
    """Mean loss per target, excluding penalties. Not finite on divergence."""
    mean_weights: Weights
    """Mean of the snapshots. Undefined if `loss` is not finite."""


class LoadedDataset(Protocol):
    """Normalized samples bound to one network."""

    def train_epoch(self, plan: EpochPlan) -> EpochResult:
        """Apply one update per batch of `plan`, and leave the network at its last weights."""

    def evaluate(self) -> float:
        """Return the mean loss under the network's current weights, or NaN if it overflows."""


class Network(Protocol):
    """One network in one framework. Arrays that cross this boundary are copies."""

    device: str
    """`cpu` or `cuda`."""

    def load(self, examples: Examples) -> LoadedDataset:
        """Bind `examples` to this network. `HostDataset` is the default implementation."""

    def update(self, inputs: Float32Array, mix: Float32Array, target: Float32Array) -> float:
        """Apply one optimizer step to a `Batch`'s arrays.

        The step axis holds all steps of the last `target.shape[1] // horizon` positions. Return the
        mean loss before the step, excluding penalties.
        """

    def predict(self, inputs: Float32Array, position_count: int = 1) -> Float32Array:
        """Map inputs[batch, *input_shape] to [batch, position × output] in inference mode."""

    def describe(self) -> Mapping[str, str]:
        """Return details of the execution for the report, by label."""

    def get_weights(self) -> Weights:
        """Return all weights and buffers. The output layer is `head.kernel` and `head.bias`."""

    def set_weights(self, weights: Weights) -> None: ...

    def get_optimizer_state(self) -> OptimizerState: ...

    def set_optimizer_state(self, state: OptimizerState) -> None: ...


class Backend(Protocol):
    """An imported framework."""

    def get_versions(self) -> Mapping[str, str]:
        """Return the framework's package versions, which are stored with the run."""

    def list_gpus(self) -> list[str]:
        """Return the names of the usable GPUs."""

    def pop_peak_gpu_bytes(self) -> int:
        """Return and reset the peak GPU memory usage. Called only after a GPU job."""

    def create_network(self, spec: NetworkSpec, weights: Weights) -> Network:
        """Return a network with a new optimizer.

        Args:
            spec: The network to build. `spec.training.device` is `cpu` or `cuda`, never `auto`.
            weights: The initial weights of a portable architecture. Empty for a native one, whose
                module the backend seeds with `spec.training.seed`, under `create_head_weights`.
        """


def compute_positional_encoding(window_size: int, width: int) -> Float32Array:
    """Return [window_size, width], with sines in the even columns and cosines in the odd ones."""
    columns = np.arange(width)
    angles = np.arange(window_size)[:, None] / 10000 ** (columns // 2 * 2 / width)
    return np.where(columns % 2, np.cos(angles), np.sin(angles)).astype(np.float32)


def compute_attention_bias(window_size: int, head_count: int) -> Float32Array:
    """Return [head, query, key]: a causal mask, and a penalty proportional to the lag (ALiBi)."""
    lags = np.arange(window_size)[:, None] - np.arange(window_size)
    slopes = 2.0 ** (-8 * np.arange(1, head_count + 1) / head_count)
    return np.where(lags < 0, -np.inf, -slopes[:, None, None] * lags).astype(np.float32)

"""Everything that a plugin needs from the core. docs/plugins.md explains it."""

from nahas_core.config.atomic_write import write_atomically
from nahas_core.contracts.arrays import Float32Array, Floats, Int64Array
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.components import Component, Exchange, Framework
from nahas_core.contracts.distributions import (
    Distribution,
    apply_returns,
    compute_crps,
    compute_returns,
)
from nahas_core.contracts.engines import (
    Engine,
    GpuDevice,
    Worker,
    WorkerExitCause,
    WorkerLostError,
    WorkerSpec,
)
from nahas_core.contracts.errors import NahasError, suggest_name
from nahas_core.contracts.feeds import Feed, Unreachable
from nahas_core.contracts.hooks import hookimpl
from nahas_core.contracts.models import (
    Batch,
    Curve,
    ErrorModel,
    Examples,
    Forecaster,
    LearnsOnline,
    Normalizer,
    Prediction,
    Progress,
    Trainer,
    Views,
)
from nahas_core.contracts.networks import (
    ADAM_BETAS,
    HUBER_DELTA,
    NORM_EPSILON,
    OPTIMIZER_EPSILON,
    OPTIMIZER_MOMENTS,
    RMSPROP_RHO,
    Backend,
    EpochPlan,
    EpochResult,
    LinearOptions,
    LoadedDataset,
    LSTMOptions,
    Network,
    NetworkOptions,
    NetworkSpec,
    OptimizerState,
    TransformerOptions,
    Weights,
    compute_positional_encoding,
)
from nahas_core.contracts.options import Options, Restricted
from nahas_core.contracts.registry import Registry
from nahas_core.contracts.samples import Channel, Samples, Series, Task, Windows, get_return_unit
from nahas_core.contracts.training import TrainingSettings
from nahas_core.models.networks.host_dataset import HostDataset
from nahas_core.models.networks.validation import get_feature_count
from nahas_core.workers.engines.local import ChildProcess

__all__ = [
    "ADAM_BETAS",
    "HUBER_DELTA",
    "NORM_EPSILON",
    "OPTIMIZER_EPSILON",
    "OPTIMIZER_MOMENTS",
    "RMSPROP_RHO",
    "Backend",
    "Batch",
    "Bundle",
    "Candles",
    "Channel",
    "ChildProcess",
    "CoerceToList",
    "Component",
    "Curve",
    "Distribution",
    "Engine",
    "EpochPlan",
    "EpochResult",
    "ErrorModel",
    "Examples",
    "Exchange",
    "Feed",
    "Float32Array",
    "Floats",
    "Forecaster",
    "Framework",
    "GpuDevice",
    "HostDataset",
    "Int64Array",
    "LSTMOptions",
    "LearnsOnline",
    "LinearOptions",
    "LoadedDataset",
    "NahasError",
    "Network",
    "NetworkOptions",
    "NetworkSpec",
    "Normalizer",
    "OptimizerState",
    "Options",
    "Prediction",
    "Progress",
    "Registry",
    "Restricted",
    "Samples",
    "Series",
    "Task",
    "Trainer",
    "TrainingSettings",
    "TransformerOptions",
    "Unreachable",
    "Views",
    "Weights",
    "Windows",
    "Worker",
    "WorkerExitCause",
    "WorkerLostError",
    "WorkerSpec",
    "apply_returns",
    "compute_crps",
    "compute_positional_encoding",
    "compute_returns",
    "get_feature_count",
    "get_return_unit",
    "hookimpl",
    "suggest_name",
    "write_atomically",
]

"""The `[train]` table."""

from typing import Literal

from pydantic import Field

from nahas_core.contracts.options import Options


class TrainingSettings(Options):
    framework: str = "auto"
    """torch, keras or tensorflow; auto selects the first installed one."""
    supervision: Literal["auto", "sequence", "last"] = "auto"
    """sequence takes a loss at most positions of a window, last at one; auto prefers sequence."""
    epochs: int = Field(default=50, ge=0)
    """Maximum number of passes over the training samples."""
    patience: int = Field(default=5, ge=1)
    """Stop after this many epochs without a lower validation loss."""
    early_stopping: bool = True
    """If false, all epochs run and the last one is stored."""
    batch_size: int = Field(default=64, ge=1)
    """Windows per update; under sequence supervision, divided by √(targets per window)."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """Step size of the optimizer; sequence supervision scales it with the targets per update."""
    optimizer: Literal["adam", "adamw", "sgd", "rmsprop"] = "adam"
    """adam, adamw, sgd or rmsprop."""
    weight_decay: float = Field(default=0.01, ge=0)
    """Decoupled weight decay; adamw only."""
    momentum: float = Field(default=0.9, ge=0, lt=1)
    """Momentum; sgd only."""
    loss: Literal["mse", "mae", "huber"] = "mse"
    """mse, mae or huber, on the normalized target."""
    clip_norm: float = Field(default=1.0, ge=0)
    """Maximum global gradient norm; 0 disables clipping."""
    average_weights: bool = True
    """Validate and store the mean weights of an epoch's second half instead of its last weights."""
    seed: int = Field(default=0, ge=0, lt=2**31)
    """Seed of the initial weights, batch order and dropout."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto, cpu or cuda."""
    cuda_graph: bool = False
    """Run each PyTorch update on a GPU as one CUDA graph."""
    online: bool = False
    """Continue training during validation, test and prediction, with one update per bar."""
    shards: int = Field(default=2, ge=1, le=64)
    """Shards per batch, which CPU cores process concurrently. Results do not depend on cores."""

    def get_learning_rate(self, position_count: int) -> float:
        """Return the step size of an update with `position_count` targets per window.

        Such a batch has √position_count times the targets, and the step grows with their root.
        """
        return float(self.learning_rate * position_count**0.25)

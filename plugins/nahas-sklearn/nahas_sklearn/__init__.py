"""LightGBM as a Nahas trainer. `nahas_sklearn.estimator` wraps any scikit-learn regressor."""

from pydantic import Field

from nahas_core.plugin import Component, Options, hookimpl


class LightGBMOptions(Options):
    num_iterations: int = Field(default=1000, ge=1)
    """Maximum number of trees for each step."""
    early_stopping_rounds: int = Field(default=50, ge=0)
    """Stop after this many trees without a lower validation loss; 0 keeps all trees."""
    learning_rate: float = Field(default=0.03, gt=0, le=1)
    """Shrinkage of each tree."""
    num_leaves: int = Field(default=7, ge=2, le=131_072)
    """Maximum number of leaves in a tree."""
    min_data_in_leaf: int = Field(default=50, ge=1)
    """Minimum number of samples in a leaf."""
    feature_fraction: float = Field(default=1.0, gt=0, le=1)
    """Fraction of the inputs that each tree samples."""
    lambda_l2: float = Field(default=0.0, ge=0)
    """L2 penalty on the leaf values."""
    max_bin: int = Field(default=63, ge=2, le=65_535)
    """Maximum number of histogram bins for each input."""


@hookimpl
def nahas_trainers() -> list[Component]:
    summary = "Gradient-boosted trees on the flattened window, with early stopping"
    return [
        Component("lightgbm", "nahas_sklearn.boosting:LightGBMTrainer", LightGBMOptions, summary)
    ]

"""Config options of both normalizers."""

from typing import Literal

from pydantic import Field

from nahas_core.plugin import Options


class ScaleOptions(Options):
    scales: int = Field(default=4, ge=1, le=16)
    """The number of periods."""
    period_scaling: Literal["zscore", "raw"] = "zscore"
    """Channel scaling for period selection. With raw, the largest-scale channel dominates."""
    short_horizon: Literal["window_stats", "error", "legacy"] = "window_stats"
    """The policy for a period that is longer than the horizon."""
    short_center: Literal["last", "mean"] = "last"
    """Under window_stats, center on the last value or on the last period's mean."""

    def ablations(self) -> list[str]:
        ablation_values = {"period_scaling": "raw", "short_horizon": "legacy"}
        return [
            f"normalizer.{key} = {value}"
            for key, value in ablation_values.items()
            if getattr(self, key) == value
        ]


class EvoMSNOptions(ScaleOptions):
    predictor: Literal["linear", "mlp"] = "linear"
    """The model that predicts the future slices' statistics."""
    penalty: float = Field(default=0.1, gt=0)
    """The predictors' ridge penalty, per training sample."""
    learning_rate: float = Field(default=1e-4, gt=0)
    """The predictors' learning rate, for mlp training and online updates."""

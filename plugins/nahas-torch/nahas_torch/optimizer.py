"""The update rules, over all weights as one vector.

torch.optim places epsilon differently from the rules that all Nahas frameworks share.
"""

import torch
from torch import Tensor

from nahas_core.plugin import (
    ADAM_BETAS,
    OPTIMIZER_EPSILON,
    OPTIMIZER_MOMENTS,
    RMSPROP_RHO,
    TrainingSettings,
)


class Optimizer:
    def __init__(self, training: TrainingSettings, weight_count: int, device: torch.device) -> None:
        self._training = training
        # On the device, because a CUDA graph would freeze a Python integer.
        self.step_count = torch.zeros((), dtype=torch.float64, device=device)
        self.moments = {
            name: torch.zeros(weight_count, device=device)
            for name in OPTIMIZER_MOMENTS[training.optimizer]
        }

    def compute_update(self, gradient: Tensor, rate: float) -> Tensor:
        """Advance the moments and return the weight increment at `rate`, without weight decay."""
        training = self._training
        self.step_count += 1
        if training.clip_norm:
            norm = torch.linalg.vector_norm(gradient)
            gradient = gradient * (training.clip_norm / norm.clamp(min=training.clip_norm))
        if training.optimizer == "sgd":
            return self.moments["first"].mul_(training.momentum).sub_(rate * gradient)
        if training.optimizer == "rmsprop":
            second = self.moments["second"].lerp_(gradient.square(), 1 - RMSPROP_RHO)
            return -rate * gradient / (second + OPTIMIZER_EPSILON).sqrt()
        beta1, beta2 = ADAM_BETAS
        first = self.moments["first"].lerp_(gradient, 1 - beta1)
        second = self.moments["second"].lerp_(gradient.square(), 1 - beta2)
        correction = (1 - beta2**self.step_count).sqrt() / (1 - beta1**self.step_count)
        return (correction * -rate).float() * first / (second.sqrt() + OPTIMIZER_EPSILON)

"""The state of one forward pass: its output positions, dropout and gradient checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

_FLOAT32_ROUNDOFF = 2.0**-24


@dataclass
class ForwardContext:
    """The defaults describe a forward pass in inference mode."""

    dropout: float = 0.0
    generator: torch.Generator | None = None
    position_count: int = 1
    """The number of positions at the end of the window that need an output."""
    _checkpoints: list[tuple[Sequence[Tensor], Sequence[Tensor]]] = field(default_factory=list)

    def select_positions(self, sequence: Tensor) -> Tensor:
        """Return the output positions of [batch, time, feature]. A single one has no time axis."""
        return sequence[:, -1] if self.position_count == 1 else sequence[:, -self.position_count :]

    def apply_dropout(self, values: Tensor) -> Tensor:
        if not self.dropout:
            return values
        draws = torch.rand(values.shape, generator=self.generator, device=values.device)
        return values * draws.ge_(self.dropout).div_(1 - self.dropout)

    def add_checkpoint(self, *states: Tensor) -> Sequence[Tensor]:
        """Return detached copies of `states`, the only tensors that later operations may read."""
        detached_states = [state.detach().requires_grad_() for state in states]
        self._checkpoints.append((states, detached_states))
        return detached_states

    def compute_gradient(self, loss: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        """Return the gradient of `loss` with respect to `parameters`, as one vector.

        A recurrent network's gradient vanishes over time. Backpropagation stops at the first
        checkpoint whose gradient is below the float32 roundoff of the last checkpoint's.
        """
        parameter_count = len(parameters)
        segment_gradients, magnitudes = [], []
        for states, detached_states in reversed([((), ()), *self._checkpoints]):
            sources = [*parameters, *detached_states]
            gradients = torch.autograd.grad(loss, sources, materialize_grads=True)
            flat_gradients = [gradient.flatten() for gradient in gradients[:parameter_count]]
            segment_gradients.append(torch.cat(flat_gradients))
            if detached_states:
                state_gradient = torch.cat(gradients[parameter_count:], -1)
                magnitudes.append(state_gradient.abs().max())
                if magnitudes[-1] <= _FLOAT32_ROUNDOFF * magnitudes[0]:
                    break
                # A scalar surrogate loss, because `grad_outputs` makes PyTorch import SymPy.
                loss = (torch.cat([*states], -1) * state_gradient).sum()
        return sum(segment_gradients[1:], segment_gradients[0])

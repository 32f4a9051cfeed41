"""Conversion between the core's weight arrays and PyTorch's tensors."""

from collections.abc import Mapping

import torch
from torch import Tensor

from nahas_core.plugin import Weights


def read_tensors(tensors: Mapping[str, Tensor]) -> Weights:
    """Return copies of `tensors` with reversed axes: PyTorch's matrices are [output, input]."""
    return {name: tensor.detach().cpu().numpy().T.copy() for name, tensor in tensors.items()}


@torch.no_grad()
def write_tensors(tensors: Mapping[str, Tensor], arrays: Weights) -> None:
    """Copy `arrays` into `tensors` in place, so that a CUDA graph's addresses stay valid."""
    for name, tensor in tensors.items():
        tensor.copy_(torch.tensor(arrays[name].T))

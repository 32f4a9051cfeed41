"""Which of the visible GPUs the installed PyTorch has kernels for."""

import re
from collections.abc import Sequence

import torch

from nahas_core.plugin import NahasError

_ARCHITECTURE = re.compile(r"(sm|compute)_(\d+)(\d)([af]?)")


def has_kernels(capability: tuple[int, int], architectures: Sequence[str]) -> bool:
    """Return whether code built for `architectures` runs on a GPU.

    Args:
        capability: The GPU's compute capability, as (major, minor).
        architectures: Names as in `torch.cuda.get_arch_list()`: `sm_86` is binary code, and
            `compute_86` is PTX, which the driver compiles for any later GPU.
    """
    targets = [match for name in architectures if (match := _ARCHITECTURE.fullmatch(name))]
    if not targets:  # ROCm builds name no CUDA architecture, so there is nothing to compare.
        return True
    return any(_is_compatible(capability, target) for target in targets)


def _is_compatible(capability: tuple[int, int], target: re.Match[str]) -> bool:
    kind, major, minor, suffix = target.groups()
    target_capability = int(major), int(minor)
    if suffix == "a":  # architecture-specific code
        return capability == target_capability
    if kind == "compute" and not suffix:
        return capability >= target_capability
    return capability[0] == target_capability[0] and capability >= target_capability


def _list_visible_indices() -> range:
    return range(torch.cuda.device_count() if torch.cuda.is_available() else 0)


def list_supported_indices() -> list[int]:
    """Return the CUDA indices of the visible GPUs that PyTorch has kernels for."""
    return [
        index
        for index in _list_visible_indices()
        if has_kernels(torch.cuda.get_device_capability(index), torch.cuda.get_arch_list())
    ]


def explain_missing_gpu() -> str:
    """Return the cause and the fix, for when `list_supported_indices` is empty."""
    descriptions = []
    for index in _list_visible_indices():
        major, minor = torch.cuda.get_device_capability(index)
        name = torch.cuda.get_device_name(index)
        descriptions.append(f"{name} (compute capability {major}.{minor})")
    if not descriptions:
        return f"torch {torch.__version__} finds no GPU. Use cpu or auto, or run `nahas doctor`."
    return (
        f"torch {torch.__version__} has no kernels for {', '.join(descriptions)}; it was built for "
        f"{', '.join(torch.cuda.get_arch_list())}. Install a build for this GPU, or use cpu."
    )


def select_device(device_type: str) -> torch.device:
    """Return the CPU, or the first supported GPU if `device_type` is `cuda`."""
    if device_type == "cpu":
        return torch.device("cpu")
    indices = list_supported_indices()
    if not indices:
        raise NahasError(f"train.device is cuda, but {explain_missing_gpu()}")
    return torch.device("cuda", indices[0])

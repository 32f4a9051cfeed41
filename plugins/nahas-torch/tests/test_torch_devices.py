"""Device selection, against mock GPUs."""

import pytest
import torch

from nahas_core import NahasError
from nahas_core.models.networks.trainer import select_device as resolve_device
from nahas_torch.backend import TorchBackend
from nahas_torch.devices import has_kernels, select_device

PASCAL_GPU = ("GTX 1080", (6, 1))
ADA_GPU = ("RTX 4090", (8, 9))


def mock_gpus(monkeypatch, *gpus):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: gpus[index][0])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: gpus[index][1])
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "sm_90"])


@pytest.mark.parametrize(
    ("capability", "architecture", "expected"),
    [
        ((7, 5), "sm_75", True),
        ((7, 0), "sm_75", False),
        ((8, 9), "sm_86", True),
        ((9, 0), "sm_86", False),
        ((12, 0), "compute_90", True),
        ((8, 6), "compute_90", False),
        ((10, 0), "sm_100a", True),
        ((10, 3), "sm_100a", False),
        ((10, 3), "sm_100f", True),
        ((12, 0), "compute_100f", False),
        ((9, 4), "gfx942", True),
    ],
)
def test_kernel_compatibility_follows_cuda_rules(capability, architecture, expected):
    assert has_kernels(capability, [architecture]) is expected


@pytest.mark.parametrize(("gpu", "expected"), [(PASCAL_GPU, "cpu"), (ADA_GPU, "cuda")])
def test_auto_selects_a_gpu_only_if_it_has_kernels(monkeypatch, gpu, expected):
    mock_gpus(monkeypatch, gpu)
    assert resolve_device(TorchBackend(), "auto") == expected


def test_unsupported_first_gpu_is_skipped(monkeypatch):
    mock_gpus(monkeypatch, PASCAL_GPU, ADA_GPU)
    assert select_device("cuda") == torch.device("cuda", 1)


def test_cuda_error_names_the_capability_and_the_built_architectures(monkeypatch):
    mock_gpus(monkeypatch, PASCAL_GPU)
    with pytest.raises(NahasError, match=r"GTX 1080 \(compute capability 6\.1\).*sm_75"):
        select_device("cuda")

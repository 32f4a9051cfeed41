"""GPU discovery against a fake CUDA driver, and the environment of worker processes."""

import subprocess
import sys

import pytest

from nahas_core.contracts.engines import GpuDevice, WorkerSpec
from nahas_core.workers import hardware
from nahas_core.workers.engines import local

SLOW_GPU = GpuDevice("GPU-00000000-0000-0000-0000-0000000000aa", "slow", 1)
FAST_GPU = GpuDevice("GPU-01234567-89ab-cdef-0123-456789abcdef", "fast", 1)


class FakeCudaDriver:
    """Exposes `gpus`, with device handles that differ from their indices."""

    def __init__(self, gpus):
        self.gpus = gpus

    def cuInit(self, flags):
        return 0 if self.gpus else 100  # CUDA_ERROR_NO_DEVICE

    def cuDeviceGetCount(self, count):
        count[0] = len(self.gpus)
        return 0

    def cuDeviceGet(self, device, index):
        device[0] = index + 10
        return 0

    def cuDeviceGetUuid_v2(self, buffer, device):
        buffer.raw = bytes.fromhex(self.gpus[device.value - 10].id[4:].replace("-", ""))
        return 0


@pytest.mark.parametrize("expected", [[FAST_GPU, SLOW_GPU], [FAST_GPU], []])
def test_cuda_decides_visibility_and_order_of_gpus(monkeypatch, expected):
    driver = FakeCudaDriver(expected)
    monkeypatch.setattr(hardware, "_query_nvml_gpus", lambda: [SLOW_GPU, FAST_GPU])
    monkeypatch.setattr(hardware, "_query_cuda_uuids", lambda: hardware.read_cuda_uuids(driver))
    assert hardware.list_visible_gpus() == expected


def test_no_gpu_is_visible_without_the_cuda_library(monkeypatch, tmp_path):
    monkeypatch.setattr(hardware, "_query_nvml_gpus", lambda: [SLOW_GPU])
    monkeypatch.setattr(hardware, "_CUDA_LIBRARY", str(tmp_path / "missing.so"))
    assert hardware.list_visible_gpus() == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [("MALLOC_MMAP_THRESHOLD_", "33554432"), ("MALLOC_TRIM_THRESHOLD_", "1073741824")],
)
def test_worker_allocator_thresholds_override_inherited_values(monkeypatch, name, expected):
    monkeypatch.setenv(name, "65536")
    command = [sys.executable, "-c", f"import os; print(os.environ['{name}'])"]
    output = subprocess.check_output(command, env=local._build_environment(WorkerSpec()), text=True)
    assert output.strip() == expected

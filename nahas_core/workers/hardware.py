"""The cores and GPUs that this process may use."""

import ctypes
import os
import subprocess
import sys
from uuid import UUID

from nahas_core.contracts.engines import GpuDevice
from nahas_core.contracts.errors import NahasError

_CUDA_LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_CUDA_TIMEOUT_SECONDS = 60


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def list_visible_gpus() -> list[GpuDevice]:
    """Return the GPUs that CUDA exposes to this process, in CUDA's order, identified by UUID.

    NVML numbers GPUs by PCI bus and CUDA by speed, so only the CUDA driver can resolve the indices
    in CUDA_VISIBLE_DEVICES.
    """
    gpus = {gpu.id: gpu for gpu in _query_nvml_gpus()}
    if not gpus:
        return []
    return [gpus[uuid] for uuid in _query_cuda_uuids() if uuid in gpus]


def _query_nvml_gpus() -> list[GpuDevice]:
    """Return every GPU of the machine, whatever CUDA_VISIBLE_DEVICES is."""
    import pynvml as nvml

    try:
        nvml.nvmlInit()
        try:
            handles = map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
            return [
                GpuDevice(
                    nvml.nvmlDeviceGetUUID(handle),
                    nvml.nvmlDeviceGetName(handle),
                    nvml.nvmlDeviceGetMemoryInfo(handle).free,
                )
                for handle in handles
            ]
        finally:
            nvml.nvmlShutdown()
    except nvml.NVMLError:
        return []


def _query_cuda_uuids() -> list[str]:
    """Run `read_cuda_uuids` in a subprocess.

    Initializing CUDA here would freeze CUDA_VISIBLE_DEVICES for the caller's process and make CUDA
    unusable in its forks.
    """
    command = [sys.executable, "-P", "-m", __name__, _CUDA_LIBRARY]
    try:
        process = subprocess.run(
            command, capture_output=True, text=True, timeout=_CUDA_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise NahasError(
            f"The CUDA driver did not list its GPUs within {_CUDA_TIMEOUT_SECONDS} s. "
            "Check the driver with `nvidia-smi`."
        ) from None
    return process.stdout.split()


def read_cuda_uuids(driver: ctypes.CDLL) -> list[str]:
    """Return the UUIDs of the devices that the CUDA `driver` library exposes, in its order."""
    device_count = ctypes.c_int()
    # Each driver function returns 0 on success. cuInit fails when no device is visible.
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.pointer(device_count)):
        return []
    uuids = []
    for index in range(device_count.value):
        device, buffer = ctypes.c_int(), ctypes.create_string_buffer(16)
        status = driver.cuDeviceGet(ctypes.pointer(device), index)
        if status == 0 and driver.cuDeviceGetUuid_v2(buffer, device) == 0:
            uuids.append(f"GPU-{UUID(bytes=buffer.raw)}")
    return uuids


if __name__ == "__main__":
    print(*read_cuda_uuids(ctypes.CDLL(sys.argv[1])))

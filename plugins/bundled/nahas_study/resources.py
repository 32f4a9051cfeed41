"""Allocation of worker slots and GPU memory to jobs. This module starts no process."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from nahas_core.plugin import GpuDevice

#: GPU memory that a framework allocates before it builds a network.
CONTEXT_BYTES = 600 << 20
MEMORY_MARGIN = 1.25


@dataclass(frozen=True)
class ResourceRequest:
    """The interpreter and GPU memory that a job requires."""

    python: str | None = None
    gpu_bytes: int = 0
    """The estimated GPU memory of the network; zero for a CPU job."""
    family: str = ""
    """Jobs of one family use the same correction factor for `gpu_bytes`."""
    exclusive: bool = False
    """Whether the job must be the only one running."""


@dataclass(eq=False)
class WorkerSlot:
    """A worker process slot.

    `reserved_bytes` stays allocated while idle because frameworks cache GPU memory.
    """

    python: str | None
    gpu: GpuDevice | None
    reserved_bytes: int = 0
    active_request: ResourceRequest | None = None


@dataclass
class ResourceAllocator:
    """Assigns requests to at most `workers` slots, within the free memory of `gpus`."""

    workers: int
    gpus: Sequence[GpuDevice] = ()
    slots: list[WorkerSlot] = field(default_factory=list)
    _corrections: dict[str, float] = field(default_factory=dict)

    def estimate_bytes(self, request: ResourceRequest) -> int:
        """Return the GPU bytes to reserve for `request`, including context and margin."""
        if not request.gpu_bytes:
            return 0
        estimate = request.gpu_bytes * self._corrections.get(request.family, 1)
        return int(MEMORY_MARGIN * (CONTEXT_BYTES + estimate))

    def is_satisfiable(self, request: ResourceRequest) -> bool:
        """Return whether `request` fits on the largest GPU, ignoring `MEMORY_MARGIN`."""
        max_free_bytes = max((gpu.free_bytes for gpu in self.gpus), default=0)
        return not request.gpu_bytes or CONTEXT_BYTES + request.gpu_bytes <= max_free_bytes

    def record_peak(self, request: ResourceRequest, peak_bytes: int) -> None:
        """Raise the correction factor of `request.family` to cover the measured `peak_bytes`."""
        ratio = peak_bytes / request.gpu_bytes
        self._corrections[request.family] = max(ratio, self._corrections.get(request.family, 0))

    def allocate_slot(self, request: ResourceRequest) -> tuple[WorkerSlot, list[WorkerSlot]] | None:
        """Return a slot for `request` and the idle slots to close, or None if it must wait."""
        active_requests = [slot.active_request for slot in self.slots if slot.active_request]
        if len(active_requests) >= self.workers or (
            active_requests and any(other.exclusive for other in (request, *active_requests))
        ):
            return None
        gpu, required_bytes, available_bytes = None, self.estimate_bytes(request), 0
        if required_bytes:
            required_bytes = min(required_bytes, max(device.free_bytes for device in self.gpus))
            eligible_gpus = [
                device
                for device in self.gpus
                if self._get_available_bytes(device) >= required_bytes
            ]
            if not eligible_gpus:
                return None
            gpu = min(
                eligible_gpus,
                key=lambda device: (
                    self._count_active_jobs(device),
                    -self._get_available_bytes(device),
                ),
            )
            available_bytes = self._get_available_bytes(gpu)
        idle_slots = [slot for slot in self.slots if not slot.active_request]
        reusable_slots = (
            peer
            for peer in idle_slots
            if (peer.python, peer.gpu) == (request.python, gpu)
            and peer.reserved_bytes <= available_bytes
        )
        slot = None if request.exclusive else next(reusable_slots, None)
        if slot is None:
            self.slots.append(slot := WorkerSlot(request.python, gpu))
        slot.active_request, slot.reserved_bytes = request, max(slot.reserved_bytes, required_bytes)

        evicted_slots = []
        for other in sorted(idle_slots, key=lambda peer: peer.gpu != gpu):
            total_reserved_bytes = sum(
                peer.reserved_bytes for peer in self.slots if peer.gpu == gpu
            )
            is_overcommitted = (
                gpu is not None and other.gpu == gpu and total_reserved_bytes > gpu.free_bytes
            )
            if other is not slot and (
                request.exclusive or is_overcommitted or len(self.slots) > self.workers
            ):
                self.slots.remove(other)
                evicted_slots.append(other)
        return slot, evicted_slots

    def _get_available_bytes(self, gpu: GpuDevice) -> int:
        return gpu.free_bytes - sum(
            slot.reserved_bytes for slot in self.slots if slot.gpu == gpu and slot.active_request
        )

    def _count_active_jobs(self, gpu: GpuDevice) -> int:
        return sum(slot.gpu == gpu and slot.active_request is not None for slot in self.slots)

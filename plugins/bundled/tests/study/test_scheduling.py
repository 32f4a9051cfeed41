"""Resource allocation and scheduling on fake GPU inventories."""

from dataclasses import replace

import pytest
from hypothesis import given, strategies as st
from support import install_plugin, simulate_frame

import nahas_core as nahas
from nahas_core.plugin import GpuDevice
from nahas_core.workers.engines import local
from nahas_study.resources import ResourceAllocator, ResourceRequest

GIB = 1 << 30
GPUS = [GpuDevice("GPU-aa", "small", 4 * GIB), GpuDevice("GPU-bb", "large", 16 * GIB)]


def allocate_until_full(allocator, request):
    return [
        slot.gpu and slot.gpu.name
        for slot, _ in iter(lambda: allocator.allocate_slot(request), None)
    ]


def test_jobs_per_gpu_match_memory_estimate_with_margin():
    # 1.25 × (0.6 + 2) GiB a job: one fits in 4 GiB and four in 16.
    allocator = ResourceAllocator(99, GPUS)
    gpu_names = allocate_until_full(allocator, ResourceRequest(gpu_bytes=2 * GIB))
    assert sorted(gpu_names) == ["large"] * 4 + ["small"]


def test_jobs_are_balanced_across_gpus():
    gpu_names = allocate_until_full(ResourceAllocator(2, GPUS), ResourceRequest(gpu_bytes=GIB))
    assert sorted(gpu_names) == ["large", "small"]


def test_cpu_jobs_are_assigned_no_gpu():
    assert allocate_until_full(ResourceAllocator(3, GPUS), ResourceRequest()) == [None] * 3


def test_measured_peak_raises_or_lowers_memory_estimate():
    request = ResourceRequest(gpu_bytes=2 * GIB, family="torch lstm")
    for peaks, expected_job_count in (([GIB], 10), ([5 * GIB, GIB], 2), ([40 * GIB], 1)):
        allocator = ResourceAllocator(99, GPUS)
        for peak_bytes in peaks:
            allocator.record_peak(request, peak_bytes)
        assert len(allocate_until_full(allocator, request)) == expected_job_count


REQUESTS = st.builds(
    ResourceRequest, st.sampled_from([None, "a"]), st.integers(0, 15).map(GIB.__mul__)
)


@given(
    st.lists(st.tuples(REQUESTS, st.booleans(), st.integers(0, 9)), max_size=40), st.integers(1, 6)
)
def test_allocation_never_exceeds_gpu_memory_or_worker_count(events, workers):
    allocator = ResourceAllocator(workers, GPUS)
    for request, exclusive, slot_index in events:
        request = replace(request, exclusive=exclusive and slot_index < 2)
        while not (allocation := allocator.allocate_slot(request)):
            active_slots = [slot for slot in allocator.slots if slot.active_request]
            active_slots[slot_index % len(active_slots)].active_request = None
        assert allocation[0].python == request.python
        assert len(allocator.slots) <= (1 if request.exclusive else workers)
        for gpu in GPUS:
            assert (
                sum(slot.reserved_bytes for slot in allocator.slots if slot.gpu == gpu)
                <= gpu.free_bytes
            )


def test_idle_worker_is_reused():
    allocator = ResourceAllocator(2, GPUS)
    slot, _ = allocator.allocate_slot(ResourceRequest("a", GIB))
    slot.active_request = None
    assert allocator.allocate_slot(ResourceRequest("a", 2 * GIB)) == (slot, [])


FAKE_GPU_PLUGIN_SOURCE = """
import os
import numpy as np
from nahas_core.plugin import Framework, HostDataset, OptimizerState, hookimpl

class FakeGpuBackend:
    device = "cuda"
    def get_versions(self): return {"visible_gpus": os.environ.get("CUDA_VISIBLE_DEVICES", "all")}
    def list_gpus(self): return ["fake GPU"]
    def pop_peak_gpu_bytes(self): return 123
    def create_network(self, spec, weights):
        self.task = spec.task
        return self
    def load(self, examples): return HostDataset(self, examples, self.task)
    def predict(self, inputs, position_count): return np.zeros((len(inputs), position_count))
    def describe(self): return {}
    def get_weights(self): return {}
    def get_optimizer_state(self): return OptimizerState(0, {"first": {}, "second": {}})
    def set_weights(self, weights): pass
    def set_optimizer_state(self, state): pass

@hookimpl
def nahas_trainers():
    return [Framework("fake", FakeGpuBackend)]
"""


def test_worker_is_assigned_one_gpu_and_oversized_job_is_rejected(site, monkeypatch, home):
    install_plugin(site, "fake", FAKE_GPU_PLUGIN_SOURCE)
    monkeypatch.setattr(local, "list_visible_gpus", lambda: GPUS)
    settings = {"train": {"framework": "fake", "epochs": 0}, "window.size": 12}
    settings |= {"split.folds": 1, "study": {"workers": 2, "seeds": [0, 1]}}
    with pytest.raises(nahas.NahasError, match=r"No job fits.*large has 16.0 GiB.*batch_size"):
        nahas.study(simulate_frame(), settings | {"train.batch_size": 10**6})
    assert not home.exists()
    result = nahas.study(
        simulate_frame(), settings | {"study.grid": {"train.batch_size": [64, 10**6]}}
    )
    runs = [*map(nahas.show, result.leaderboard[0].runs)]
    assert {run.versions["visible_gpus"] for run in runs} == {"GPU-aa", "GPU-bb"}
    assert (result.jobs.done, result.jobs.failed, runs[0].timing.gpu_peak_bytes) == (2, 2, 123)

"""Memory-mapped arrays, in a run, through a pipe and in the store."""

import io
import os

import numpy as np
import psutil
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra import numpy as numpy_strategies
from support import run_pipeline, simulate_candles

from nahas_core import NahasError
from nahas_core.contracts import mapped_arrays
from nahas_core.contracts.bundle import Bundle
from nahas_core.workers.protocol import receive_bundle, send_bundle

LARGE_SHAPE = (mapped_arrays.MIN_MAPPED_BYTES // 8 // 1000 + 1, 1000)


def test_released_array_leaves_resident_memory_and_keeps_its_values():
    array = mapped_arrays.allocate_array(LARGE_SHAPE, np.float64)
    array[:] = 3
    resident_bytes = psutil.Process().memory_info().rss
    mapped_arrays.release_mapped_pages()
    assert resident_bytes - psutil.Process().memory_info().rss > 0.9 * array.nbytes
    assert (array == 3).all()


def test_full_temporary_directory_is_reported(monkeypatch):
    def fail_allocation(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", fail_allocation)
    with pytest.raises(NahasError, match="point TMPDIR"):
        mapped_arrays.allocate_array(LARGE_SHAPE, np.float64)


def test_mapping_does_not_change_a_run(monkeypatch):
    settings = {"distribution.method": "conformal", "window.horizon": 200}
    expected = run_pipeline(simulate_candles(2500), settings)
    monkeypatch.setattr(mapped_arrays, "MIN_MAPPED_BYTES", 1)
    output = run_pipeline(simulate_candles(2500), settings)
    assert output.test.to_bundle().to_bytes() == expected.test.to_bundle().to_bytes()
    assert output.result.distribution == expected.result.distribution


def test_large_array_crosses_a_pipe_whole_or_not_at_all():
    large = np.arange(np.prod(LARGE_SHAPE)).reshape(LARGE_SHAPE).T
    pipe = io.BytesIO()
    send_bundle(pipe, Bundle({"large": large, "small": np.ones(2)}, {"layouts": 1}))
    received = receive_bundle(io.BytesIO(pipe.getvalue()))
    assert np.array_equal(received.arrays["large"], large)
    assert received.arrays["small"].tolist() == [1, 1]
    assert received.info == {"layouts": 1}
    assert receive_bundle(io.BytesIO(pipe.getvalue()[:-1])) is None


@given(
    st.dictionaries(
        st.text("aé/0.", min_size=1),
        numpy_strategies.arrays(
            st.sampled_from(["bool", "uint8", "int64", "float32", "float64"]),
            numpy_strategies.array_shapes(min_dims=0, min_side=0),
        ),
    )
)
def test_chunks_are_readable_by_safetensors(arrays):
    bundle = Bundle({name: array.T for name, array in arrays.items()}, {"key": "é"})
    assert Bundle.from_bytes(b"".join(bundle.iterate_chunks())).to_bytes() == bundle.to_bytes()

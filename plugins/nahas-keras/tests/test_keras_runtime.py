"""Behavior that depends on process startup. Each test starts a new process."""

import json
import os
import subprocess
import sys

import pytest

SCRIPT_PREFIX = """
from nahas_core.plugin import Registry, TransformerOptions
from nahas_core.testing.frameworks import create_network_spec, create_random_weights

def build_network():
    spec = create_network_spec(TransformerOptions(width=4), device="cpu")
    backend = Registry().get("trainer", "keras").load()()
    return backend.create_network(spec, create_random_weights(spec))
"""


def run_script(code, **variables):
    command = [sys.executable, "-c", SCRIPT_PREFIX + code]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_registering_imports_no_framework():
    process = run_script("""
import sys
print(Registry().get("trainer", "tensorflow").name, {"keras", "tensorflow"} & sys.modules.keys())
""")
    assert process.stdout == "tensorflow set()\n", process.stderr


def test_user_keras_settings_are_overridden_but_not_modified(tmp_path):
    settings = json.dumps({"backend": "jax", "floatx": "float16"})
    (tmp_path / "keras.json").write_text(settings)
    code = """
import os
print(build_network().get_weights()["head.bias"].dtype, os.environ["KERAS_BACKEND"])
"""
    process = run_script(code, KERAS_HOME=str(tmp_path), KERAS_BACKEND="torch")
    assert process.stdout == "float32 torch\n", process.stderr
    assert (tmp_path / "keras.json").read_text() == settings


def test_keras_on_another_backend_is_rejected():
    # Every other backend needs a framework that is not installed beside this one.
    process = run_script("""
import keras
keras.config.backend = lambda: "jax"
build_network()
""")
    assert "NahasError: This process has already imported Keras on jax" in process.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size from procfs")
def test_memory_is_bounded_over_many_networks():
    process = run_script("""
import mmap, pathlib
for _ in range(16):
    build_network()
    print(int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE)
""")
    sizes = list(map(int, process.stdout.split()))
    assert len(sizes) == 16, process.stderr
    # If TensorFlow caches them, the kernels of these twelve networks take about 30 MB.
    assert sizes[-1] - sizes[3] < 10e6

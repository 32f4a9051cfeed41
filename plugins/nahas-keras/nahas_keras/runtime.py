"""Importing Keras on TensorFlow, and the settings that hold for the whole process.

The other modules take `keras` and `tf` from here, so that neither is imported any other way.
"""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator

from nahas_core.plugin import NahasError

__all__ = ["configure_runtime", "keras", "tf"]

_HINT = "Use the local engine, which gives Nahas a process of its own."


@contextlib.contextmanager
def _override_environment(**values: str) -> Iterator[None]:
    previous_values = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(previous_values)


_imported_by_caller = "keras" in sys.modules
with _override_environment(
    KERAS_BACKEND="tensorflow", TF_CPP_MIN_LOG_LEVEL=os.environ.get("TF_CPP_MIN_LOG_LEVEL", "1")
):
    import keras  # type: ignore[import-untyped]
    import tensorflow as tf  # type: ignore[import-untyped]

if keras.config.backend() != "tensorflow":
    raise NahasError(
        f"This process has already imported Keras on {keras.config.backend()}, and Nahas needs it "
        f"on tensorflow. {_HINT}"
    )
if not _imported_by_caller:
    keras.config.set_floatx("float32")  # keras.json may set another dtype


def configure_runtime(device: str) -> None:
    """Configure TensorFlow for `device`. Some settings are fixed by its first operation."""
    if other_dtypes := {keras.config.floatx(), keras.config.dtype_policy().name} - {"float32"}:
        raise NahasError(
            f"This process has set Keras to {min(other_dtypes)}, and Nahas needs float32. {_HINT}"
        )
    try:
        # Sums that are split over threads round differently, so results would depend on the cores.
        tf.config.threading.set_intra_op_parallelism_threads(1)
    except RuntimeError:
        warnings.warn(
            "TensorFlow was already running, so results may depend on the number of cores. "
            + _HINT,
            stacklevel=2,
        )
    # Also for a network on the CPU, or TensorFlow takes all memory of every visible GPU.
    for gpu in tf.config.list_physical_devices("GPU"):
        with contextlib.suppress(RuntimeError):
            tf.config.experimental.set_memory_growth(gpu, True)
    if device == "cuda":
        # The GPU would otherwise round to 10 bits and select nondeterministic kernels.
        tf.config.experimental.enable_tensor_float_32_execution(False)
        tf.config.experimental.enable_op_determinism()
    # TensorFlow caches kernels for every variable ever created, megabytes per network, and
    # models are reference cycles. This frees both; networks that are still in use keep working.
    keras.backend.clear_session()

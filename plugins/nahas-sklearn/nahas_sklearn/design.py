"""Normalized windows as the two-dimensional arrays that tabular models take."""

import numpy as np

from nahas_core.plugin import Examples, Float32Array, Floats, NahasError

_MAX_VALUE_COUNT = 1 << 30


def flatten_windows(inputs: Floats) -> Float32Array:
    """Map [sample, time, channel] to [sample, channel × time], with each channel oldest first."""
    return inputs.transpose(0, 2, 1).reshape(len(inputs), -1).astype(np.float32)


def build_design_matrix(examples: Examples) -> tuple[Float32Array, Floats]:
    """Return the [sample, feature] inputs and the [sample, step] targets of `examples`."""
    first_batch = examples.batch(slice(1))
    if (view_count := first_batch.mix.shape[1]) > 1:
        raise NahasError(
            f"This model takes one view of a window, and the normalizer gives {view_count}. "
            "Set normalizer.name to local or global."
        )
    shape = len(examples), first_batch.inputs.size
    if shape[0] * shape[1] > _MAX_VALUE_COUNT:
        raise NahasError(
            f"This model takes at most {_MAX_VALUE_COUNT:,} values (samples × window.size × "
            f"channels); got {shape[0] * shape[1]:,}. Use a smaller window.size or fewer rows."
        )
    inputs, targets, start_index = np.empty(shape, np.float32), [], 0
    for batch in examples:
        stop_index = start_index + len(batch.target)
        inputs[start_index:stop_index] = flatten_windows(batch.inputs[:, 0])
        targets.append(batch.target)
        start_index = stop_index
    return inputs, np.vstack(targets)

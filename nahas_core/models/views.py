"""Application of one model to every view of a batch."""

from collections.abc import Callable

import numpy as np

from nahas_core.contracts.arrays import Floats


def predict_by_view(predict: Callable[[Floats], Floats], inputs: Floats) -> Floats:
    """Map inputs[batch, view, time, channel] to outputs[batch, view, step] with `predict`."""
    batch_size, view_count, *window_shape = inputs.shape
    return np.reshape(
        predict(inputs.reshape(batch_size * view_count, *window_shape)),
        (batch_size, view_count, -1),
    )

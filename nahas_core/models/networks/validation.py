"""Checks on native architectures, whose modules are third-party code."""

import numpy as np

from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.networks import Network, NetworkSpec

_RELATIVE_TOLERANCE = 1e-6


def get_feature_count(spec: NetworkSpec, output: object, batch_size: int) -> int:
    """Return the feature count of a native module, or raise if its output has another shape.

    Args:
        spec: The network that the module belongs to.
        output: What the module returned for a batch of windows.
        batch_size: The number of windows in that batch.
    """
    shape = tuple(getattr(output, "shape", ()))
    is_valid = len(shape) == 3 and shape[1] == spec.task.window
    if not spec.is_causal:
        is_valid = is_valid or len(shape) == 2
    if not is_valid or shape[0] != batch_size:
        expected = "[batch, time, feature]" if spec.is_causal else "[batch, feature]"
        actual = f"shape {list(shape)}" if shape else f"a {type(output).__name__}"
        raise NahasError(
            f"The network {spec.architecture.name} must map [batch, time, channel] to "
            f"{expected}; got {actual} for shape {[batch_size, *spec.window_shape]}."
        )
    return int(shape[-1])


def validate_causality(network: Network, spec: NetworkSpec) -> None:
    """Raise if an output of `network` depends on other windows of its batch, or on later bars.

    A prediction batch contains later windows, so either dependence is look-ahead.
    """
    rng, position_count = np.random.default_rng(0), spec.task.position_count
    batches = rng.standard_normal((2, 3, *spec.input_shape), np.float32)
    shared_bar_count = spec.task.window - position_count + 1
    batches[1, 1, :shared_bar_count] = batches[0, 1, :shared_bar_count]
    weights = network.get_weights()
    # A zero output layer would hide the features.
    probe_kernel = rng.standard_normal(weights["head.kernel"].shape, np.float32)
    network.set_weights({**weights, "head.kernel": probe_kernel})
    expected, actual = (network.predict(batch, position_count) for batch in batches)
    network.set_weights(weights)
    difference = np.abs(actual - expected)[1, : spec.output_count].max()
    if difference > _RELATIVE_TOLERANCE * np.abs(expected).max():
        raise NahasError(
            f"The network {spec.architecture.name} is not causal: in inference mode, an output "
            "changes with later bars, with the other windows of the batch, or between calls. "
            "Check for batch_first=False, batch statistics and dropout that is always active."
        )

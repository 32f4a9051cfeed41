"""The rule for a pretrained model: only the bars after its pretraining data can support a label."""

from collections.abc import Callable

from nahas_core.data.splits import MIN_SAMPLES
from nahas_core.evaluation.forecasts import Forecasts


def check_pretraining_overlap(
    forecasts: Forecasts, has_same_label: Callable[[Forecasts], bool]
) -> str:
    """Return why a favorable label of `forecasts` is suspect, or an empty string.

    `has_same_label` returns whether a subset of `forecasts` gets that label by itself.
    """
    if forecasts.pretraining_end is None:
        return ""
    is_seen = forecasts.times[:, 0] < forecasts.pretraining_end
    later_keys = forecasts.keys[~is_seen]
    if not is_seen.any() or (
        len(later_keys) >= MIN_SAMPLES and has_same_label(forecasts.select_samples(later_keys))
    ):
        return ""
    return (
        f"{is_seen.sum():,} of the {len(is_seen):,} test samples may be in the model's pretraining "
        "data, and the result does not hold without them. Test on bars after its release."
    )

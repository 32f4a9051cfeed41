"""Period selection by FFT, and the ensemble weight of each period."""

import numpy as np

from nahas_core.plugin import Floats, Int64Array, NahasError, Samples
from nahas_evomsn.slices import RELATIVE_TOLERANCE, standardize


def select_dominant_bins(train: Samples, bin_count: int, use_z_scores: bool) -> Int64Array:
    """Return the `bin_count` nonzero FFT bins of largest magnitude that have distinct periods.

    Magnitudes are summed over the windows and channels of `train`. With `use_z_scores`, each
    channel of each window is standardized first.
    """
    window_length = train.task.window
    spectrum = np.zeros(window_length // 2 + 1)
    for sample_index in train.chunks():
        windows = train.windows(sample_index).inputs.transpose(0, 2, 1)
        values = standardize(windows) if use_z_scores else windows
        spectrum += np.abs(np.fft.rfft(values)).sum(axis=(0, 1))
    ranked_bins = 1 + np.argsort(-spectrum[1:], kind="stable")
    _, unique_indices = np.unique(window_length // ranked_bins, return_index=True)
    if len(unique_indices) < bin_count:
        raise NahasError(
            f"A window of {window_length} bars has only {len(unique_indices)} distinct periods. "
            f"Lower normalizer.scales from {bin_count}, or raise window.size."
        )
    return np.asarray(ranked_bins[np.sort(unique_indices)[:bin_count]])


def compute_view_weights(target: Floats, bins: Int64Array) -> Floats:
    """Return [batch, view]: the FFT magnitudes of `target` at `bins`, normalized to sum to 1.

    A window whose magnitudes are all negligible gets equal weights.
    """
    magnitudes = np.abs(np.fft.rfft(target - target[:, -1:]))[:, bins]
    magnitudes[magnitudes.sum(axis=1) <= RELATIVE_TOLERANCE * np.abs(target).sum(axis=1)] = 1
    return np.asarray(magnitudes / magnitudes.sum(axis=1, keepdims=True))

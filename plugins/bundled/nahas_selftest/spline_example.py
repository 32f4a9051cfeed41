"""The flexibility example: smoothing splines fitted to a known function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.interpolate import make_smoothing_spline

from nahas_core.plugin import Floats, Progress
from nahas_selftest.bias_variance import SweepPoint, decompose_error

NOISE_STD = 1.5
_POINT_COUNT, _TEST_COUNT, _HELD_OUT_COUNT = 300, 90, 5000
_SMOOTHING_VALUES = np.logspace(3, -5, 60)


def _compute_true_mean(x: Floats) -> Floats:
    return np.asarray(4 + 0.3 * x + 3 * np.sin(x))


def _compute_mse(predicted: Floats, observed: Floats) -> float:
    return float(((predicted - observed) ** 2).mean())


def run_spline_example(
    refits: int, progress: Progress
) -> tuple[list[SweepPoint], list[SweepPoint]]:
    """Return three fits on one train/test split, and a sweep of λ scored on new points.

    `refits` is the number of noise samples for the bias-variance decomposition. `progress` is
    called after each λ.
    """
    rng = np.random.default_rng(7)
    x = np.sort(rng.uniform(0, 10, _POINT_COUNT))
    y = _compute_true_mean(x) + rng.normal(0, NOISE_STD, _POINT_COUNT)
    test_indices = np.random.RandomState(7).permutation(_POINT_COUNT)[:_TEST_COUNT]
    x_train, y_train = np.delete(x, test_indices), np.delete(y, test_indices)
    fits: dict[str, Callable[[Floats], Any]] = {
        "line": np.polynomial.Polynomial.fit(x_train, y_train, 1),
        **{
            f"λ = {smoothing:g}": make_smoothing_spline(x_train, y_train, lam=smoothing)
            for smoothing in (0.5, 1e-4)
        },
    }
    examples = [
        SweepPoint(
            value=name,
            train_mse=_compute_mse(fit(x_train), y_train),
            test_mse=_compute_mse(fit(x[test_indices]), y[test_indices]),
        )
        for name, fit in fits.items()
    ]

    held_out_x = rng.uniform(0, 10, _HELD_OUT_COUNT)
    held_out_y = _compute_true_mean(held_out_x) + rng.normal(0, NOISE_STD, _HELD_OUT_COUNT)
    # Each refit has new noise at the same x, in training and in test.
    samples = _compute_true_mean(x_train) + rng.normal(0, NOISE_STD, (refits, len(x_train)))
    observed = _compute_true_mean(held_out_x) + rng.normal(0, NOISE_STD, (refits, _HELD_OUT_COUNT))
    sweep = []
    for smoothing in _SMOOTHING_VALUES:
        fit = make_smoothing_spline(x_train, y_train, lam=smoothing)
        refit_predictions = make_smoothing_spline(x_train, samples.T, lam=smoothing)(held_out_x).T
        sweep.append(
            SweepPoint(
                value=float(smoothing),
                train_mse=_compute_mse(fit(x_train), y_train),
                test_mse=_compute_mse(fit(held_out_x), held_out_y),
                decomposition=decompose_error(
                    refit_predictions, _compute_true_mean(held_out_x), observed, NOISE_STD**2
                ),
            )
        )
        progress("Splines", len(sweep), len(_SMOOTHING_VALUES))
    return examples, sweep

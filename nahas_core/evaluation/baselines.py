"""Baseline point forecasts that need no fitted model."""

import numpy as np

from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.components import Component
from nahas_core.contracts.options import Options
from nahas_core.contracts.samples import Samples, compute_bar_returns, get_return_unit


def forecast_persistence(options: Options, samples: Samples) -> Floats:
    """Return the naive forecast [sample, step]: the last value of each of `samples`, repeated."""
    return np.repeat(samples.last[:, None], samples.task.horizon, axis=1)


def forecast_moving_average(options: Options, samples: Samples) -> Floats:
    """Return the mean of the last three values of each of `samples`, as [sample, step]."""
    rows = np.maximum(samples.origins[:, None] - np.arange(3), 0)
    mean = samples.series.target[rows].mean(axis=1, keepdims=True)
    return np.repeat(mean, samples.task.horizon, axis=1)


def forecast_drift(options: Options, samples: Samples) -> Floats:
    """Return [sample, step] levels whose step-h return is h times the mean return to date."""
    task, origins, last = samples.task, samples.origins, samples.last
    mean = (
        np.cumsum(compute_bar_returns(samples.series.target, task.changes))[origins - 1] / origins
    )
    steps = np.arange(1, task.horizon + 1)
    return np.asarray(last[:, None] + np.outer(mean * get_return_unit(last, task.changes), steps))


BASELINES = [
    Component("persistence", forecast_persistence, summary="The naive forecast: the last value"),
    Component(
        "moving_average", forecast_moving_average, summary="The mean of the last three values"
    ),
    Component("drift", forecast_drift, summary="The last value plus the mean return to date"),
]

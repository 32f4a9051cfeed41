"""Zero-shot forecasts of each bar's return, accumulated to each step."""

import inspect
from collections.abc import Mapping
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from nahas_chronos import ChronosOptions
from nahas_chronos.checkpoints import Checkpoint, fetch_checkpoint, load_pipeline
from nahas_core.plugin import (
    Bundle,
    Curve,
    Floats,
    NahasError,
    Prediction,
    Progress,
    QuantileDistribution,
    Samples,
    Task,
    apply_returns,
    compute_normal_scores,
    compute_returns,
    parse_timestamp,
)

_BATCH_SIZE = 64


class ChronosForecaster:
    """Its state identifies the checkpoint, and holds no weights."""

    def __init__(self, options: ChronosOptions, task: Task) -> None:
        self._options, self._task = options, task
        self._name = options.repository or options.checkpoint
        self._state = Bundle()

    @cached_property
    def _checkpoint(self) -> Checkpoint:
        checkpoint = fetch_checkpoint(self._name, self._state.info.get("revision"))
        expected = self._state.info.get("sha256", checkpoint.sha256)
        if checkpoint.sha256 != expected:
            raise NahasError(
                f"The weights of {self._name} have SHA-256 {checkpoint.sha256[:12]}, and the run "
                f"used {expected[:12]}. Restore them, or train a new run."
            )
        return checkpoint

    def fit(self, train: Samples, validation: Samples, progress: Progress) -> Curve:
        checkpoint = self._checkpoint
        self._state = Bundle(info={"revision": checkpoint.revision, "sha256": checkpoint.sha256})
        return Curve()

    def _get_release_date(self) -> date | None:
        return self._checkpoint.release_date or self._options.released

    def get_pretraining_end(self) -> int:
        """Return the end of the release day. Without a date, any bar may have been trained on."""
        release_date = self._get_release_date() or date(9999, 1, 1)
        return parse_timestamp(f"{release_date + timedelta(days=1)}T00:00:00Z")

    def forecast(self, samples: Samples) -> Prediction:
        pipeline = load_pipeline(self._checkpoint, self._task.training.device)
        levels, context, changes = pipeline.quantiles, self._options.context, self._task.changes
        start_row = max(0, int(samples.origins[0]) - context)
        target = samples.series.target[start_row : samples.origins[-1] + 1]
        returns = compute_returns(target[:-1], target[1:], changes)
        # Chronos masks NaN, which pads the contexts that start before the first row.
        contexts = sliding_window_view(
            np.pad(returns, (context, 0), constant_values=np.nan), context
        )
        # Cross-learning, a default of Chronos-3, would leak the later origins of a batch.
        has_cross_learning = "cross_learning" in inspect.signature(pipeline.predict).parameters
        arguments = {"cross_learning": False} if has_cross_learning else {}

        def predict_quantiles(inputs: Floats) -> Floats:
            # Rescaled here, because float32 and the model's epsilon would distort tiny values.
            scales = np.nanmean(np.abs(inputs), axis=1, keepdims=True)
            tensor = torch.from_numpy(inputs / np.where(scales > 0, scales, 1)).float()
            outputs, _ = pipeline.predict_quantiles(
                list(tensor),
                prediction_length=self._task.horizon,
                quantile_levels=levels,
                **arguments,
            )
            shape = len(inputs), self._task.horizon, len(levels)
            return np.asarray(torch.stack(list(outputs)).reshape(shape).numpy() * scales[..., None])

        origins = samples.origins - start_row
        batches = np.split(origins, range(_BATCH_SIZE, len(origins), _BATCH_SIZE))
        quantiles = np.sort(np.vstack([predict_quantiles(contexts[batch]) for batch in batches]))
        # Bars are treated as independent: medians add, and deviations add in quadrature.
        scores = compute_normal_scores(np.array(levels))
        medians = quantiles[..., [levels.index(0.5)]]
        deviations = np.sign(scores) * np.sqrt(((quantiles - medians) ** 2).cumsum(axis=1))
        centers = medians.cumsum(axis=1)
        return Prediction(
            apply_returns(samples.last[:, None], centers[..., 0], changes),
            distribution=QuantileDistribution.from_quantiles(centers + deviations, scores),
        )

    def state(self) -> Bundle:
        return self._state

    def restore(self, state: Bundle) -> None:
        self._state = state

    def describe(self) -> Mapping[str, str]:
        return {
            "Checkpoint": self._name,
            "Revision": self._checkpoint.revision or f"SHA-256 {self._checkpoint.sha256}",
            "Released": str(self._get_release_date() or "unknown; set model.released"),
        }

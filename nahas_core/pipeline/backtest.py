"""Forecasts over one split, with the actual values and the baselines' forecasts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from nahas_core.contracts.arrays import Array, Floats, Int64Array, validate_array
from nahas_core.contracts.components import Component
from nahas_core.contracts.distributions import apply_returns, compute_returns
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.mapped_arrays import allocate_array, concatenate_blocks
from nahas_core.contracts.models import Forecaster, Prediction, Progress, ignore_progress
from nahas_core.contracts.samples import Changes
from nahas_core.data.dataset import Dataset
from nahas_core.data.quality import find_impossible_bars
from nahas_core.data.splits import Splits
from nahas_core.data.targets import get_opening_prices, is_price_column
from nahas_core.evaluation.forecasts import Forecasts, TargetKind
from nahas_core.evaluation.metrics import ScoreAccumulator
from nahas_core.evaluation.probabilistic.scores import (
    ProbabilisticScores,
    iterate_blocks,
    validate_quantiles,
)
from nahas_core.models.forecaster import validate_forecast
from nahas_core.pipeline.predictor import Predictor

_SCORING_BLOCK_SIZE = 8192


def compute_price_quantiles(
    prediction: Prediction, last: Floats, changes: Changes, levels: Sequence[float]
) -> Floats:
    """Return the [sample, step, level] quantiles of `prediction`, in the target's units."""
    if not levels:
        return np.empty((*prediction.points.shape, 0))
    if prediction.distribution is None:
        raise NahasError("The model declares gives_distribution but returned no distribution.")
    returns = validate_quantiles(prediction.distribution, np.array(levels), prediction.points.shape)
    with np.errstate(over="ignore"):
        return np.minimum(apply_returns(last[:, None, None], returns, changes), np.finfo(float).max)


def forecast_split(
    predictor: Predictor,
    dataset: Dataset,
    origins: Int64Array,
    progress: Progress = ignore_progress,
) -> Forecasts:
    """Forecast from each of `origins` in time order, leaving `predictor` unchanged."""
    return _collect_forecasts(predictor.clone(), dataset, origins, progress, keep_quantiles=True)


def forecast_validation_split(
    predictor: Predictor, dataset: Dataset, origins: Int64Array, progress: Progress
) -> tuple[Forecasts, Predictor]:
    """Return the forecasts from `origins`, and the clone of `predictor` that made them.

    They have no quantiles, which model selection does not read.
    """
    clone = predictor.clone()
    return _collect_forecasts(clone, dataset, origins, progress, keep_quantiles=False), clone


def _get_realized_variances(dataset: Dataset, origins: Int64Array) -> Floats:
    """Return the realized variance, or else the squared return, of the bar after each origin."""
    target, task = dataset.series.target, dataset.task
    squared_returns = compute_returns(target[origins], target[origins + 1], task.changes) ** 2
    if dataset.realized_variances is None:
        return squared_returns
    variances = dataset.realized_variances[origins + 1]
    return np.where(np.isnan(variances), squared_returns, variances)


def _collect_forecasts(
    predictor: Predictor,
    dataset: Dataset,
    origins: Int64Array,
    progress: Progress,
    *,
    keep_quantiles: bool,
) -> Forecasts:
    task, has_distribution = dataset.task, bool(predictor.quantile_levels)
    levels = predictor.quantile_levels if keep_quantiles else ()
    realized_variances = _get_realized_variances(dataset, origins)
    offsets = dataset.get_output_offsets(origins)
    last = dataset.series.target[origins] - offsets[:, 0]
    array_names: list[str] = []

    def forecast_block(block: slice) -> list[Array]:
        prediction = predictor.forecast(dataset, origins[block], progress)
        rows = origins[block, None] + np.arange(1, task.horizon + 1)
        arrays: dict[str, Array] = {
            "times": dataset.series.times[rows],
            "actual": dataset.series.target[rows] - offsets[block],
            "points": prediction.points - offsets[block],
        }
        if prediction.constant_output is not None:
            arrays["constant_output"] = prediction.constant_output - offsets[block]
        quantiles = compute_price_quantiles(prediction, last[block], task.changes, levels)
        arrays |= {str(level): quantiles[..., index] for index, level in enumerate(levels)}
        if has_distribution and prediction.distribution:
            outcomes = compute_returns(last[block, None], arrays["actual"], task.changes)
            arrays |= ProbabilisticScores.from_distribution(
                prediction.distribution, outcomes, realized_variances[block]
            )._asdict()
        array_names[:] = arrays
        return list(arrays.values())

    blocks = iterate_blocks(len(origins), task.horizon) if has_distribution else [slice(None)]
    concatenated = concatenate_blocks(map(forecast_block, blocks), len(origins))
    arrays = dict(zip(array_names, concatenated, strict=True))
    scores = [arrays[name] for name in ProbabilisticScores._fields if name in arrays]
    kind = _classify_target(dataset)
    opens = get_opening_prices(dataset.candles, task.target) if kind == "price" else None
    return Forecasts(
        origins=dataset.series.times[origins],
        times=arrays["times"],
        last=last,
        actual=arrays["actual"],
        replicates=arrays["points"][None],
        baselines={name: arrays[name] for name in arrays.keys() & {"constant_output"}},
        changes=task.changes,
        next_open=None if opens is None else opens[origins + 1],
        is_impossible=find_impossible_bars(dataset.candles.columns)[origins],
        target_kind=kind,
        pretraining_end=predictor.pretraining_end,
        quantiles={str(level): arrays[str(level)][None] for level in levels},
    ).with_distribution_scores({"model": ProbabilisticScores(*scores)} if scores else {})


def _classify_target(dataset: Dataset) -> TargetKind:
    if dataset.holds_returns:
        return "returns"
    return "price" if is_price_column(dataset.candles, dataset.task.target) else "other"


def score_in_sample(
    accumulator: ScoreAccumulator,
    forecaster: Forecaster,
    dataset: Dataset,
    origins: Int64Array,
    max_origin_count: int | None,
    progress: Progress,
) -> None:
    """Add the point forecasts from `origins` to `accumulator`, with no online updates.

    More origins than `max_origin_count` are subsampled, identically for every model and seed.
    """
    if max_origin_count and len(origins) > max_origin_count:
        origins = np.sort(np.random.default_rng(0).choice(origins, max_origin_count, replace=False))
    for start in range(0, len(origins), _SCORING_BLOCK_SIZE):
        block = origins[start : start + _SCORING_BLOCK_SIZE]
        points = validate_forecast(forecaster, dataset.get_forecast_samples(block)).points
        samples = dataset.get_fit_samples(block)
        offsets = dataset.get_output_offsets(block)
        accumulator.add(
            samples.last - offsets[:, 0], samples.outcomes() - offsets, points - offsets
        )
        progress("Scoring", start + len(block), len(origins))


def add_baselines(
    test: Forecasts, dataset: Dataset, splits: Splits, baselines: Mapping[str, Component]
) -> Forecasts:
    """Return `test` with the point baselines and, for a distribution, the probabilistic ones."""
    samples = dataset.get_forecast_samples(splits.test)

    def forecast_baseline(name: str, baseline: Component) -> Floats:
        points = baseline.load()(baseline.options(), samples)
        points = validate_array(points, test.actual.shape, f"The baseline {name}")
        offsets = dataset.get_output_offsets(splits.test)
        return np.subtract(points, offsets, out=allocate_array(points.shape, points.dtype))

    baseline_forecasts = {
        name: forecast_baseline(name, baseline)
        for name, baseline in baselines.items()
        if name != "persistence"  # stored as `test.last`
    }
    test = replace(test, baselines={**baseline_forecasts, **test.baselines})
    if not test.distribution_scores:
        return test
    from nahas_core.evaluation.probabilistic.baselines import score_baseline_distributions

    # The baselines are fitted on every bar that the model or its parent used for fit or selection.
    start_row = 0 if splits.follows_parent else dataset.get_fit_samples(splits.train).rows.start
    fit_rows = slice(start_row, dataset.get_fit_samples(splits.validation).rows.stop)
    realized_variances = _get_realized_variances(dataset, splits.test)
    return test.with_distribution_scores(
        score_baseline_distributions(samples, fit_rows, test, realized_variances)
    )

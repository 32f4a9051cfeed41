"""The backtest of a fine-tuned model's parent on the child's test split."""

from dataclasses import replace

from nahas_core.config.resolution import resolve_config
from nahas_core.config.settings import Settings
from nahas_core.contracts.registry import Registry
from nahas_core.contracts.timestamps import parse_timestamp
from nahas_core.data.dataset import Dataset
from nahas_core.data.splits import Splits
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.pipeline.backtest import forecast_split
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.predictor import Predictor


def replay_parent_updates(predictor: Predictor, job: Job, dataset: Dataset, splits: Splits) -> None:
    """Apply the parent's online updates from its own first test origin to `splits.test`."""
    assert job.parent is not None
    if origin := job.parent.setup.first_adapting_origin:
        predictor.advance_to(dataset, parse_timestamp(origin), int(splits.test[0]))


def backtest_parent(
    job: Job, dataset: Dataset, splits: Splits, registry: Registry, threads: int
) -> Forecasts:
    """Forecast `splits.test` with the parent's config, on `job`'s framework and device."""
    assert job.parent is not None and job.state is not None
    runtime_settings = job.settings.train.model_dump(include={"framework", "device"})
    settings = Settings.model_validate(job.parent.config).with_values("train", **runtime_settings)
    task = replace(dataset.task, training=settings.train)
    parent = Predictor(resolve_config(settings, registry), task, threads).restore(job.state)
    replay_parent_updates(parent, job, dataset, splits)
    return forecast_split(parent, dataset, splits.test)

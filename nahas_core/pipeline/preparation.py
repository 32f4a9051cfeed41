"""The steps before a fit, which reject invalid settings and data."""

from dataclasses import replace

from nahas_core.config.resolution import ResolvedConfig, resolve_config
from nahas_core.config.settings import Settings
from nahas_core.contracts.records import Record
from nahas_core.contracts.registry import Registry
from nahas_core.contracts.timestamps import parse_timestamp
from nahas_core.data.dataset import Dataset, build_dataset, get_input_columns
from nahas_core.data.folds import check_listed, split_by_fold
from nahas_core.data.splits import (
    Splits,
    add_calibration_split,
    mark_learnable_samples,
    split_by_fraction,
)
from nahas_core.data.targets import check_single_bar_returns
from nahas_core.pipeline.compatibility import check_parent_compatibility, check_same_symbol
from nahas_core.pipeline.jobs import Job


class ConfigCheck(Record):
    settings: Settings
    framework: str | None


def check_config(settings: Settings, registry: Registry) -> ConfigCheck:
    """Validate `settings` against `registry`, without data."""
    resolved = resolve_config(settings, registry)
    framework = resolved.framework.name if resolved.framework else None
    return ConfigCheck(settings=resolved.settings, framework=framework)


def prepare_job(job: Job, registry: Registry) -> tuple[ResolvedConfig, Dataset, Splits]:
    """Resolve the config of `job`, build its dataset and compute its splits."""
    columns = get_input_columns(job.settings.data, job.candles)
    resolved = resolve_config(job.settings.with_values("data", columns=columns), registry)
    if job.parent:
        check_parent_compatibility(job.parent, resolved.settings, job.candles)
        if job.is_finetune:
            check_same_symbol(job.parent, resolved.settings, job.candles)
    if job.is_panel_member and job.fold:
        check_listed(job.candles.times, job.fold, resolved.settings)
    dataset = build_dataset(
        resolved.settings, job.candles, resolved.indicators, checks_causality=True
    )
    if dataset.holds_returns:
        check_single_bar_returns(dataset.candles.columns[dataset.task.target], dataset.task.target)
    splits = _compute_splits(job, resolved, dataset)
    return resolved, mark_learnable_samples(dataset, splits.interval, splits.gap_rule), splits


def _compute_splits(job: Job, resolved: ResolvedConfig, dataset: Dataset) -> Splits:
    settings = resolved.settings
    if job.fold:
        splits = split_by_fold(dataset, job.fold, settings.embargo, job.is_panel_member)
        splits = replace(splits, follows_parent=job.is_finetune)
    else:
        seen_until = (
            parse_timestamp(job.parent.setup.seen_until) if job.parent and job.is_finetune else None
        )
        splits = split_by_fraction(dataset, settings, seen_until)
    if resolved.error_model:
        return add_calibration_split(splits, settings.distribution.calibration, settings.embargo)
    return splits

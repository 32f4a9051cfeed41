"""The description of a run's setup, which is known before the fit."""

from collections.abc import Sequence

from nahas_core.contracts.arrays import Int64Array
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.data.quality import merge_quality
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.panel import Member
from nahas_core.pipeline.results import Period, Setup

_SUMMED_FIELDS = ("gaps", "samples_across_gaps", "samples_with_filled_target", "filled_cells")


def describe_setup(job: Job, members: Sequence[Member]) -> Setup:
    """Describe `job`. In a panel, counts are totals and periods span the tested symbols."""
    setups = [_describe_member(member) for member in members if len(member.splits.test)]
    if isinstance(job.data, Candles):
        return setups[0]

    def merge_periods(name: str) -> Period | None:
        periods = [period for setup in setups if (period := getattr(setup, name))]
        if not periods:
            return None
        return Period(
            start=min(item.start for item in periods), end=max(item.end for item in periods)
        )

    def find_earliest(name: str) -> str | None:
        return min(filter(None, (getattr(setup, name) for setup in setups)), default=None)

    symbols = {member.symbol for member in members}
    return setups[0].model_copy(
        update={
            **{name: sum(getattr(setup, name) for setup in setups) for name in _SUMMED_FIELDS},
            **{
                name: merge_periods(name) for name in ("train", "calibration", "validation", "test")
            },
            **{name: find_earliest(name) for name in ("online_from", "adapts_from")},
            "symbol": None,
            "data_quality": merge_quality([setup.data_quality or {} for setup in setups]),
            "pooled": members[0].resolved.is_pooled,
            "excluded_symbols": [symbol for symbol in job.data.members if symbol not in symbols],
            "fold": job.fold.number if job.fold else None,
            "data_sha256": job.data.sha256,
            "rows": sum(map(len, job.data.members.values())),
            "gap_rule": min(setup.gap_rule for setup in setups),
            "warm_up_rows": min(setup.warm_up_rows for setup in setups),
            "seen_until": max(setup.seen_until for setup in setups),
        }
    )


def _describe_member(member: Member) -> Setup:
    job, resolved, dataset, splits = member.job, member.resolved, member.dataset, member.splits
    settings, task, times = resolved.settings, dataset.task, dataset.series.times
    channels = [channel.name for channel in task.channels]
    parent_ablations = job.parent.setup.ablations if job.parent else []
    first_test_origin = format_timestamp(times[splits.test[0]])

    def get_period(origins: Int64Array) -> Period:
        return Period(
            start=format_timestamp(times[origins[0] + 1]),
            end=format_timestamp(times[origins[-1] + task.horizon]),
        )

    return Setup(
        symbol=job.candles.symbol
        or (job.parent.setup.symbol if job.is_finetune and job.parent else None),
        framework=resolved.framework.name if resolved.framework else None,
        model=settings.model.name,
        normalizer=settings.normalizer.name if resolved.uses_normalizer else None,
        target=task.target,
        channels=channels,
        target_in_inputs=task.target in channels,
        window=task.window,
        horizon=task.horizon,
        embargo=settings.embargo,
        seed=settings.train.seed,
        fold=job.fold.number if job.fold else None,
        data_sha256=job.candles.sha256,
        rows=len(job.candles),
        interval=splits.interval,
        gaps=splits.gaps,
        gap_rule=splits.gap_rule,
        samples_across_gaps=splits.across_gaps,
        samples_with_filled_target=splits.filled_targets,
        filled_cells=dataset.filled_cells,
        data_quality=dict(job.candles.quality),
        warm_up_rows=dataset.warm_up_rows,
        train=get_period(splits.train),
        calibration=None if splits.calibration is None else get_period(splits.calibration),
        validation=get_period(splits.validation),
        test=get_period(splits.test),
        online_from=first_test_origin if task.training.online else None,
        adapts_from=first_test_origin if resolved.has_adaptive_distribution else None,
        seen_until=max(
            get_period(splits.validation).end, job.parent.setup.seen_until if job.parent else ""
        ),
        ablations=list(dict.fromkeys([*resolved.ablations, *parent_ablations])),
    )

"""The validation of a job without training it."""

from collections.abc import Sequence
from dataclasses import replace

from nahas_core.config.settings import Settings
from nahas_core.contracts.records import Record
from nahas_core.contracts.registry import Registry
from nahas_core.data.folds import Fold
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.panel import prepare_members
from nahas_core.pipeline.predictor import Predictor

# The reservation for a model that declares `uses_gpu` without `estimate_memory`.
_DEFAULT_GPU_BYTES = 2**30


class JobCheck(Record):
    settings: Settings
    """The settings with every default filled in."""
    versions: dict[str, str]
    ablations: list[str]
    gpu_bytes: int
    """The estimated peak GPU memory of a fit; 0 for a model that uses no GPU."""
    depends_on_seed: bool


def check_job(job: Job, folds: Sequence[Fold], registry: Registry) -> JobCheck:
    """Raise any error that would stop `job` in one of `folds`, without training."""
    for fold in folds:
        member = prepare_members(replace(job, fold=fold), registry)[0]
    resolved, dataset = member.resolved, member.dataset
    model, gpu_bytes = resolved.model.component, 0
    if resolved.framework is None:
        Predictor(resolved, dataset.task)  # the constructors validate their options
    elif model.uses_gpu:
        estimate = model.estimate_memory
        gpu_bytes = (
            estimate(resolved.model.options, dataset.task) if estimate else _DEFAULT_GPU_BYTES
        )
    return JobCheck(
        settings=resolved.settings,
        versions=resolved.versions,
        ablations=resolved.ablations,
        gpu_bytes=gpu_bytes,
        depends_on_seed=resolved.depends_on_seed,
    )

"""One invocation of a study: its configurations, their jobs and the current result."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import attrgetter

from nahas_core.application import (
    Config,
    DamagedRunError,
    Fold,
    Job,
    JobOutput,
    ResultStore,
    WorkerClient,
    format_parameters,
    read_run_directory,
)
from nahas_core.plugin import NahasError, Progress
from nahas_study.comparison import CandidateGroup, compare_groups, write_comparison_report
from nahas_study.pairwise import check_benchmark
from nahas_study.planner import Configuration
from nahas_study.repository import save_study
from nahas_study.resources import CONTEXT_BYTES
from nahas_study.results import JobCounts, JobFailure, PlannedJob, StudyResult
from nahas_study.scheduler import ScheduledTask, Scheduler
from nahas_study.selection import Candidate

_logger = logging.getLogger("nahas")
REFRESH_SECONDS = 30
#: The keys of `[study]` that affect results. The others configure execution.
DESIGN_KEYS = {"seeds", "metric", "trials", "grid", "search"}

JobKey = tuple[Configuration, Fold, int]
TrainingOutput = tuple[JobOutput, str]


def _train_job(job: Job, timeout: float, client: WorkerClient) -> TrainingOutput:
    client.prepare_settings(job.settings)
    return client.train_model(job, timeout), client.pop_log()


def _identify_fit(job_key: JobKey) -> str:
    configuration, fold, seed = job_key
    return configuration.get_run_id(fold, seed if configuration.job_check.depends_on_seed else 0)


@dataclass
class StudyRunner:
    """Runs the jobs of study `id` and tracks their statuses."""

    id: str
    config: Config
    store: ResultStore
    scheduler: Scheduler
    progress: Progress
    notes: list[str]
    expected_jobs: int = 0
    """The total job count, while a search has not yet proposed all trials."""
    model_labels: dict[str, str] = field(default_factory=dict)
    """The label that names each model's candidates, by `model.name`."""
    configurations: dict[str, Configuration] = field(default_factory=dict)
    _statuses: dict[str, str] = field(default_factory=dict)
    _failures: list[JobFailure] = field(default_factory=list)
    _damaged_run_ids: list[str] = field(default_factory=list)
    _finished_count: int = 0
    _next_refresh: float = field(default_factory=lambda: time.monotonic() + REFRESH_SECONDS)

    def add_configurations(self, configurations: Iterable[Configuration]) -> list[JobKey]:
        """Register `configurations`, and return their jobs that are neither known nor stored."""
        jobs, reused_run_ids = [], []
        for configuration in configurations:
            comparison_name = format_parameters(configuration.comparison)
            identity = f"{comparison_name} {configuration.key} {configuration.folds}"
            self.configurations.setdefault(identity, configuration)
            for fold, seed in configuration.iterate_jobs(self.config.study.seeds):
                if (run_id := configuration.get_run_id(fold, seed)) in self._statuses:
                    continue
                if self.store.get_run_directory(run_id).exists() and self._is_intact(run_id):
                    self._statuses[run_id] = "reused"
                    reused_run_ids.append(run_id)
                else:
                    self._statuses[run_id] = "pending"
                    jobs.append((configuration, fold, seed))
        with self.store.tolerate_outage():
            self.store.index_runs(reused_run_ids)
        self._finished_count += len(reused_run_ids)
        return jobs

    def _is_intact(self, run_id: str) -> bool:
        """Verify a finished job's files, and queue a damaged one for `run_jobs` to move away."""
        try:
            read_run_directory(self.store.get_run_directory(run_id))
        except DamagedRunError as error:
            _logger.warning("%s Its job will be trained again.", error)
            self._damaged_run_ids.append(run_id)
            return False
        return True

    def validate_benchmark(self, configurations: Iterable[Configuration]) -> None:
        """Raise `NahasError` if `study.benchmark` is set, and invalid for `configurations`."""
        if benchmark := self.config.study.benchmark:
            model_names = {
                self.build_candidate(item).name: item.job_check.settings.model.name
                for item in configurations
            }
            check_benchmark(benchmark, model_names)

    def check_gpu_memory(self, jobs: Sequence[JobKey]) -> None:
        """Raise `NahasError` if none of `jobs` fits in GPU memory."""
        configurations = [configuration for configuration, _, _ in jobs]
        is_satisfiable = self.scheduler.allocator.is_satisfiable
        if jobs and not any(
            is_satisfiable(configuration.request) for configuration in configurations
        ):
            smallest = min(
                configurations, key=lambda configuration: configuration.request.gpu_bytes
            )
            raise NahasError(f"No job fits on a GPU. {self._build_gpu_memory_error(smallest)}")

    def _build_gpu_memory_error(self, configuration: Configuration) -> NahasError:
        gpu = max(self.scheduler.allocator.gpus, key=lambda device: device.free_bytes)
        required_gib = (CONTEXT_BYTES + configuration.request.gpu_bytes) / 2**30
        return NahasError(
            f"The job requires about {required_gib:.1f} GiB, and "
            f"{gpu.name} has {gpu.free_bytes / 2**30:.1f} GiB free. Lower train.batch_size or "
            "window.size, use a smaller model, or set train.device=cpu."
        )

    def run_jobs(self, jobs: Sequence[JobKey]) -> None:
        """Run `jobs`, store their results and update the report periodically."""
        while self._damaged_run_ids:
            self.store.quarantine_run(self._damaged_run_ids.pop())
        if jobs and not self.store.get_report_path(self.id).exists():
            self.publish_result()  # create the report before the first job finishes
        for fit_jobs, result in self.scheduler.run_tasks(self._iterate_tasks(jobs)):
            for job_key in fit_jobs:
                self._record_result(job_key, result)
            if time.monotonic() > self._next_refresh:
                start_time = time.monotonic()
                self.publish_result()
                # Limit report updates to 10% of the wall time.
                interval_seconds = max(REFRESH_SECONDS, 10 * (time.monotonic() - start_time))
                self._next_refresh = start_time + interval_seconds

    def _iterate_tasks(
        self, jobs: Sequence[JobKey]
    ) -> Iterator[ScheduledTask[list[JobKey], TrainingOutput]]:
        """Yield one task per fit. Seeds that cannot affect a model share its fit."""
        for _, fit_jobs in groupby(jobs, _identify_fit):
            pending_jobs = []
            for job_key in fit_jobs:
                configuration, fold, seed = job_key
                run_id = configuration.get_run_id(fold, seed)
                if self.store.is_finished(run_id):  # completed by a concurrent study
                    self._finish_job(run_id, "reused")
                elif not self.scheduler.allocator.is_satisfiable(configuration.request):
                    self._record_result(job_key, self._build_gpu_memory_error(configuration))
                else:
                    pending_jobs.append(job_key)
            if pending_jobs:
                configuration, fold, seed = pending_jobs[0]
                job = configuration.build_job(fold, seed)
                work = partial(_train_job, job, self.config.study.timeout)
                yield ScheduledTask(pending_jobs, work, configuration.request)

    def _record_result(self, job_key: JobKey, result: TrainingOutput | NahasError) -> None:
        configuration, fold, seed = job_key
        run_id = configuration.get_run_id(fold, seed)
        if isinstance(result, NahasError):
            name, error = format_parameters(configuration.point), str(result)
            self._failures.append(
                JobFailure(run=run_id, name=name, fold=fold.number, seed=seed, error=error)
            )
            self._finish_job(run_id, "failed")
            return
        output, log = result
        if configuration.request.gpu_bytes and (peak_bytes := output.result.timing.gpu_peak_bytes):
            self.scheduler.allocator.record_peak(configuration.request, peak_bytes)
        config = output.result.config
        labels = {
            "run": run_id,
            "study": self.id,
            "setup": output.result.setup.model_copy(update={"seed": seed}),
            "config": config | {"train": config["train"] | {"seed": seed}},
        }
        self.store.save_job(output, labels, log)
        self._finish_job(run_id, "done")

    def _finish_job(self, run_id: str, status: str) -> None:
        self._statuses[run_id] = status
        self._finished_count += 1
        total = max(self.expected_jobs, len(self._statuses))
        self.progress(f"{self._finished_count:,} of {total:,} jobs", self._finished_count, total)

    def build_candidate(self, configuration: Configuration) -> Candidate:
        """Return `configuration` as a candidate; folds with an unfinished seed have no runs."""
        seeds = self.config.study.seeds
        by_fold = (
            [configuration.get_run_id(fold, seed) for seed in seeds] for fold in configuration.folds
        )
        success_statuses = ("done", "reused")
        runs = [
            run_ids
            if all(self._statuses.get(run_id) in success_statuses for run_id in run_ids)
            else []
            for run_ids in by_fold
        ]
        settings = configuration.job_check.settings
        values, label = dict(configuration.values), self.model_labels.get(settings.model.name)
        if label:
            values.pop("model.name", None)
        return Candidate(
            ", ".join(filter(None, [label, format_parameters(values)])) or settings.model.name,
            runs,
            configuration.values,
            configuration.job_check.ablations,
            settings.costs.fee_bp,
            settings.verdict.max_correlation,
        )

    def build_result(self, **fields: object) -> StudyResult:
        """Return the result with the current job counts and the additional `fields`."""
        statuses = list(self._statuses.values())
        statuses += ["pending"] * (self.expected_jobs - len(statuses))
        return StudyResult.model_validate(
            {
                "study": self.id,
                "jobs": JobCounts(
                    **{status: statuses.count(status) for status in JobCounts.model_fields}
                ),
                "failures": sorted(self._failures, key=attrgetter("name", "fold", "seed")),
                "planned": [],
                "config": self.config.model_dump(mode="json", exclude={"environments", "study"})
                | {
                    "study": self.config.study.model_dump(
                        mode="json", include={*DESIGN_KEYS, "benchmark"}
                    )
                },
                **fields,
            }
        )

    def list_planned_jobs(self) -> list[PlannedJob]:
        """Return every job of every registered configuration."""
        return [
            PlannedJob(
                run=(run_id := configuration.get_run_id(fold, seed)),
                name=format_parameters(configuration.point),
                fold=fold.number,
                seed=seed,
                finished=self._statuses[run_id] == "reused",
            )
            for configuration in self.configurations.values()
            for fold, seed in configuration.iterate_jobs(self.config.study.seeds)
        ]

    def publish_result(self) -> StudyResult:
        """Compute the result from the finished jobs, write its report and store it."""
        groups: dict[str, CandidateGroup] = {}
        for configuration in self.configurations.values():
            name = format_parameters(configuration.comparison)
            key = repr(configuration.comparison)
            groups.setdefault(key, CandidateGroup(name, [])).candidates.append(
                self.build_candidate(configuration)
            )
        with self.store.tolerate_outage():
            self.store.recover_runs()
        comparison_result, selected_forecasts = compare_groups(
            self.store,
            list(groups.values()),
            self.config.study.metric,
            self.notes,
            self.config.study.benchmark,
        )
        result = write_comparison_report(
            self.store, self.id, self.build_result(**dict(comparison_result)), selected_forecasts
        )
        serialized = result.model_dump(
            mode="json", exclude={"report", *StudyResult.model_computed_fields}
        )
        with self.store.tolerate_outage():
            save_study(self.store, self.id, serialized)
        return result

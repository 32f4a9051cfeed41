"""The `study` command."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from math import prod

from nahas_core.application import (
    Forecasts,
    Input,
    Overrides,
    StudySettings,
    Workspace,
    compute_digest,
    flatten_config,
    merge_config,
    show_progress,
)
from nahas_core.plugin import NahasError
from nahas_study import STUDY_ID_PREFIX
from nahas_study.grid import Point, defines_comparison, iterate_grid
from nahas_study.planner import Configuration, InvalidConfigurationError, Planner
from nahas_study.results import StudyResult
from nahas_study.runner import DESIGN_KEYS, StudyRunner
from nahas_study.scheduler import open_scheduler
from nahas_study.selection import get_metric

MAX_JOBS = 200_000
_logger = logging.getLogger("nahas")


def study(
    input: Input = None,
    settings: Overrides = None,
    *,
    models: Mapping[str, object] | None = None,
    dry_run: bool = False,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> StudyResult:
    """Run configurations × folds × seeds, select on validation, and test the selection.

    `input` is a config file, data file or DataFrame, and `settings` overrides its keys. `dry_run`
    lists the jobs without training. `plugins` are extra plugin objects. `progress` displays
    progress.

    `models` maps each label to a model, as for `train`, and replaces the grid's `model.name`.

    Jobs that are already stored are reused, so a repeated call resumes the study.
    """
    workspace = Workspace(plugins)
    labels = _register_models(workspace, models or {})
    if labels:
        settings = merge_config(
            merge_config({}, settings or {}), {"study.grid.model.name": list(labels)}
        )
    config, frame = workspace.load_config(input, settings)
    design, store = config.study, workspace.store
    metric = get_metric(design.metric)
    comparison_grid, selection_grid = _partition_grid(design)
    point_count = prod(map(len, comparison_grid.values())) * (
        design.trials or prod(map(len, selection_grid.values()))
    )
    job_count = point_count * config.split.folds * len(design.seeds)
    if job_count > MAX_JOBS:
        raise NahasError(
            f"This study has {job_count:,} jobs and the limit is {MAX_JOBS:,}. "
            "Reduce the values in study.grid, or sample them with study.trials."
        )
    with (
        open_scheduler(workspace, design) as scheduler,
        show_progress(progress) as report_progress,
    ):
        planner = Planner(workspace, config, frame, scheduler)
        configurations, notes = _plan_configurations(
            planner, _iterate_points_to_validate(design, comparison_grid, selection_grid), design
        )
        store.check_ready()
        identity = [
            design.model_dump(mode="json", include=DESIGN_KEYS - {"grid"}),
            [
                [configuration.get_run_id(fold, 0) for fold in configuration.folds]
                for configuration in configurations
            ],
        ]
        runner = StudyRunner(
            STUDY_ID_PREFIX + compute_digest(identity, 12),
            config,
            store,
            scheduler,
            report_progress,
            notes,
        )
        if progress and not dry_run:
            _logger.warning("Report (updated as jobs finish): %s", store.get_report_path(runner.id))
        runner.model_labels = labels
        runner.expected_jobs = job_count if design.trials and not dry_run else 0
        try:
            runner.validate_benchmark(configurations)
            if design.trials:
                for fixed_point in iterate_grid(comparison_grid):
                    _run_search(runner, planner, fixed_point, selection_grid, dry_run)
            else:
                jobs = runner.add_configurations(configurations)
                runner.check_gpu_memory(jobs)
                if not dry_run:
                    runner.run_jobs(jobs)
        except KeyboardInterrupt:
            scheduler.close()
            if runner.configurations and not dry_run:
                runner.publish_result()
            raise
    runner.expected_jobs = 0
    if not runner.configurations:
        raise NahasError(f"No trial could run. Change the ranges in study.search. {notes[0]}")
    if dry_run:
        return runner.build_result(
            planned=runner.list_planned_jobs(),
            notes=notes,
            metric=design.metric,
            better=metric.better,
            comparisons=[],
        )
    return runner.publish_result()


def _register_models(workspace: Workspace, models: Mapping[str, object]) -> dict[str, str]:
    """Register users' `models`, and return the label of every model by its `model.name`."""
    if not isinstance(models, Mapping):
        raise NahasError(
            'models must map each label to a model, as in {"LSTM": "lstm"}; '
            f"got a {type(models).__name__}."
        )
    labels: dict[str, str] = {}
    for label, model in models.items():
        name = workspace.add_model(model, label)
        if name in labels:
            raise NahasError(
                f"models has {name} as both {labels[name]!r} and {label!r}. Rename or drop one."
            )
        labels[name] = label
    return labels


def _partition_grid(
    design: StudySettings,
) -> tuple[dict[str, list[object]], dict[str, list[object]]]:
    """Return the grid parameters that define separate comparisons, and the remaining ones."""
    if keys := [key for key in design.search if defines_comparison(key)]:
        raise NahasError(
            f"study.search cannot contain {keys[0]}, which changes the scored data. "
            "List its values in study.grid."
        )
    comparison_grid = {
        parameter: values
        for parameter, values in design.grid.items()
        if any(
            defines_comparison(key)
            for value in values
            for key in flatten_config({parameter: value})
        )
    }
    return comparison_grid, {
        parameter: values
        for parameter, values in design.grid.items()
        if parameter not in comparison_grid
    }


def _iterate_points_to_validate(
    design: StudySettings,
    comparison_grid: dict[str, list[object]],
    selection_grid: dict[str, list[object]],
) -> Iterable[Point]:
    """Return the full grid or, for a search, every listed value and both bounds of each range."""
    if not design.trials:
        return iterate_grid(comparison_grid | selection_grid)
    grid = selection_grid | {
        key: [bounds.low, bounds.high] for key, bounds in design.search.items()
    }
    base_grid = {parameter: values[:1] for parameter, values in grid.items()}
    probes = [
        base_grid,
        *({**base_grid, parameter: values[1:]} for parameter, values in grid.items()),
    ]
    return (point for probe in probes for point in iterate_grid(comparison_grid | probe))


def _plan_configurations(
    planner: Planner, points: Iterable[Point], design: StudySettings
) -> tuple[list[Configuration], list[str]]:
    """Return the valid configurations among `points`, and a note for each skipped point."""
    configurations, errors = [], []
    for point in points:
        try:
            configurations.append(planner.resolve_configuration(point))
        except InvalidConfigurationError as error:
            errors.append(str(error))
    if errors and not (configurations and design.skip_invalid):
        overflow_lines = [f"... and {len(errors) - 5} more."] if len(errors) > 5 else []
        hint = " Change study.grid, or set study.skip_invalid=true." if configurations else ""
        point_count = len(configurations) + len(errors)
        heading = f"{len(errors)} of {point_count} configurations are invalid.{hint}"
        lines = [heading, *errors[:5], *overflow_lines] if point_count > 1 else errors
        raise NahasError("\n  ".join(lines))
    notes = [f"Skipped {message}" for message in errors]
    for note in notes:
        _logger.warning("%s", note)
    return configurations, notes


def _run_search(
    runner: StudyRunner,
    planner: Planner,
    fixed_point: Point,
    choices: dict[str, list[object]],
    dry_run: bool,
) -> None:
    """Run the trials of one comparison, whose parameter values are `fixed_point`."""
    from nahas_study.search import Search

    design = runner.config.study
    search = Search(choices, design.search, design.trials or 0)
    for batch in search:
        configurations: list[Configuration | None] = []
        for point in batch:
            try:
                configurations.append(planner.resolve_configuration(fixed_point | point))
            except InvalidConfigurationError as error:
                runner.notes.append(f"Skipped {error}")
                configurations.append(None)
        jobs = runner.add_configurations(filter(None, configurations))
        if dry_run:
            runner.notes.append("Only the first batch is listed; later trials depend on it.")
            return
        runner.check_gpu_memory(jobs)
        runner.run_jobs(jobs)
        search.record_scores(
            [
                _compute_objective(runner, configuration) if configuration else None
                for configuration in configurations
            ]
        )


def _compute_objective(runner: StudyRunner, configuration: Configuration) -> float | None:
    """Return the validation score to minimize, or None if a job of the first fold failed.

    Only the first fold is used: later validation splits overlap earlier test splits.
    """
    run_ids = runner.build_candidate(configuration).runs[0]
    if not run_ids:
        return None
    validation = Forecasts.stack_seeds(
        [runner.store.load_forecasts(run_id, "validation") for run_id in run_ids]
    )
    metric = get_metric(runner.config.study.metric)
    if metric.better == "higher":
        return -metric.compute_score(validation)
    # Relative to the naive forecast: the embargo makes the origins depend on `window.size`.
    naive_score = metric.compute_score(validation.persistence())
    return metric.compute_score(validation) / (naive_score or 1)

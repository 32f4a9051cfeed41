"""`train`, `finetune` and `demo`."""

import logging
import re
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from nahas_core.config.loader import Frame, Input, Overrides
from nahas_core.config.settings import Config
from nahas_core.config.tree import merge_config
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.commands import ResultReference
from nahas_core.contracts.errors import NahasError
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.results import RunResult
from nahas_core.reporting.progress import show_progress
from nahas_core.reporting.run import TrainedRunView
from nahas_core.workspace import Workspace

_logger = logging.getLogger("nahas")
_TAG_PATTERN = r"\S(.{0,98}\S)?"


def train(
    input: Input = None,
    settings: Overrides = None,
    *,
    model: object = None,
    parent: ResultReference | None = None,
    tags: str | Sequence[str] = (),
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> RunResult:
    """Train one model, test it against the baselines, and store the run with its report.

    Args:
        input: A config file, a price file or a DataFrame.
        settings: Config overrides.
        model: A model's name, `FILE.py:NAME`, an `nn.Module` or Keras class or factory, or a
            scikit-learn estimator.
        parent: A run whose model and config to continue from.
        tags: Labels that `runs` can filter by.
        plugins: Plugin objects that are not installed. They make the job run in this process.
        progress: Display progress on stderr.
    """
    tags = list(dict.fromkeys([tags] if isinstance(tags, str) else tags))
    if invalid := [
        tag for tag in tags if not (re.fullmatch(_TAG_PATTERN, tag) and tag.isprintable())
    ]:
        raise NahasError(
            "A tag must be 1 to 100 printable characters, with no space at either end; "
            f"got {invalid[0][:120]!r}."
        )
    workspace = Workspace(plugins)
    parent_result = workspace.load_run(parent, model) if parent else None
    if model is not None and not workspace.models:  # `load_run` adds a parent's own model.
        settings = merge_config({}, {**(settings or {}), "model.name": workspace.add_model(model)})
    base = parent_result.config if parent_result else None
    config, frame = workspace.load_config(input, settings, base)
    return _train_run(
        workspace, config, frame, parent_result, progress, is_finetuning=False, tags=tags
    )


def finetune(
    run: ResultReference,
    data: Input = None,
    settings: Overrides = None,
    *,
    model: object = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> RunResult:
    """Train a child of `run` on the bars that it has not seen, and test both on the newest.

    `data` is by default the run's own source. The result's `finetune` says which run to use.
    """
    workspace = Workspace(plugins)
    parent = workspace.load_run(run, model)
    config, frame = workspace.load_run_config(parent, data, settings)
    return _train_run(workspace, config, frame, parent, progress, is_finetuning=True)


def _train_run(
    workspace: Workspace,
    config: Config,
    frame: "Frame | None",
    parent: RunResult | None,
    progress: bool,
    *,
    is_finetuning: bool,
    tags: Sequence[str] = (),
) -> RunResult:
    store = workspace.store
    settings = workspace.fill_source_defaults(config.settings)
    settings = workspace.select_framework(settings, _list_frameworks(workspace, config))
    with workspace.start_worker(config, settings) as worker:
        with show_progress(progress) as report_progress:
            candles = workspace.fetch_data(
                config.data, frame, trained_run=parent, progress=report_progress
            )
        settings = workspace.record_resolved_options(settings, candles)
        store.check_ready()
        state = store.load_model(parent.run) if parent else None
        job, client = Job(settings, candles, state, parent, None, is_finetuning), worker.result()
        with show_progress(progress) as report_progress:
            output = client.train_model(job, None, report_progress)
        log = client.pop_log()

    notes = candles.notes if isinstance(candles, Candles) else {}
    data_details = {
        f"Data, {label.lower()}": text for label, text in notes.items() if label != text.lower()
    }
    fields = {
        "run": f"{settings.model.name}-{secrets.token_hex(5)}",
        "tags": list(tags),
        "details": output.result.details | data_details,
    }
    return store.save_job(output, fields, log, TrainedRunView().render_report)


def _list_frameworks(workspace: Workspace, config: Config) -> list[str]:
    return [*workspace.registry.list_frameworks(), *workspace.get_interpreters(config)]


def demo(settings: Overrides = None, *, progress: bool = False) -> RunResult:
    """`train` on twenty years of daily S&P 500 prices: an LSTM, or ridge with no framework."""
    workspace = Workspace()
    base: Mapping[str, Any] = {"data": {"source": "sample"}}
    config, _ = workspace.load_config(None, settings, base)
    has_framework = config.train.framework != "auto" or _list_frameworks(workspace, config)
    if not has_framework and "name" not in config.model.model_fields_set:
        _logger.warning("No framework is installed, so the demo trains ridge instead of an LSTM.")
        base = merge_config(base, {"model.name": "ridge"})
    return train(None, merge_config(base, settings or {}), progress=progress)

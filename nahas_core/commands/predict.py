"""`predict`."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from nahas_core.config.loader import Input, Overrides
from nahas_core.contracts.clock import get_current_time
from nahas_core.contracts.commands import ResultReference
from nahas_core.contracts.engines import WorkerLostError
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.timestamps import format_timestamp
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.panel import create_forecast_jobs
from nahas_core.pipeline.results import PredictResult, RunResult
from nahas_core.workers.client import WorkerClient
from nahas_core.workspace import Workspace

_logger = logging.getLogger("nahas")


def predict(
    run: ResultReference,
    data: Input = None,
    settings: Overrides = None,
    *,
    model: object = None,
    plugins: Sequence[object] = (),
) -> PredictResult:
    """Forecast the bars after the last closed one of `data`, by default the run's own source.

    `settings` can change how the data is read, `train.framework` and `train.device`. A run of
    your own model needs that `model` again.
    """
    workspace = Workspace(plugins)
    result = workspace.load_run(run, model)
    config, frame = workspace.load_run_config(result, data, settings)
    with workspace.start_worker(config, config.settings) as worker:
        series = workspace.fetch_data(config.data, frame, trained_run=result)
        job = Job(config.settings, series, workspace.store.load_model(result.run), result)
        predictions = []
        for symbol, series_job in create_forecast_jobs(job).items():
            client = worker.result()
            try:
                predictions.append(_forecast_series(workspace, client, series_job, result))
            except NahasError as error:
                if not config.data.symbols or isinstance(error, WorkerLostError):
                    raise
                if symbol not in result.setup.excluded_symbols:
                    raise NahasError(f"{symbol}: {error}") from None
                _logger.warning("Skipping %s, which the run was not trained on. %s", symbol, error)
    if not predictions:
        raise NahasError(f"Run {result.run} can forecast no symbol of this data. Pass other data.")
    return PredictResult(
        run=result.run,
        last=None if config.data.symbols else predictions[0].last,
        forecasts=[forecast for prediction in predictions for forecast in prediction.forecasts],
        ablations=result.setup.ablations,
    )


def _forecast_series(
    workspace: Workspace, client: WorkerClient, job: Job, result: RunResult
) -> PredictResult:
    closed_bars = workspace.select_closed_bars(
        job.settings.data, job.candles, result, get_current_time()
    )
    if closed_bars.forming_time is not None:
        _logger.warning(
            "The bar at %s was written before its close, so it is not used.",
            format_timestamp(closed_bars.forming_time),
        )
    return client.forecast_next_bars(replace(job, data=closed_bars.candles))

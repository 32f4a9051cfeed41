"""Typed requests to one worker, on any engine."""

from collections.abc import Sequence
from typing import Any, Self

from nahas_core.config.settings import Settings
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.engines import Engine, WorkerLostError, WorkerSpec
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.models import Progress, ignore_progress
from nahas_core.contracts.registry import PortablePlugin
from nahas_core.data.folds import Fold
from nahas_core.evaluation.forecasts import Forecasts
from nahas_core.pipeline.checks import JobCheck
from nahas_core.pipeline.jobs import Job, JobOutput
from nahas_core.pipeline.preparation import ConfigCheck
from nahas_core.pipeline.results import PredictResult
from nahas_core.pipeline.streaming import OriginForecast
from nahas_core.workers.inventory import FrameworkInfo, Inventory


class OutOfMemoryError(NahasError):
    """A request exhausted the worker's host or GPU memory."""


class WorkerClient:
    """Starts the worker `spec` on `engine`. Timeouts are in seconds.

    `models` are users' models, which the worker loads before its first request.
    """

    def __init__(
        self,
        engine: Engine,
        spec: WorkerSpec,
        start_timeout: float,
        models: Sequence[PortablePlugin] = (),
    ) -> None:
        self._spec = spec
        self._worker = engine.start(spec)
        self._start_timeout = start_timeout
        self._sent_candles_key: tuple[str, str | None] | None = None
        self._unsent_models = list(models)
        self._log = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._worker.close()

    def pop_log(self) -> str:
        """Return and clear the worker's output."""
        log, self._log = self._log, ""
        return log

    def get_inventory(self) -> Inventory:
        return Inventory.model_validate(self._call_at_startup("The worker", type="inventory"))

    def check_config(self, settings: Settings) -> ConfigCheck:
        """Validate `settings` against the worker's plugins, and fill in their defaults."""
        tree = settings.model_dump(mode="json")
        reply = self._call_at_startup("The worker", type="check_config", settings=tree)
        return ConfigCheck.model_validate(reply)

    def start_framework(self, name: str) -> FrameworkInfo:
        subject = f"The framework {name}"
        reply = self._call_at_startup(subject, type="start_framework", framework=name)
        return FrameworkInfo.model_validate(reply)

    def prepare_settings(self, settings: Settings) -> None:
        """Validate `settings` and import their framework, each within the start timeout."""
        if framework := self.check_config(settings).framework:
            self.start_framework(framework)

    def check_job(self, job: Job, folds: Sequence[Fold]) -> JobCheck:
        """Raise whatever would stop `job` in any of `folds`, without training."""
        documents = [fold.serialize() for fold in folds]
        request = self._build_request(job, type="check_job", folds=documents)
        return JobCheck.model_validate(self._call(request).info["value"])

    def train_model(
        self, job: Job, timeout: float | None = None, progress: Progress = ignore_progress
    ) -> JobOutput:
        try:
            reply = self._call(self._build_request(job, type="train"), timeout, progress)
        except WorkerLostError as error:
            if error.cause != "deadline":
                raise
            raise WorkerLostError(
                f"The job {error}. Raise study.timeout if it needs longer.", error.cause
            ) from None
        return JobOutput.from_bundle(reply)

    def backtest_model(self, job: Job) -> Forecasts:
        """Return the test forecasts of the trained model `job.state`."""
        reply = self._call(self._build_request(job, type="backtest"))
        return Forecasts.from_bundle(reply.get_part("test"))

    def forecast_next_bars(self, job: Job) -> PredictResult:
        reply = self._call(self._build_request(job, type="predict"))
        return PredictResult.model_validate(reply.info["value"])

    def start_stream(self, stream: str, job: Job, checkpoint: Bundle | None) -> None:
        """Load the model of `job`, positioned after its last candle, under the id `stream`."""
        request = self._build_request(job, type="start_stream", stream=stream)
        self._call(request.with_parts(checkpoint=checkpoint) if checkpoint else request)

    def process_bars(self, stream: str, bars: Candles, timeout: float) -> list[OriginForecast]:
        """Append `bars` to `stream`, and return the forecast from each."""
        request = Bundle(info={"type": "process_bars", "stream": stream}).with_parts(
            bars=bars.to_bundle()
        )
        return [OriginForecast(**fields) for fields in self._call(request, timeout).info["value"]]

    def get_checkpoint(self, stream: str) -> Bundle | None:
        reply = self._call(Bundle(info={"type": "checkpoint", "stream": stream}))
        return reply.get_part("checkpoint") if "checkpoint" in reply.info else None

    def send_request(self, name: str, payload: Bundle, timeout: float | None = None) -> Bundle:
        """Return the reply of the handler that a plugin registered as `name`."""
        request = Bundle(info={"type": "plugin", "name": name}).with_parts(payload=payload)
        return self._call(request, timeout).get_part("payload")

    def _build_request(self, job: Job, **info: Any) -> Bundle:
        request = job.to_bundle()
        candles_key = job.data.sha256, getattr(job.data, "symbol", None)
        if self._sent_candles_key != candles_key:
            request = request.with_parts(candles=job.data.to_bundle())
            self._sent_candles_key = candles_key
        return Bundle(request.arrays, {**request.info, **info})

    def _call_at_startup(self, subject: str, **info: Any) -> Any:
        location = f" in {self._spec.python}" if self._spec.python else ""
        try:
            return self._call(Bundle(info=info), self._start_timeout).info["value"]
        except WorkerLostError as error:
            if error.cause == "killed":
                error.cause = "killed_idle"
            if error.cause != "deadline":
                raise
            raise WorkerLostError(
                f"{subject}{location} hung at start: it {error}. Run `nahas doctor`, or raise "
                "study.start_timeout if this machine is slow.",
                error.cause,
            ) from None
        except NahasError as error:
            if location:
                raise NahasError(f"{error} (The worker ran{location}.)") from None
            raise

    def _call(
        self, request: Bundle, timeout: float | None = None, progress: Progress = ignore_progress
    ) -> Bundle:
        if models := self._unsent_models:
            self._unsent_models = []
            parts = {str(index): model.bundle for index, model in enumerate(models)}
            self._call(
                Bundle(info={"type": "add_models", "count": len(models)}).with_parts(**parts)
            )
        reply = self._worker.call(request, timeout, progress)
        self._log += reply.info.get("log", "")
        if "error" not in reply.info:
            return reply
        message, kind = reply.info["error"], reply.info["kind"]
        if kind == "crashed":
            message = f"The worker failed with {message}. Set study.engine=inline for a traceback."
        raise OutOfMemoryError(message) if kind == "memory" else NahasError(message)

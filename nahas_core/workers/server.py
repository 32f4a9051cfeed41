"""The worker's side of each request."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import BaseModel

from nahas_core.config.resolution import get_framework
from nahas_core.config.settings import Settings
from nahas_core.contracts.bundle import Bundle
from nahas_core.contracts.candles import Candles, Panel, parse_candles
from nahas_core.contracts.models import Progress
from nahas_core.contracts.networks import Backend
from nahas_core.contracts.registry import Registry
from nahas_core.data.folds import Fold
from nahas_core.pipeline.checks import check_job
from nahas_core.pipeline.jobs import Job
from nahas_core.pipeline.preparation import check_config
from nahas_core.pipeline.run import backtest_saved_model, run_job
from nahas_core.pipeline.streaming import StreamingPredictor, forecast_next_bars
from nahas_core.workers.inventory import FrameworkInfo, Inventory


@dataclass
class RequestHandler:
    """Handles the request of type NAME with its method `_handle_NAME`."""

    registry: Registry
    thread_count: int
    _candles: dict[str, Candles | Panel] = field(default_factory=dict)
    """The most recently received candles, by hash. The client sends them when the hash changes."""
    _streams: dict[str, StreamingPredictor] = field(default_factory=dict)

    def handle_request(self, request: Bundle, progress: Progress) -> Bundle:
        if "candles" in request.info:
            self._candles = {request.info["data"]: parse_candles(request.get_part("candles"))}
        handler: Callable[[Bundle, Progress], Bundle] = getattr(
            self, f"_handle_{request.info['type']}"
        )
        return handler(request, progress)

    def _parse_job(self, request: Bundle) -> Job:
        return Job.from_bundle(request, self._candles[request.info["data"]])

    def _handle_plugin(self, request: Bundle, progress: Progress) -> Bundle:
        handler = self.registry.get("request", request.info["name"]).load()
        reply: Bundle = handler(request.get_part("payload"), progress)
        return Bundle().with_parts(payload=reply)

    def _handle_add_models(self, request: Bundle, progress: Progress) -> Bundle:
        bundles = [request.get_part(str(index)) for index in range(request.info["count"])]
        models = [self.registry.load_model(bundle) for bundle in bundles]
        self.registry = Registry([*self.registry.plugin_objects, *models])
        return Bundle()

    def _handle_inventory(self, request: Bundle, progress: Progress) -> Bundle:
        return _build_reply(Inventory.from_registry(self.registry))

    def _handle_check_config(self, request: Bundle, progress: Progress) -> Bundle:
        settings = Settings.model_validate(request.info["settings"])
        return _build_reply(check_config(settings, self.registry))

    def _handle_start_framework(self, request: Bundle, progress: Progress) -> Bundle:
        backend: Backend = get_framework(
            request.info["framework"], self.registry
        ).component.load()()
        return _build_reply(
            FrameworkInfo(versions=dict(backend.get_versions()), gpus=backend.list_gpus())
        )

    def _handle_train(self, request: Bundle, progress: Progress) -> Bundle:
        job = self._parse_job(request)
        return run_job(job, self.registry, self.thread_count, progress).to_bundle()

    def _handle_check_job(self, request: Bundle, progress: Progress) -> Bundle:
        folds = [Fold.deserialize(document) for document in request.info["folds"]]
        return _build_reply(check_job(self._parse_job(request), folds, self.registry))

    def _handle_backtest(self, request: Bundle, progress: Progress) -> Bundle:
        test = backtest_saved_model(self._parse_job(request), self.registry)
        return Bundle().with_parts(test=test.to_bundle())

    def _handle_predict(self, request: Bundle, progress: Progress) -> Bundle:
        return _build_reply(forecast_next_bars(self._parse_job(request), self.registry))

    def _handle_start_stream(self, request: Bundle, progress: Progress) -> Bundle:
        checkpoint = request.get_part("checkpoint") if "checkpoint" in request.info else None
        predictor = StreamingPredictor(self._parse_job(request), self.registry, checkpoint)
        self._streams[request.info["stream"]] = predictor
        return Bundle()

    def _handle_process_bars(self, request: Bundle, progress: Progress) -> Bundle:
        predictor = self._streams[request.info["stream"]]
        forecasts = predictor.process_bars(Candles.from_bundle(request.get_part("bars")))
        return Bundle(info={"value": [vars(forecast) for forecast in forecasts]})

    def _handle_checkpoint(self, request: Bundle, progress: Progress) -> Bundle:
        checkpoint = self._streams[request.info["stream"]].get_checkpoint()
        return Bundle().with_parts(checkpoint=checkpoint) if checkpoint else Bundle()


def _build_reply(value: BaseModel) -> Bundle:
    return Bundle(info={"value": value.model_dump(mode="json")})

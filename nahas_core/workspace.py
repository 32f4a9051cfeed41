"""The entry point of a command: the store, the plugins, and what is loaded through them."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from nahas_core.config import loader
from nahas_core.config.loader import Frame, Input, Overrides
from nahas_core.config.settings import Config, DataSettings, Settings
from nahas_core.config.study import StudySettings
from nahas_core.config.validation import validate_table
from nahas_core.contracts.candles import Candles, Panel
from nahas_core.contracts.commands import ResultReference
from nahas_core.contracts.engines import Engine, WorkerSpec
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.feeds import Feed
from nahas_core.contracts.models import Progress, ignore_progress
from nahas_core.contracts.options import Options
from nahas_core.contracts.registry import PortablePlugin, Registry
from nahas_core.data.closed_bars import ClosedBars, select_closed_bars
from nahas_core.data.covariates import check_covariates_fresh
from nahas_core.data.sources import resolve_source_options
from nahas_core.pipeline.results import RunResult
from nahas_core.store import sources
from nahas_core.workers import environments
from nahas_core.workers.client import WorkerClient
from nahas_core.workers.engines.inline import InlineEngine
from nahas_core.workers.hardware import count_cores

if TYPE_CHECKING:
    from nahas_core.store.results import ResultStore


class Workspace:
    """Loads configs and data, and starts workers.

    Args:
        plugins: Plugin objects that are not installed. They make jobs run in this process.
    """

    def __init__(self, plugins: Sequence[object] = ()) -> None:
        self.plugins = plugins
        self.models: list[PortablePlugin] = []

    @cached_property
    def store(self) -> "ResultStore":
        """The store at NAHAS_HOME and NAHAS_DATABASE_URL."""
        from nahas_core.store.results import ResultStore  # SQLAlchemy is slow to import.

        return ResultStore()

    @cached_property
    def registry(self) -> Registry:
        return Registry([*self.plugins, *self.models])

    def add_model(self, model: object, name: str | None = None) -> str:
        """Return the `model.name` of `model`, after registering it as `name` if it is a user's.

        `model` is a model's name, `FILE.py:NAME`, a network class or factory, or an estimator.
        """
        if isinstance(model, str) and ":" not in model and not model.endswith(".py"):
            return model
        self.models.append(self.registry.load_model(model, name))
        del self.registry
        return self.models[-1].name

    def load_run(self, run: ResultReference, model: object = None) -> RunResult:
        """Return the trained run `run`. A run of a user's model needs that `model` again.

        Any other run ignores `model`, since a name may point to both kinds in turn.
        """
        result = self.store.load_trained_run(run)
        name = result.config["model"]["name"]
        if "source_sha256" not in result.config["model"]:
            return result
        if model is None:
            raise NahasError(
                f"Run {result.run} was trained with your own model {name}, whose code a run does "
                "not store. Pass it again with --model FILE.py:NAME, or model= in Python."
            )
        self.models = []
        self.add_model(model, name)
        return result

    def load_config(
        self, input: Input, overrides: Overrides, base: Mapping[str, Any] | None = None
    ) -> "tuple[Config, Frame | None]":
        """Return the config of `base`, `input` and `overrides`, and `input` if it is a frame."""
        return loader.load_config(input, overrides, base, self.registry)

    def load_run_config(
        self, result: RunResult, data: Input, overrides: Overrides
    ) -> "tuple[Config, Frame | None]":
        """Return the config that applies the run `result` to later bars, as `load_config` does."""
        return loader.load_run_config(result.run, result.config, data, overrides, self.registry)

    def resolve_source_options(self, data: DataSettings) -> Options:
        """Return the validated options of `data.source`."""
        if (
            isinstance(data.symbols, tuple)
            and not self.registry.get("data_source", data.source).read_panel
        ):
            data = data.model_copy(update={"symbol": data.symbols[0]})
        return resolve_source_options(data, self.registry)

    def fill_source_defaults(self, settings: Settings) -> Settings:
        """Return `settings` with every option of the data source set explicitly."""
        options = self.resolve_source_options(settings.data)
        excluded_keys = {"symbol"} if settings.data.symbols else None
        return settings.with_values(
            "data", **options.model_dump(mode="json", exclude=excluded_keys)
        )

    def fetch_candles(
        self,
        data: DataSettings,
        frame: "Frame | None" = None,
        *,
        needs_target: bool = True,
        keeps_all_rows: bool = False,
        progress: Progress = ignore_progress,
    ) -> Candles:
        """Return the candles that `data` selects, after `prepare_series`. `frame` is the file."""
        candles = sources.fetch_candles(data, self.registry, frame, needs_target, progress)
        return sources.prepare_series([candles], data, self.registry, keeps_all_rows)[0]

    def prepare_series(self, data: DataSettings, series: Sequence[Candles]) -> list[Candles]:
        """Resample, check and clean each of `series`, and join `data.covariates` to it."""
        return sources.prepare_series(series, data, self.registry)

    def fetch_data(
        self,
        data: DataSettings,
        frame: "Frame | None" = None,
        *,
        trained_run: RunResult | None = None,
        progress: Progress = ignore_progress,
    ) -> Candles | Panel:
        """Return `fetch_candles`, or a panel if `data.symbols` is set.

        The data may lack some of the symbols that it inherits from `trained_run`.
        """
        if data.symbols is None:
            return self.fetch_candles(data, frame, progress=progress)
        is_inherited = trained_run and list(data.symbols) == trained_run.config["data"].get(
            "symbols"
        )
        members = sources.fetch_panel(
            data, self.registry, frame, bool(is_inherited), progress
        ).members
        return Panel(
            dict(zip(members, self.prepare_series(data, [*members.values()]), strict=True))
        )

    def record_resolved_options(self, settings: Settings, data: Candles | Panel) -> Settings:
        """Return `settings` with what reading `data` resolved, such as the venue or the symbols."""
        if isinstance(data, Candles):
            return settings.with_values("data", **data.resolved_options)
        options = [candles.resolved_options for candles in data.members.values()]
        common_options = {
            key: value
            for key, value in options[0].items()
            if all(other.get(key) == value for other in options)
        }
        return settings.with_values("data", **common_options, symbols=tuple(data.members))

    def select_closed_bars(
        self, data: DataSettings, candles: Candles, result: RunResult, current_time: int
    ) -> ClosedBars:
        """Return the `candles` of `data` that the run `result` may forecast from.

        Raise if a covariate is stale at the last one.
        """
        closed_bars = ClosedBars(candles, False, None)
        if not self.registry.get("data_source", data.source).provides_feed:  # It has its own clock.
            interval, has_sessions = result.setup.interval, result.setup.gap_rule == "consecutive"
            closed_bars = select_closed_bars(
                candles, data.target, interval, has_sessions, current_time
            )
        check_covariates_fresh(closed_bars.candles, data)
        return closed_bars

    def open_feed(self, data: DataSettings) -> Feed | None:
        """Return the feed of `data.source`, for the caller to close; None if it has none."""
        return sources.open_feed(data, self.registry)

    def get_interpreters(self, config: Config) -> dict[str, str]:
        """Return the interpreter of each framework that has its own environment."""
        return environments.get_interpreters(config.environments)

    def select_framework(self, settings: Settings, available: Sequence[str]) -> Settings:
        """Return `settings` with `train.framework = "auto"` resolved among `available`."""
        return environments.select_framework(settings, available, self.registry)

    def is_inline(self, study: StudySettings) -> bool:
        """Return whether jobs run in this process, and therefore one at a time."""
        return bool(self.plugins) or self.registry.get("engine", study.engine).runs_in_process

    def create_engine(self, study: StudySettings) -> Engine:
        """Return the engine of `study.engine`, for the caller to close."""
        component = self.registry.get("engine", study.engine)
        options = validate_table(
            component.options,
            study.options,
            "study",
            owner=f"the {study.engine} engine",
            beside=StudySettings.model_fields,
        )
        if self.plugins:  # Objects of this process cannot be sent to another.
            return InlineEngine(options, self.plugins)
        engine: Engine = component.load()(options)
        return engine

    @contextmanager
    def start_worker(self, config: Config, settings: Settings) -> Iterator[Future[WorkerClient]]:
        """Yield a worker for `settings`, which imports its framework in the background."""
        python = self.get_interpreters(config).get(settings.train.framework)
        spec = WorkerSpec(python, count_cores())
        with (
            closing(self.create_engine(config.study)) as engine,
            ThreadPoolExecutor(1) as executor,
            WorkerClient(engine, spec, config.study.start_timeout, self.models) as client,
        ):

            def prepare_worker() -> WorkerClient:
                client.prepare_settings(settings)
                return client

            yield executor.submit(prepare_worker)

"""Resolution of grid points into validated configurations and job ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from nahas_core.application import (
    MODEL_KINDS,
    SHAPING_DATA_KEYS,
    Config,
    DataSettings,
    Fold,
    Inventory,
    Job,
    JobCheck,
    Settings,
    WorkerClient,
    Workspace,
    compute_digest,
    create_folds,
    find_split_times,
    flatten_config,
    format_parameters,
    merge_config,
    validate_table,
)
from nahas_core.plugin import Candles, NahasError, Panel, TrainingSettings
from nahas_study.grid import Point, defines_comparison
from nahas_study.resources import ResourceRequest
from nahas_study.scheduler import Scheduler

if TYPE_CHECKING:
    from nahas_core.application import Frame

_SELECTOR_KEYS = {
    "data": "data.source",
    "normalizer": "normalizer.name",
    "model": "model.name",
    "distribution": "distribution.method",
}


class InvalidConfigurationError(NahasError):
    """One grid point is invalid. Any other error applies to the whole study."""


def _build_point_error(point: Point, message: str) -> InvalidConfigurationError:
    """Return an error whose `message` is prefixed with the parameter values of `point`."""
    return InvalidConfigurationError(f"{format_parameters(point)}: {message}".removeprefix(": "))


@dataclass(frozen=True)
class Configuration:
    """A validated grid point, with its data, folds and resource request."""

    point: Point
    comparison: Point
    """The resolved value of each key that defines a separate comparison."""
    job_check: JobCheck
    candles: Candles | Panel
    folds: Sequence[Fold]
    request: ResourceRequest

    @property
    def values(self) -> Point:
        return {key: value for key, value in self.point.items() if not defines_comparison(key)}

    @cached_property
    def key(self) -> str:
        """The hash of the settings, data content and versions, excluding fold and seed."""
        tree = self.job_check.settings.with_values("train", seed=0).model_dump(mode="json")
        keys = (*SHAPING_DATA_KEYS, "pool") if tree["data"]["symbols"] else SHAPING_DATA_KEYS
        tree["data"] = {key: tree["data"][key] for key in keys}
        tree["split"] = tree["split"]["embargo"]  # `Fold` determines the other split keys
        del tree["costs"]["slippage_bp"], tree["costs"]["rule"]  # only `backtest` reads them
        del tree["train"]["cuda_graph"]  # does not affect results
        if tree["train"]["supervision"] == "last":  # the value of every job stored without the key
            del tree["train"]["supervision"]
        if tree["model"].get("head") == "point":
            del tree["model"]["head"]
        return compute_digest([tree, self.candles.sha256, self.job_check.versions], 32)

    def get_run_id(self, fold: Fold, seed: int) -> str:
        digest = compute_digest([self.key, fold.serialize(), seed], 16)
        return f"{self.job_check.settings.model.name}-{digest}"

    def build_job(self, fold: Fold, seed: int) -> Job:
        return Job(self.job_check.settings.with_values("train", seed=seed), self.candles, fold=fold)

    def iterate_jobs(self, seeds: Sequence[int]) -> Iterator[tuple[Fold, int]]:
        return ((fold, seed) for fold in self.folds for seed in seeds)


class Planner:
    """Validates grid points on workers, and caches candles and inventories between points."""

    def __init__(
        self,
        workspace: Workspace,
        config: Config,
        frame: "Frame | None",
        scheduler: Scheduler,
    ) -> None:
        self._workspace, self._frame, self._scheduler = workspace, frame, scheduler
        self._config = config
        self._base = flatten_config(config.settings.model_dump(mode="json", exclude_unset=True))
        self._interpreters = workspace.get_interpreters(config)
        self._comparison_keys = [*filter(defines_comparison, config.study.varied)]
        self._candles: dict[str, Candles | Panel] = {}
        self._inventories: dict[str | None, Inventory] = {}
        self._has_gpu: dict[str, bool] = {}
        self._component_names: dict[str, set[str]] = {table: set() for table in _SELECTOR_KEYS}
        for parameter, values in config.study.grid.items():
            for point in (flatten_config({parameter: value}) for value in values):
                for table, selector_key in _SELECTOR_KEYS.items():
                    self._component_names[table] |= (
                        {str(point[selector_key])} if selector_key in point else set()
                    )

    def resolve_configuration(self, point: Point) -> Configuration:
        """Return the configuration at `point`, or raise `InvalidConfigurationError`."""
        try:
            settings = validate_table(Settings, merge_config({}, self._base | point))
        except NahasError as error:
            raise _build_point_error(point, str(error)) from None
        if settings.train.framework == "auto":
            installed = [
                component.name
                for component in self._get_inventory(None).components
                if component.kind == "framework"
            ]
            settings = self._workspace.select_framework(settings, [*installed, *self._interpreters])
        python = self._interpreters.get(settings.train.framework)
        self._get_inventory(python)
        flat_settings = {**self._base, **point, "train.framework": settings.train.framework}
        inapplicable_keys = self._find_inapplicable_keys(settings, python)
        point = {key: value for key, value in point.items() if key not in inapplicable_keys}
        settings = Settings.model_validate(
            merge_config(
                {},
                {key: flat_settings[key] for key in flat_settings if key not in inapplicable_keys},
            )
        )
        try:
            settings = self._workspace.fill_source_defaults(settings)
            candles = self._load_candles(settings.data)
            settings = self._workspace.record_resolved_options(settings, candles)
            folds = create_folds(
                candles.times,
                settings.split,
                settings.window.horizon,
                find_split_times(candles, settings),
            )
            job = Job(settings, candles)
            job_check = self._scheduler.run_task(
                python, lambda client: client.check_job(job, folds)
            )
        except NahasError as error:
            raise _build_point_error(point, str(error)) from None
        if self._config.study.metric == "crps" and job_check.settings.distribution.method == "none":
            raise _build_point_error(
                point,
                "study.metric is crps, but there is no distribution to score. "
                "Set distribution.method, or use model.name=gamlss.",
            )
        resolved = flatten_config(settings.model_dump(mode="json"))
        comparison = {key: resolved[key] for key in self._comparison_keys if key in resolved}
        return Configuration(
            point,
            comparison,
            job_check,
            candles,
            folds,
            self._build_resource_request(job_check, python),
        )

    def _get_inventory(self, python: str | None) -> Inventory:
        if python not in self._inventories:
            self._inventories[python] = self._scheduler.run_task(python, WorkerClient.get_inventory)
        return self._inventories[python]

    def _find_inapplicable_keys(self, settings: Settings, python: str | None) -> set[str]:
        """Return the keys that apply only to other components, e.g. `model.layers` for ridge."""
        components = self._get_inventory(python).components
        kinds = {
            "data": ("data_source",),
            "normalizer": ("normalizer",),
            "distribution": ("distribution",),
        }

        def get_option_names(table: str, name: str) -> set[str]:
            component_kinds = kinds.get(table, MODEL_KINDS)
            return {
                option
                for component in components
                if component.name == name and component.kind in component_kinds
                for option in component.options
            }

        components_by_key = {
            (component.kind, component.name): component for component in components
        }
        learners = [("trainer", settings.model.name), ("normalizer", settings.normalizer.name)]
        inapplicable_keys = set()
        if (
            "forecaster",
            settings.model.name,
        ) in components_by_key:  # replaces trainer and normalizer
            learners = [("forecaster", settings.model.name)]
            inapplicable_keys = {
                key for key in self._config.study.varied if key.startswith("normalizer.")
            }
        if all(
            key in components_by_key and not components_by_key[key].uses_training
            for key in learners
        ):
            inapplicable_keys |= {
                f"train.{key}"
                for key in TrainingSettings.model_fields.keys() - {"framework", "online"}
            }
        for table, names in self._component_names.items():
            selected_options = get_option_names(
                table, getattr(getattr(settings, table), _SELECTOR_KEYS[table].split(".")[1])
            )
            inapplicable_keys |= {
                f"{table}.{key}"
                for name in names
                for key in get_option_names(table, name) - selected_options
            }
        return inapplicable_keys

    def _load_candles(self, data: DataSettings) -> Candles | Panel:
        key = data.model_dump_json(exclude={"indicators", "include_target_channel", "pool"})
        if key not in self._candles:
            self._candles[key] = self._workspace.fetch_data(data, self._frame)
        return self._candles[key]

    def _build_resource_request(self, job_check: JobCheck, python: str | None) -> ResourceRequest:
        settings, request = job_check.settings, ResourceRequest(python)
        if not job_check.gpu_bytes:
            return request
        framework = settings.train.framework
        if framework not in self._has_gpu:
            framework_info = self._scheduler.run_task(
                python, lambda client: client.start_framework(framework)
            )
            self._has_gpu[framework] = bool(framework_info.gpus)
        if settings.train.device == "cuda" and not self._has_gpu[framework]:
            raise InvalidConfigurationError(
                f"train.device is cuda, but {framework} finds no GPU. Set it to auto."
            )
        if (
            settings.train.device == "cpu"
            or not self._has_gpu[framework]
            or not self._has_listed_gpus
        ):
            return request
        family = f"{framework} {settings.model.name}"
        return replace(request, gpu_bytes=job_check.gpu_bytes, family=family)

    @cached_property
    def _has_listed_gpus(self) -> bool:
        """Whether the engine lists GPUs. First access also registers them with the allocator."""
        allocator = self._scheduler.allocator
        self._scheduler.close_idle_workers()  # they hold memory on the GPUs that they probed
        gpus = self._scheduler.engine.list_gpus()
        if gpus == [] and not self._config.study.workers:
            allocator.workers = 1  # GPU memory is unknown, so run jobs sequentially
        allocator.gpus = gpus or []
        return bool(gpus)

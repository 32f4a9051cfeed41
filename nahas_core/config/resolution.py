"""Resolve the names in a config to components and validated options, once for each job."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import cast

from nahas_core.config.indicators import IndicatorCall
from nahas_core.config.settings import Settings
from nahas_core.config.validation import validate_table
from nahas_core.contracts.components import Component
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.heads import Head
from nahas_core.contracts.networks import NetworkOptions
from nahas_core.contracts.options import Options
from nahas_core.contracts.registry import Registration, Registry

#: The plugin of each first-party framework, in the order in which `auto` tries them.
FRAMEWORK_PLUGINS = {"torch": "nahas-torch", "keras": "nahas-keras", "tensorflow": "nahas-keras"}


@dataclass(frozen=True)
class ResolvedComponent:
    """A registered component with its validated options."""

    registration: Registration
    options: Options

    @property
    def component(self) -> Component:
        return self.registration.component

    @property
    def head(self) -> Head:
        return cast(NetworkOptions, self.options).head if self.registration.is_network else "point"


@dataclass(frozen=True, kw_only=True)
class ResolvedConfig:
    """Everything that the pipeline needs from the registry."""

    settings: Settings
    """The settings, with every component's defaults filled in."""
    model: ResolvedComponent
    """A network, a trainer or a forecaster."""
    framework: Component | None
    """The framework that runs the model; None if the model requires none."""
    normalizer: ResolvedComponent
    error_model: ResolvedComponent | None
    """The component that adds a predictive distribution to the point forecasts."""
    indicators: tuple[IndicatorCall, ...]
    baselines: Mapping[str, Component]
    versions: dict[str, str]
    """The version of each plugin that the settings use. Job ids include it."""

    @property
    def uses_normalizer(self) -> bool:
        """False for a forecaster, which receives the unnormalized series."""
        return self.model.registration.kind != "forecaster"

    @property
    def is_pooled(self) -> bool:
        """Whether a panel's symbols share one model. A forecaster is fitted to each separately."""
        data = self.settings.data
        return data.symbols is not None and data.pool and self.uses_normalizer

    @property
    def has_adaptive_error_model(self) -> bool:
        return self.error_model is not None and self.error_model.component.is_adaptive

    @property
    def uses_recalibration(self) -> bool:
        distribution = self.settings.distribution
        return distribution.method != "none" and bool(distribution.recalibrate)

    @property
    def has_adaptive_distribution(self) -> bool:
        return self.has_adaptive_error_model or self.uses_recalibration

    @property
    def is_adaptive(self) -> bool:
        """Whether forecasting changes the predictor's state."""
        return self.has_adaptive_distribution or self.settings.train.online

    @property
    def depends_on_seed(self) -> bool:
        """False if every value of `train.seed` gives the same forecasts."""
        learners = [self.model, self.error_model, self.normalizer if self.uses_normalizer else None]
        components = [learner.component for learner in learners if learner]
        return any(item.uses_training or not item.is_deterministic for item in components)

    @property
    def history_length(self) -> int | None:
        """The number of most recent bars that affect a forecast; None if it is unbounded."""
        reads_series = not self.uses_normalizer or self.model.registration.is_network
        series_readers = [self.model.options] if reads_series else []
        if self.error_model:
            series_readers.append(self.error_model.options)
        indicator_length = _get_max_history(call.options for call in self.indicators)
        reader_length = _get_max_history(series_readers)
        if indicator_length is None or reader_length is None:
            return None
        return indicator_length + reader_length + self.settings.window.overlap + 2

    @property
    def ablations(self) -> list[str]:
        tables = [self.settings, self.normalizer.options, self.model.options]
        if self.error_model:
            tables.append(self.error_model.options)
        return [ablation for table in tables for ablation in table.ablations()]


def resolve_config(settings: Settings, registry: Registry) -> ResolvedConfig:
    """Validate every name and key in `settings` against the components in `registry`."""
    model = _resolve_model(settings, registry)
    framework = _resolve_framework(settings, model.registration, registry)
    normalizer = _resolve_normalizer(settings, registry)
    parsed_calls = (IndicatorCall.parse(text, registry) for text in settings.data.indicators)
    indicators = {str(call): call for call in parsed_calls}
    method, error_model = _resolve_distribution(settings, model, registry)
    baselines = registry.get_components("baseline")

    registrations = [framework] if framework else []
    registrations += [item.registration for item in (model, normalizer, error_model) if item]
    registrations += [
        registry.entries["indicator", call.component.name] for call in indicators.values()
    ]
    registrations += [registry.entries["baseline", name] for name in baselines]

    distribution_options = error_model.options.model_dump(mode="json") if error_model else {}
    is_adaptive = error_model is not None and error_model.component.is_adaptive
    if settings.distribution.recalibrate is None and method != "none" and not is_adaptive:
        distribution_options["recalibrate"] = True
    complete_settings = (
        settings.with_values("model", **model.options.model_dump(mode="json"))
        .with_values("normalizer", **normalizer.options.model_dump(mode="json"))
        .with_values("data", indicators=tuple(indicators))
        .with_values("train", supervision=_resolve_supervision(settings, model, normalizer))
        .with_values("split", embargo=settings.embargo)
        .with_values("distribution", method=method)
        .with_values("distribution", **distribution_options)
    )
    if framework:
        complete_settings = complete_settings.with_values(
            "train", framework=framework.component.name
        )
    return ResolvedConfig(
        settings=complete_settings,
        model=model,
        framework=framework.component if framework else None,
        normalizer=normalizer,
        error_model=error_model,
        indicators=tuple(indicators.values()),
        baselines=baselines,
        versions={registration.plugin: registration.version for registration in registrations},
    )


def get_framework(name: str, registry: Registry) -> Registration:
    """Return the framework called `name`, or raise an error that says how to install it."""
    if name in registry.list_frameworks():
        return registry.entries["trainer", name]
    if name != "auto" and name not in FRAMEWORK_PLUGINS:
        raise registry.build_unknown_name_error(
            "framework", name, [*FRAMEWORK_PLUGINS, *registry.list_frameworks()]
        )
    suggestion = "torch" if name == "auto" else name
    subject = "No framework is" if name == "auto" else f"The framework {name} is not"
    raise NahasError(
        f"{subject} installed. Run `nahas env create {suggestion}`, or `nahas env add {suggestion} "
        "PYTHON` for an existing environment, or `pip install "
        f"./plugins/{FRAMEWORK_PLUGINS[suggestion]}` in the Nahas checkout, or set "
        f"model.name=ridge, which needs no framework.{registry.describe_load_errors()}"
    )


def _resolve_model(settings: Settings, registry: Registry) -> ResolvedComponent:
    name, models = settings.model.name, registry.get_models()
    if name not in models:
        raise registry.build_unknown_name_error("model", name, models)
    schema = models[name].component.options
    return ResolvedComponent(models[name], _validate_options(schema, settings, "model"))


def _resolve_framework(
    settings: Settings, model: Registration, registry: Registry
) -> Registration | None:
    if not model.requires_framework:
        return None
    requested, required = settings.train.framework, model.component.environment
    if required and requested not in ("auto", required):
        raise NahasError(
            f"train.framework must be auto or {required} for the model {model.component.name}; "
            f"got {requested}."
        )
    return get_framework(required or requested, registry)


def _resolve_normalizer(settings: Settings, registry: Registry) -> ResolvedComponent:
    name = settings.normalizer.name
    options = _validate_options(registry.get("normalizer", name).options, settings, "normalizer")
    return ResolvedComponent(registry.entries["normalizer", name], options)


def _resolve_supervision(
    settings: Settings, model: ResolvedComponent, normalizer: ResolvedComponent
) -> str:
    """Return the effective `train.supervision`: sequence or last."""
    requested = settings.train.supervision
    if requested == "last" or not model.registration.is_network:
        return "last"
    for item in (model, normalizer):
        if not (item.component.is_causal and item.component.is_causal(item.options)):
            if requested == "sequence":
                raise NahasError(
                    f"train.supervision is sequence, but the {item.registration.kind} "
                    f"{item.component.name} reads later bars of the window with these options. "
                    "Set train.supervision to auto or last."
                )
            return "last"
    return "sequence"


def _resolve_distribution(
    settings: Settings, resolved_model: ResolvedComponent, registry: Registry
) -> tuple[str, ResolvedComponent | None]:
    """Return the effective `distribution.method`, and its error model if it has one."""
    table, error_models = settings.distribution, registry.get_components("distribution")
    method, model = table.method, resolved_model.component
    gives_distribution = model.gives_distribution or resolved_model.head != "point"
    if gives_distribution and method in ("auto", "none", model.name):
        method = "model"
    elif method == "auto":
        method = "gamlss" if "gamlss" in error_models else "conformal"
    if method == "model" and not gives_distribution:
        raise NahasError(
            f"{model.name} has no distribution of its own. Set distribution.method to "
            f"{' or '.join(error_models)}."
        )
    if method in ("model", "none"):
        if table.options:
            key = next(iter(table.options))
            hint = f"model.{key}" if method == "model" else "distribution.method"
            raise NahasError(f"distribution.{key} does not apply to {model.name} here. Set {hint}.")
        return method, None
    if method not in error_models:
        raise registry.build_unknown_name_error(
            "distribution method", method, [*error_models, "model", "none"]
        )
    schema, core_keys = error_models[method].options, type(table).model_fields
    options = validate_table(schema, table.options, "distribution", owner=method, beside=core_keys)
    return method, ResolvedComponent(registry.entries["distribution", method], options)


def _validate_options(schema: type[Options], settings: Settings, table_name: str) -> Options:
    table = getattr(settings, table_name)
    return validate_table(schema, table.options, table_name, owner=table.name, beside=["name"])


def _get_max_history(option_sets: Iterable[Options]) -> int | None:
    lengths = [options.history() for options in option_sets]
    return None if None in lengths else max(filter(None, lengths), default=0)

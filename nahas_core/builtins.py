"""The core's own components, registered as any plugin's are."""

from nahas_core.contracts.components import Component
from nahas_core.contracts.discovery import hookimpl
from nahas_core.data.simulated import SimulatedOptions, simulate_market
from nahas_core.evaluation.baselines import BASELINES
from nahas_core.models.conformal import ConformalErrorModel, ConformalOptions
from nahas_core.models.networks.architectures import ARCHITECTURES
from nahas_core.models.normalizers.global_ import GlobalNormalizer, GlobalOptions
from nahas_core.models.normalizers.local import LocalNormalizer, LocalOptions
from nahas_core.models.ridge import RidgeOptions, RidgeTrainer
from nahas_core.store.options import StoreOptions


@hookimpl
def nahas_data_sources() -> list[Component]:
    return [
        Component("simulated", simulate_market, SimulatedOptions, "A market whose truth is known"),
        Component(
            "store",
            "nahas_core.store.candles:load_stored_candles",
            StoreOptions,
            "Imported candles",
            read_panel="nahas_core.store.candles:load_stored_panel",
        ),
    ]


@hookimpl
def nahas_normalizers() -> list[Component]:
    return [
        Component(
            "local",
            LocalNormalizer,
            LocalOptions,
            "Each window by its own statistics",
            is_causal=LocalOptions.is_causal,
            uses_training=False,
        ),
        Component(
            "global",
            GlobalNormalizer,
            GlobalOptions,
            "One scaler from the training rows",
            is_causal=lambda options: True,
            uses_training=False,
        ),
    ]


@hookimpl
def nahas_networks() -> list[Component]:
    return ARCHITECTURES


@hookimpl
def nahas_trainers() -> list[Component]:
    return [
        Component(
            "ridge",
            RidgeTrainer,
            RidgeOptions,
            "The linear model in closed form",
            uses_training=False,
        )
    ]


@hookimpl
def nahas_distributions() -> list[Component]:
    return [
        Component(
            "conformal",
            ConformalErrorModel,
            ConformalOptions,
            "Adaptive conformal intervals",
            uses_training=False,
            is_adaptive=True,
        )
    ]


@hookimpl
def nahas_baselines() -> list[Component]:
    return BASELINES


@hookimpl
def nahas_engines() -> list[Component]:
    return [
        Component(
            "local", "nahas_core.workers.engines.local:LocalEngine", summary="Child processes"
        ),
        Component(
            "inline",
            "nahas_core.workers.engines.inline:InlineEngine",
            summary="This process",
            runs_in_process=True,
        ),
    ]

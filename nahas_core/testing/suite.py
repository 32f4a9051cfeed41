"""The base of the suites: the component under test, and simulated candles."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from nahas_core.config.settings import Settings
from nahas_core.config.tree import merge_config
from nahas_core.config.validation import validate_table
from nahas_core.contracts.candles import Candles
from nahas_core.contracts.registry import Registry
from nahas_core.data.simulated import SimulatedOptions, simulate_market
from nahas_core.pipeline.jobs import Job

_BASE_SETTINGS = {"window.size": 16, "window.horizon": 3, "model.name": "ridge"}


class Suite:
    name: str
    """The component's registered name."""
    options: Mapping[str, Any] = {}
    """The component's options that differ from the defaults."""
    settings: Mapping[str, Any] = {}
    """Other config keys that it needs, such as a longer `window.size`."""
    plugins: Sequence[object] = ()
    """Objects with hooks, for a component that is not installed."""
    bars: ClassVar[int] = 900
    """Length of the simulated markets."""

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.plugins)

    def get_component_settings(self) -> Mapping[str, Any]:
        """Return the config keys that select the component."""
        return {}

    def simulate_candles(self, **options: Any) -> Candles:
        return simulate_market(
            SimulatedOptions(**{"bars": self.bars, "process": "garch", **options})
        )

    def create_job(self, candles: Candles, overrides: Mapping[str, Any] | None = None) -> Job:
        tree: Mapping[str, Any] = {}
        for layer in (
            _BASE_SETTINGS,
            self.get_component_settings(),
            self.settings,
            overrides or {},
        ):
            tree = merge_config(tree, layer)
        return Job(validate_table(Settings, tree), candles)


def perturb_after(candles: Candles, row: int) -> Candles:
    """Return `candles` with every value after `row` multiplied by a random factor in [0.5, 2)."""
    factors = np.random.default_rng(row).uniform(0.5, 2.0, len(candles))
    factors[: row + 1] = 1
    return Candles(
        candles.times, {name: values * factors for name, values in candles.columns.items()}
    )

"""Components: the named extensions that plugins register, and their declared capabilities."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from pkgutil import resolve_name
from typing import Any

from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.options import Options
from nahas_core.contracts.samples import Task


@dataclass(frozen=True)
class Component:
    """The value that a hook returns. The core reads its capabilities and never tests its type.

    `build` takes the validated options first; each hook documents the other parameters. Pass it as
    `"module:attribute"` to defer an expensive import until the component is used.
    """

    name: str
    build: Callable[..., Any] | str
    options: type[Options] = Options
    summary: str = ""
    uses_training: bool = True
    """False if it ignores `task.training`, so that a study does not vary `[train]` for it."""
    gives_distribution: bool = False
    """True for a forecaster whose predictions include a distribution."""
    _: KW_ONLY
    environment: str | None = None
    """The framework that a model requires. With None, a network runs in `train.framework`."""
    uses_gpu: bool = False
    """True for a model that runs on its framework's GPU, so that a study reserves one for it."""
    estimate_memory: Callable[[Any, Task], int] | None = None
    """`estimate_memory(options, task)` returns the peak bytes of a fit, for GPU scheduling."""
    is_adaptive: bool = False
    """True for an error model whose `around` updates its state from the outcomes it observes.

    It then receives every origin once, in time order, and is checkpointed by `live`.
    """
    is_causal: Callable[[Any], bool] | None = None
    """`is_causal(options)` is true if the component supports sequence supervision.

    A network then returns [batch, time, feature], each position computed from the bars up to it.
    A normalizer then implements `CausalNormalizer`.
    """
    is_deterministic: bool = True
    """False for a model whose forecasts can differ between two fits with the same data and seed."""
    read_panel: str | None = None
    """For a data source that reads many symbols at once, as `"module:attribute"`:
    `read_panel(options, columns, frame) -> {symbol: Candles}`. Others are read once per symbol."""
    runs_in_process: bool = False
    """True for an engine that runs jobs in the calling process, and so one at a time."""
    is_standardized: bool = False
    """True for an indicator whose outputs have a fixed scale near 1, which `local` preserves."""
    provides_backend: bool = False
    """True for a trainer whose `build()` returns a `Backend`. `Framework` sets it."""
    provides_feed: bool = False
    """True for a data source whose `build(options)` returns a `Feed`. `Exchange` sets it."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", self.name):
            raise ValueError(
                "A component's name must be up to 40 letters, digits and _, and start with a "
                f"letter; got {self.name!r}."
            )

    def load(self) -> Any:
        """Return the `build` callable, importing it if it is a `"module:attribute"` string."""
        if not isinstance(self.build, str):
            return self.build
        try:
            return resolve_name(self.build)
        except (ImportError, OSError) as error:
            raise NahasError(
                f"{self.name} is registered but cannot be imported ({error}). Reinstall its plugin."
            ) from error


@dataclass(frozen=True, kw_only=True)
class Framework(Component):
    """A trainer that runs networks. Its `build` takes no arguments and returns a `Backend`."""

    provides_backend: bool = True


@dataclass(frozen=True, kw_only=True)
class Exchange(Component):
    """A data source that is downloaded into the store. Its `build(options)` returns a `Feed`."""

    provides_feed: bool = True

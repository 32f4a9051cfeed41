"""The `[study]` table."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from nahas_core.config.tree import flatten_config
from nahas_core.contracts.options import CoerceToList, ComponentTable, Options

Seed = Annotated[int, Field(ge=0, lt=2**31)]


class SearchRange(Options):
    """The search range of a hyperparameter. It is an integer range if both bounds are integers."""

    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = None

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.step is not None and self.step <= 0):
            raise ValueError(f"low must be under high, and step positive; got {self}")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError(f"a log range needs low > 0 and no step; got {self}")
        return self


class StudySettings(ComponentTable):
    seeds: Annotated[tuple[Seed, ...], CoerceToList] = Field(default=(0, 1, 2, 3, 4), min_length=1)
    """Random seeds; each configuration runs once per seed in every fold."""
    metric: str = "return_mse"
    """For selection: return_mse, return_mae, return_correlation, directional_accuracy, crps."""
    benchmark: str | None = None
    """The candidate that all others are tested against: its leaderboard name or model.name."""
    trials: int | None = Field(default=None, ge=1)
    """Number of configurations for adaptive search; without it the full grid runs."""
    skip_invalid: bool = False
    """Report invalid combinations and run the rest, rather than stop."""
    workers: int | None = Field(default=None, ge=1, le=4096)
    """Number of concurrent jobs; by default one per CPU core."""
    engine: str = "local"
    """Execution engine of every command: local, inline (this process), or a plugin's engine."""
    start_timeout: float = Field(default=30, gt=0, le=1e6)
    """Seconds that a worker or its framework may take to start, for every command."""
    timeout: float = Field(default=7200, gt=0, le=1e6)
    """Seconds that one of a study's jobs may take."""
    grid: dict[str, list[Any]] = Field(default_factory=dict)
    """The values of each grid parameter, by config key."""
    search: dict[str, SearchRange] = Field(default_factory=dict)
    """Ranges for the search, by config key: {low, high, log, step}."""

    @field_validator("grid", mode="before")
    @classmethod
    def _flatten_grid(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        parameters = flatten_config(value)
        for key, values in parameters.items():
            if not isinstance(values, list | tuple) or not values:
                raise ValueError(f"{key} needs a list of values, such as [1, 2]")
        return parameters

    @field_validator("search", mode="before")
    @classmethod
    def _flatten_search(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        ranges: dict[str, dict[str, Any]] = {}
        for dotted_key, bound in flatten_config(value).items():
            key, _, field_name = dotted_key.rpartition(".")
            if field_name not in SearchRange.model_fields:
                raise ValueError(f"{dotted_key} is not part of a range like {{low = 1, high = 9}}")
            ranges.setdefault(key, {})[field_name] = bound
        return ranges

    @property
    def varied(self) -> list[str]:
        """The dotted config keys that the grid or the search varies."""
        points = (
            flatten_config({parameter: value})
            for parameter, values in self.grid.items()
            for value in values
        )
        return list(dict.fromkeys([*(key for point in points for key in point), *self.search]))

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("seeds must all differ")
        if self.search and self.trials is None:
            raise ValueError("a search needs a budget: set study.trials")
        for key in self.varied:
            if key.partition(".")[0] in ("study", "environments"):
                raise ValueError(f"{key} does not change results, so a study cannot vary it")
            if key == "train.seed":
                raise ValueError("train.seed cannot be a grid parameter: list seeds in study.seeds")
            if key in self.grid and key in self.search:
                raise ValueError(f"{key} is in both grid and search: keep one")
        return self

"""Indicator calls such as `macd(12, 26, 9)`: parsed as text, never evaluated."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from nahas_core.config.validation import validate_table
from nahas_core.contracts.arrays import Floats
from nahas_core.contracts.components import Component
from nahas_core.contracts.errors import NahasError
from nahas_core.contracts.options import Options
from nahas_core.contracts.registry import Registry
from nahas_core.contracts.timestamps import format_timestamp

# Adjacent cuts catch look-ahead that affects few rows, such as confirmed pivots.
_ADJACENT_CUT_COUNT, _MIN_CUT_ROWS = 32, 1000


@dataclass(frozen=True)
class IndicatorCall:
    """An indicator component with validated arguments."""

    component: Component
    options: Options

    @classmethod
    def parse(cls, text: str, registry: Registry) -> Self:
        """Parse `text`, such as "rsi(14)", and look up the name in `registry`, ignoring case."""
        match = re.fullmatch(r"(\w+)\s*(?:\(([^()]*)\))?", text.strip())
        if not match:
            raise NahasError(f'data.indicators: {text!r} is not a call such as "rsi(14)".')
        canonical_names = {name.lower(): name for name in registry.get_components("indicator")}
        component = registry.get("indicator", canonical_names.get(match[1].lower(), match[1]))
        keys = list(component.options.model_fields)
        arguments = [item for item in (match[2] or "").split(",") if item.strip()]
        if len(arguments) > len(keys):
            raise NahasError(f"data.indicators: {text!r} takes only ({', '.join(keys)}).")
        values = {}
        for key, argument in zip(keys, arguments, strict=False):
            keyword, _, value = argument.rpartition("=")
            values[keyword.strip() or key] = value.strip()
        return cls(component, validate_table(component.options, values, component.name))

    def __str__(self) -> str:
        """Format the call with every default argument included."""
        values = self.options.model_dump(mode="json").values()
        return f"{self.component.name}({', '.join(map(str, values))})"

    def compute(self, columns: Mapping[str, Floats]) -> dict[str, Floats]:
        """Return the indicator's outputs for `columns`, by channel name."""
        try:
            outputs = self.component.load()(self.options, columns)
        except KeyError as error:
            raise NahasError(
                f"{self} needs the column {error}, which the data lacks. "
                "Remove it from data.indicators."
            ) from None
        channels = {}
        for output_name, values in outputs.items():
            name = f"{self}.{output_name}" if output_name else str(self)
            channels[name] = values = np.asarray(values, dtype=np.float64)
            is_after_warm_up = np.maximum.accumulate(~np.isnan(values))
            if (
                values.shape != columns["close"].shape
                or not np.isfinite(values[is_after_warm_up]).all()
            ):
                raise NahasError(f"{name} must return one finite value per row after its warm-up.")
        return channels

    def check_causality(self, columns: Mapping[str, Floats]) -> None:
        """Raise if an output for `columns` changes when later rows are removed."""
        outputs, row_count = self.compute(columns), len(columns["close"])
        warm_up_rows = max((int(np.isnan(values).sum()) for values in outputs.values()), default=0)
        first_cut = warm_up_rows + min(_MIN_CUT_ROWS, (row_count - warm_up_rows) // 2) + 1
        cuts = {
            *range(first_cut, first_cut + _ADJACENT_CUT_COUNT),
            row_count * 3 // 4,
            row_count - 1,
        }
        for cut in sorted(cut for cut in cuts if first_cut <= cut < row_count):
            prefixes = self.compute({name: values[:cut] for name, values in columns.items()})
            for name, values in outputs.items():
                tolerance = 1e-6 * np.nanstd(values[:cut])
                is_equal = np.isclose(
                    prefixes[name], values[:cut], 1e-12, tolerance, equal_nan=True
                )
                if not is_equal.all():
                    time = format_timestamp(int(columns["time"][is_equal.argmin()]))
                    raise NahasError(
                        f"The indicator {name} reads later bars (look-ahead): its value at {time} "
                        "changes when they are removed. Fix it, or remove it from data.indicators."
                    )

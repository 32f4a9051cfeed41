"""Expression trees of allowlisted functions on columns. Strings are never evaluated as code."""

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import model_validator

from nahas_core.plugin import Floats, NahasError, Options, suggest_name
from nahas_gamlss.blocks import require_finite

_FUNCTION_NAMES = """abs arcsinh arctan ceil cos exp expm1 floor log log10 log1p log2
maximum minimum sign sin sqrt tan tanh"""
FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in _FUNCTION_NAMES.split()},
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "%": np.mod,
    "//": np.floor_divide,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}
_NUMERIC_DTYPES = {"boolean", "decimal", "empty", "floating", "integer", "mixed-integer-float"}

Level: TypeAlias = bool | int | float | str


class Column(Options):
    name: str

    @property
    def label(self) -> str:
        return self.name

    def get_series(self, frame: pd.DataFrame) -> "pd.Series[Any]":
        names = [str(name) for name in frame.columns]
        if self.name not in names:
            raise NahasError(f"There is no column {self.name!r}. {suggest_name(self.name, names)}")
        if names.count(self.name) > 1:
            raise NahasError(f"Several columns are named {self.name!r}. Rename all but one.")
        return frame.iloc[:, names.index(self.name)]

    def is_numeric(self, frame: pd.DataFrame) -> bool:
        return pd.api.types.infer_dtype(self.get_series(frame)) in _NUMERIC_DTYPES

    def evaluate(self, frame: pd.DataFrame) -> Floats:
        series = self.get_series(frame)
        if not self.is_numeric(frame):
            raise NahasError(
                f"The column {self.name!r} must be numeric; got dtype {series.dtype}. Convert it."
            )
        values = series.to_numpy(np.float64, na_value=np.nan)
        require_finite(values, f"The column {self.name!r}")
        return values

    def get_referenced_columns(self) -> set[str]:
        return {self.name}


class Number(Options):
    value: float

    @property
    def label(self) -> str:
        return f"{self.value:g}"

    def evaluate(self, frame: pd.DataFrame) -> Floats:
        return np.broadcast_to(self.value, len(frame))

    def get_referenced_columns(self) -> set[str]:
        return set()


class Equals(Options):
    """An indicator that is 1 where `column` equals the string `text`, and 0 elsewhere."""

    column: Column
    text: str
    label: str

    def evaluate(self, frame: pd.DataFrame) -> Floats:
        if self.column.is_numeric(frame):
            raise NahasError(f"{self.column.name!r} is numeric. Compare it with a number.")
        codes, levels = factorize_expression(self.column, frame)
        return np.asarray(
            np.array([level == self.text for level in levels], dtype=np.float64)[codes]
        )

    def get_referenced_columns(self) -> set[str]:
        return self.column.get_referenced_columns()


class Call(Options):
    function: str
    arguments: tuple["Expression", ...]
    label: str

    @model_validator(mode="after")
    def _validate_function(self) -> Self:
        if self.function not in FUNCTIONS or FUNCTIONS[self.function].nin != len(self.arguments):
            raise ValueError(f"{self.function} is not a function of arity {len(self.arguments)}")
        return self

    def evaluate(self, frame: pd.DataFrame) -> Floats:
        function: Callable[..., Floats] = FUNCTIONS[self.function]
        with np.errstate(all="ignore"):
            values = function(*(argument.evaluate(frame) for argument in self.arguments))
        require_finite(values, self.label, "undefined")
        return np.asarray(values, dtype=np.float64)

    def get_referenced_columns(self) -> set[str]:
        return set().union(*(argument.get_referenced_columns() for argument in self.arguments))


Expression: TypeAlias = Column | Number | Equals | Call


def factorize_expression(expression: Expression, frame: pd.DataFrame) -> tuple[Any, list[Level]]:
    """Return each row's level index, and the sorted distinct levels of `expression`."""
    if isinstance(expression, Column):
        name, values = expression.name, expression.get_series(frame)
    else:
        name, values = "", pd.Series(expression.evaluate(frame))
    try:
        codes, unique_values = pd.factorize(values, sort=True)
    except TypeError as error:
        raise NahasError(f"The values of {name!r} cannot be categories ({error}).") from None
    require_finite(np.where(codes < 0, np.nan, 0), f"The column {name!r}")
    return codes, [normalize_level(value) for value in unique_values.tolist()]


def normalize_level(value: object) -> Level:
    """Convert `value` to a JSON scalar. Integral floats become integers, so 3.0 matches 3."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and np.isfinite(value):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else str(value)

"""Validation of DataFrames and of per-row arguments."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from nahas_core.plugin import Floats, NahasError
from nahas_gamlss.formulas.expressions import Column


def validate_frame(frame: object) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame):
        raise NahasError(f"The data must be a pandas DataFrame; got {type(frame).__name__}.")
    if not len(frame):
        raise NahasError("The DataFrame has no rows.")
    return frame


def resolve_row_values(values: str | ArrayLike, frame: pd.DataFrame) -> Floats:
    """Return an array [row] from a column name, a scalar, or an array with one value per row."""
    if isinstance(values, str):
        return Column(name=values).evaluate(frame)
    if isinstance(values, pd.Series) and not values.index.equals(frame.index):
        raise NahasError("The Series and the DataFrame have different indexes. Align them first.")
    try:
        return np.broadcast_to(np.asarray(values, dtype=np.float64), len(frame))
    except (TypeError, ValueError):
        raise NahasError(
            f"Expected a column name, or one number for each of the {len(frame):,} rows."
        ) from None

"""The domains of responses and parameters."""

from dataclasses import dataclass
from math import inf
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from nahas_core.plugin import Floats

#: A scalar that applies to all rows, or an array. Functions broadcast such arguments.
Values: TypeAlias = Floats | float


@dataclass(frozen=True)
class Domain:
    """The open interval (low, high), restricted to integers if `discrete` is true."""

    low: float = -inf
    high: float = inf
    discrete: bool = False

    def contains(self, values: Values) -> NDArray[np.bool_]:
        in_interval = np.greater(values, self.low) & np.less(values, self.high)
        return np.asarray(
            in_interval & (np.floor(values) == values) if self.discrete else in_interval
        )

    def is_superset(self, other: "Domain") -> bool:
        return self.low <= other.low and other.high <= self.high

    def __str__(self) -> str:
        if self.discrete:
            upper_bound = f" to {self.high - 1:g}" if self.high < inf else ""
            return f"integers from {self.low + 1:g}{upper_bound}"
        if self.high < inf:
            return f"numbers strictly between {self.low:g} and {self.high:g}"
        return f"numbers above {self.low:g}" if self.low > -inf else "real numbers"


REAL = Domain()
POSITIVE = Domain(0)
UNIT = Domain(0, 1)
COUNTS = Domain(-1, discrete=True)

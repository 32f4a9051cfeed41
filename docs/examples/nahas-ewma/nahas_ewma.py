"""A normalizer that scales by recent volatility, weighting the newest bars most."""

import numpy as np
from pydantic import Field

from nahas_core import plugin
from nahas_core.plugin import Bundle, Component, Floats, Samples, Task, Views, Windows


class EwmaOptions(plugin.Options):
    half_life: float = Field(default=24, gt=0)
    """Bars after which a change counts half as much."""


class Ewma:
    def __init__(self, options: EwmaOptions, task: Task) -> None:
        ages = np.arange(task.window)[::-1]
        self.decay = 0.5 ** (ages / options.half_life)
        self.root_steps = np.sqrt(np.arange(1, task.horizon + 1))
        self.floor = 0.0

    def compute_volatility(self, changes: Floats) -> Floats:
        """[batch, time, ...] to [batch, ...]"""
        return np.sqrt(np.average(changes**2, axis=1, weights=self.decay))

    def fit(self, train: Samples) -> None:
        self.floor = 0.01 * float(np.diff(train.series.target[train.rows]).std())

    def transform(self, windows: Windows) -> Views:
        changes = np.diff(windows.inputs, axis=1, prepend=windows.inputs[:, :1])
        volatility = self.compute_volatility(changes)[:, None]
        inputs = np.divide(changes, volatility, out=np.zeros_like(changes), where=volatility > 0)
        target_changes = np.diff(windows.target, prepend=windows.target[:, :1])
        scale = np.maximum(self.compute_volatility(target_changes), self.floor)
        return Views(
            inputs=inputs[:, None],
            center=windows.last[:, None, None],
            scale=scale[:, None, None] * self.root_steps,
            weights=np.ones((len(inputs), 1)),
        )

    def state(self) -> Bundle:
        return Bundle(info={"floor": self.floor})

    def restore(self, state: Bundle) -> None:
        self.floor = state.info["floor"]

    def describe(self) -> dict[str, str]:
        return {"Minimum scale": f"{self.floor:.3g}"}


@plugin.hookimpl
def nahas_normalizers() -> list[Component]:
    return [Component("ewma", Ewma, EwmaOptions, "Changes over their recent volatility")]

"""The core's volatility baselines as forecasters."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from nahas_core.application import Garch, SeasonalHar
from nahas_core.plugin import Bundle, Curve, Options, Prediction, Progress, Samples, Task
from nahas_statsmodels.rows import get_fit_rows


class _VolatilityForecaster:
    """Forecasts the last value, with the zero-mean distribution of `model_type`."""

    model_type: ClassVar[type[Garch | SeasonalHar]]

    def __init__(self, options: Options, task: Task) -> None:
        self._model: Garch | SeasonalHar | None = None

    def fit(self, train: Samples, validation: Samples, progress: Progress) -> Curve:
        rows = get_fit_rows(train, has_parent=self._model is not None)
        self._model = self.model_type.fit(train, rows)
        return Curve()

    def forecast(self, samples: Samples) -> Prediction:
        assert self._model is not None
        points = np.repeat(samples.last[:, None], samples.task.horizon, axis=1)
        return Prediction(points, distribution=self._model.forecast(samples))

    def state(self) -> Bundle:
        assert self._model is not None
        return self._model.to_bundle()

    def restore(self, state: Bundle) -> None:
        self._model = self.model_type.from_bundle(state)

    def describe(self) -> Mapping[str, str]:
        assert self._model is not None
        return {"Degrees of freedom at step 1": f"{self._model.degrees_of_freedom[0]:.3g}"}


class HarForecaster(_VolatilityForecaster):
    model_type = SeasonalHar


class GarchForecaster(_VolatilityForecaster):
    model_type = Garch

"""Any scikit-learn regressor as a Nahas trainer."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags

from nahas_core.plugin import Bundle, Component, Curve, Examples, Floats, NahasError, Progress, Task
from nahas_sklearn.design import build_design_matrix, flatten_windows
from nahas_sklearn.serialization import deserialize_estimator, serialize_estimator


def create_estimator_component(name: str, estimator: Any) -> Component:
    """Return a trainer called `name`, for `nahas_trainers`, that fits clones of `estimator`."""
    return Component(
        name,
        lambda options, task: EstimatorTrainer(estimator, task),
        summary=f"The scikit-learn estimator {type(estimator).__name__}",
    )


class EstimatorTrainer:
    """Fits a clone of `estimator` on flattened windows. Each `fit` starts from scratch.

    Args:
        estimator: An unfitted regressor or pipeline, which is never modified. Each `random_state`
            that is None is set to `task.training.seed`.
        task: The forecasting problem. Without multi-output support, each step gets its own clone.
    """

    def __init__(self, estimator: Any, task: Task) -> None:
        is_estimator = hasattr(estimator, "__sklearn_tags__") and not isinstance(estimator, type)
        if not (is_estimator and get_tags(estimator).estimator_type == "regressor"):
            raise NahasError(
                f"estimator must be an instance of a scikit-learn regressor; got {estimator!r}."
            )
        self._template, self._horizon = clone(estimator), task.horizon
        seeds = {
            key: task.training.seed
            for key, value in self._template.get_params().items()
            if key.rpartition("__")[2] == "random_state" and value is None
        }
        self._template.set_params(**seeds)
        if task.horizon > 1 and not get_tags(estimator).target_tags.multi_output:
            self._template = MultiOutputRegressor(self._template)
        self._state, self._fitted = Bundle(), self._template

    def fit(self, train: Examples, validation: Examples, progress: Progress) -> Curve:
        inputs, targets = build_design_matrix(train)
        estimator = clone(self._template)
        estimator.fit(inputs.astype(np.float64), targets if self._horizon > 1 else targets[:, 0])
        # Forecasts come from the deserialized estimator, so an unstorable one fails here.
        self.restore(Bundle({"skops": np.frombuffer(serialize_estimator(estimator), np.uint8)}))
        return Curve()

    def predict(self, inputs: Floats) -> Floats:
        outputs = self._fitted.predict(flatten_windows(inputs).astype(np.float64))
        return np.reshape(outputs, (len(inputs), -1))

    def state(self) -> Bundle:
        return self._state

    def restore(self, state: Bundle) -> None:
        self._fitted = deserialize_estimator(state.arrays["skops"].tobytes(), self._template)
        self._state = state

    def describe(self) -> Mapping[str, str]:
        return {"Estimator": " ".join(repr(self._template).split())}

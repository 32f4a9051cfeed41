"""LightGBM, with one booster for each step. Boosters are stored in LightGBM's text format."""

from collections.abc import Mapping
from typing import Any

import lightgbm
import numpy as np

from nahas_core.plugin import Bundle, Curve, Examples, Floats, Progress, Task
from nahas_sklearn import LightGBMOptions
from nahas_sklearn.design import build_design_matrix, flatten_windows

# A single thread and a fixed histogram layout make the trees reproducible.
_FIXED_PARAMETERS = {"num_threads": 1, "deterministic": True, "force_col_wise": True, "verbose": -1}


class LightGBMTrainer:
    def __init__(self, options: LightGBMOptions, task: Task) -> None:
        self._options, self._task = options, task
        self._boosters: list[lightgbm.Booster] = []

    def fit(self, train: Examples, validation: Examples, progress: Progress) -> Curve:
        """Boost each step, starting from the restored trees if there are any."""
        parameters = self._options.model_dump() | _FIXED_PARAMETERS
        parameters |= {"objective": self._task.training.loss, "seed": self._task.training.seed}
        (inputs, targets), (validation_inputs, validation_targets) = (
            build_design_matrix(examples) for examples in (train, validation)
        )
        train_set = lightgbm.Dataset(inputs, free_raw_data=False)
        validation_set = train_set.create_valid(validation_inputs)
        parents, self._boosters, curve = self._boosters, [], Curve()
        for index in range(self._task.horizon):
            history: dict[str, dict[str, list[Any]]] = {}
            booster = lightgbm.train(
                parameters,
                train_set.set_label(targets[:, index]),
                valid_sets=[validation_set.set_label(validation_targets[:, index])],
                init_model=parents[index] if parents else None,
                callbacks=[lightgbm.record_evaluation(history)],
            )
            self._boosters.append(booster)
            if index == 0:
                (losses,) = history["valid_0"].values()
                offset = parents[0].num_trees() if parents else 0
                tree_counts = [float(offset + count) for count in range(1, len(losses) + 1)]
                curve = Curve(
                    "tree", tree_counts, [None] * len(losses), losses, booster.num_trees()
                )
            progress("Boosting", index + 1, self._task.horizon)
        return curve

    def predict(self, inputs: Floats) -> Floats:
        features = flatten_windows(inputs)
        outputs = [booster.predict(features, num_threads=1) for booster in self._boosters]
        return np.column_stack([np.asarray(output) for output in outputs])

    def state(self) -> Bundle:
        return Bundle(info={"boosters": [booster.model_to_string() for booster in self._boosters]})

    def restore(self, state: Bundle) -> None:
        self._boosters = [lightgbm.Booster(model_str=text) for text in state.info["boosters"]]

    def describe(self) -> Mapping[str, str]:
        return {"Trees at step 1": str(self._boosters[0].num_trees())}

"""A regression from a window's features to its future slices' statistics."""

from collections.abc import Iterable

import numpy as np

from nahas_core.plugin import ADAM_BETAS, OPTIMIZER_EPSILON, Bundle, Floats

_HIDDEN_UNITS = 64


class StatisticsPredictor:
    """A ridge regression, with an optional parallel hidden layer trained by Adam."""

    def __init__(self, learning_rate: float) -> None:
        self._learning_rate, self._step_count = learning_rate, 0
        self._weights: dict[str, Floats] = {}
        self._moments: dict[str, Floats] = {}

    def fit_ridge(self, batches: Iterable[tuple[Floats, Floats]], penalty: float) -> None:
        """Fit the linear weights in closed form on `batches` of (features, targets).

        `penalty` is per sample. The last feature must be the constant 1, and is not penalized.
        """
        products: Floats | float = 0.0
        for features, targets in batches:
            products += features.T @ np.hstack([features, targets])
        assert isinstance(products, np.ndarray)
        gram, cross = np.hsplit(products, [len(products)])
        penalty_diagonal = np.append(np.full(len(gram) - 1, penalty * gram[-1, -1]), 0)
        self._weights = {
            "linear": np.asarray(np.linalg.solve(gram + np.diag(penalty_diagonal), cross))
        }

    def add_hidden_layer(self, rng: np.random.Generator) -> None:
        """Add a tanh layer drawn from `rng`. Zero output weights leave predictions unchanged."""
        feature_count, target_count = self._weights["linear"].shape
        self._weights["hidden"] = rng.normal(0, feature_count**-0.5, (feature_count, _HIDDEN_UNITS))
        self._weights["output"] = np.zeros((_HIDDEN_UNITS, target_count))

    def __call__(self, features: Floats) -> Floats:
        outputs: Floats = features @ self._weights["linear"]
        if "hidden" in self._weights:
            outputs += np.tanh(features @ self._weights["hidden"]) @ self._weights["output"]
        return outputs

    def compute_gradients(self, features: Floats, targets: Floats) -> dict[str, Floats]:
        """Return the gradient of the mean squared error for each weight matrix."""
        output_gradient = 2 * (self(features) - targets) / targets.size
        gradients = {"linear": features.T @ output_gradient}
        if "hidden" in self._weights:
            hidden = np.tanh(features @ self._weights["hidden"])
            gradients["hidden"] = features.T @ (
                output_gradient @ self._weights["output"].T * (1 - hidden**2)
            )
            gradients["output"] = hidden.T @ output_gradient
        return gradients

    def apply_adam_step(self, features: Floats, targets: Floats) -> None:
        """Apply one Adam update, with the gradient norm clipped at 1."""
        gradients = self.compute_gradients(features, targets)
        norm = max(1.0, np.sqrt(sum((gradient**2).sum() for gradient in gradients.values())))
        self._step_count += 1
        decay = np.array(ADAM_BETAS)[:, None, None]
        for name, gradient in gradients.items():
            powers = np.stack([gradient / norm, (gradient / norm) ** 2])
            self._moments[name] = decay * self._moments.get(name, 0) + (1 - decay) * powers
            first_moment, second_moment = self._moments[name] / (1 - decay**self._step_count)
            update = (
                self._learning_rate * first_moment / (np.sqrt(second_moment) + OPTIMIZER_EPSILON)
            )
            self._weights[name] = self._weights[name] - update

    def to_bundle(self) -> Bundle:
        sub_bundles = {
            "weights": Bundle(dict(self._weights)),
            "moments": Bundle(dict(self._moments)),
        }
        return Bundle(info={"steps": self._step_count}).with_parts(**sub_bundles)

    def load_bundle(self, state: Bundle) -> None:
        self._step_count = state.info["steps"]
        self._weights, self._moments = (
            dict(state.get_part(name).arrays) for name in ("weights", "moments")
        )

"""Native architectures: a plugin's Keras layer or model under the output layer."""

from nahas_core.plugin import NahasError, NetworkSpec, create_head_weights, get_feature_count
from nahas_keras.layers import LinearModel
from nahas_keras.runtime import keras, tf

_PROBE_BATCH_SIZE = 3


class NativeModel(LinearModel):
    """The module's weights are stored as `module.INDEX`, since Keras's own names are not stable."""

    def __init__(self, spec: NetworkSpec) -> None:
        # Layers derive their initializer and dropout seeds from the global generators.
        keras.utils.set_random_seed(spec.training.seed)
        module = spec.architecture.load()(spec.options, spec.task)
        if not isinstance(module, keras.Layer):
            raise NahasError(
                f"The network {spec.architecture.name} must build a Keras layer or model; "
                f"got a {type(module).__name__}."
            )
        output = module(tf.zeros((_PROBE_BATCH_SIZE, *spec.window_shape)), training=False)
        feature_count = get_feature_count(spec, output, _PROBE_BATCH_SIZE)
        head_weights = create_head_weights(spec, feature_count)
        super().__init__(spec, head_weights)
        for name, variable in super().get_named_variables().items():
            variable.assign(head_weights[name])
        self._module = module
        for variable in module.trainable_weights:
            if variable.ndim >= 2 and variable.regularizer is None:
                variable.regularizer = self._named_layers["head"].kernel.regularizer

    def get_named_variables(self) -> dict[str, keras.Variable]:
        variables = {f"module.{index}": value for index, value in enumerate(self._module.weights)}
        return {**super().get_named_variables(), **variables}

    def _compute_features(
        self, windows: tf.Tensor, position_count: int, training: bool
    ) -> tf.Tensor:
        features = self._module(windows, training=training)
        if len(features.shape) == 3:
            features = features[:, -position_count:]
        return self._dropout(features, training=training)

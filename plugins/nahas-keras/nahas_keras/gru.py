"""A GRU layer with the core's weights. Keras's own has a second bias and another gate order."""

from nahas_keras.runtime import keras, tf


class GRU(keras.Layer):  # type: ignore[misc]
    def __init__(
        self, name: str, kernel_shape: tuple[int, ...], penalty: keras.Regularizer | None
    ) -> None:
        super().__init__(name=name)
        self._unit_count = kernel_shape[1] // 3
        self.kernel = self.add_weight(kernel_shape, "zeros", name="kernel", regularizer=penalty)
        self.recurrent = self.add_weight(
            (self._unit_count, kernel_shape[1]), "zeros", name="recurrent", regularizer=penalty
        )
        self.bias = self.add_weight(kernel_shape[1:], "zeros", name="bias")

    def call(self, sequences: tf.Tensor) -> tf.Tensor:
        """Map [batch, time, feature] to [batch, time, unit]."""
        recurrent = tf.convert_to_tensor(self.recurrent)

        def advance_state(state: tf.Tensor, projected: tf.Tensor) -> tf.Tensor:
            inputs, hidden = tf.split(projected, 3, 1), tf.split(state @ recurrent, 3, 1)
            candidate = tf.tanh(inputs[2] + tf.sigmoid(inputs[0] + hidden[0]) * hidden[2])
            return candidate + tf.sigmoid(inputs[1] + hidden[1]) * (state - candidate)

        projected = tf.einsum("btf,fu->tbu", sequences, self.kernel) + self.bias
        initial_state = tf.zeros((tf.shape(sequences)[0], self._unit_count))
        states = tf.scan(advance_state, projected, initial_state, parallel_iterations=1)
        return tf.transpose(states, (1, 0, 2))

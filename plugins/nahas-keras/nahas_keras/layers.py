"""Each architecture as a Keras model, over layers that have the core's names."""

from functools import partial
from typing import Any

from nahas_core.plugin import (
    NORM_EPSILON,
    GRUOptions,
    NetworkSpec,
    RecurrentOptions,
    TCNOptions,
    TransformerOptions,
    Weights,
    compute_attention_bias,
    compute_positional_encoding,
)
from nahas_keras.fused import FusedLSTM
from nahas_keras.gru import GRU
from nahas_keras.runtime import keras, tf

_CORE_NAMES = {"gamma": "gain", "beta": "bias", "recurrent_kernel": "recurrent"}


class LinearModel(keras.Model):  # type: ignore[misc]
    """The output layer over the flattened window. Subclasses override the features.

    The names and shapes of `weights` decide the layers; their values are not read.
    """

    def __init__(self, spec: NetworkSpec, weights: Weights) -> None:
        super().__init__(name="network")
        self._dropout = keras.layers.Dropout(spec.options.dropout, seed=spec.training.seed)
        names = dict.fromkeys(name.rpartition(".")[0] for name in weights)
        self._named_layers = {name: _build_layer(name, spec, weights) for name in names}
        self._horizon, self._output_count = spec.task.horizon, spec.output_count
        self._head_input_count = spec.head_input_count
        self.built = True

    def get_named_variables(self) -> dict[str, keras.Variable]:
        """Return the variables that are stored, by weight name."""
        return {
            f"{name}.{_CORE_NAMES.get(variable.name, variable.name)}": variable
            for name, layer in self._named_layers.items()
            for variable in layer.trainable_weights
        }

    def call(self, batch: tuple[tf.Tensor, tf.Tensor], training: bool = False) -> tf.Tensor:
        """Map inputs[batch, view, time, channel] and mix[batch, view, step] to [batch, step].

        A distribution head adds an axis: its parameters, followed by the mask of the target.
        """
        inputs, mix = batch
        windows = tf.reshape(inputs, (-1, *inputs.shape[2:]))
        outputs = self.forward(windows, mix.shape[2] // self._horizon, training)
        if not self._head_input_count:
            return tf.reduce_sum(mix * tf.reshape(outputs, tf.shape(mix)), 1)
        shape = (-1, tf.shape(mix)[1], mix.shape[2], self._output_count // self._horizon)
        weights = mix[..., None]
        return tf.reduce_sum(tf.concat([weights * tf.reshape(outputs, shape), weights], 3), 1)

    def forward(self, windows: tf.Tensor, position_count: int, training: bool = False) -> tf.Tensor:
        """Map [batch, time, channel] to [batch, position × output]."""
        if input_count := self._head_input_count:
            head_inputs = tf.reshape(windows[:, -position_count:, -input_count:], (-1, input_count))
            windows = windows[..., :-input_count]
        features = self._compute_features(windows, position_count, training)
        features = tf.reshape(features, (-1, features.shape[-1]))
        if input_count:
            hidden = tf.nn.gelu(self._named_layers["head_hidden"](head_inputs))
            features = tf.concat([features, head_inputs, hidden], 1)
        outputs = self._named_layers["head"](features)
        return tf.reshape(outputs, (-1, position_count * self._output_count))

    def compute_metrics(
        self, x: object, y: tf.Tensor, y_pred: tf.Tensor, sample_weight: None = None
    ) -> dict[str, tf.Tensor]:
        """Return the result of `train_step`. The default is a running mean with penalties."""
        return {"loss": self.loss(y, y_pred)}

    def _compute_features(
        self, windows: tf.Tensor, position_count: int, training: bool
    ) -> tf.Tensor:
        apply_dropout = partial(self._dropout, training=training)
        return apply_dropout(tf.reshape(windows, (-1, windows.shape[1] * windows.shape[2])))


class RecurrentModel(LinearModel):
    def __init__(self, spec: NetworkSpec, weights: Weights, options: RecurrentOptions) -> None:
        super().__init__(spec, weights)
        self._options = options

    def _compute_features(
        self, windows: tf.Tensor, position_count: int, training: bool
    ) -> tf.Tensor:
        apply_dropout = partial(self._dropout, training=training)
        cell, layer_count = self._options.cell, len(self._options.layers)
        *inner_names, last_name = (f"{cell}{index}" for index in range(layer_count))
        sequence = windows
        for name in inner_names:
            forward_states, *backward_states = self._run_directions(name, sequence)
            sequence = apply_dropout(
                tf.concat(
                    [forward_states, *(tf.reverse(states, [1]) for states in backward_states)], 2
                )
            )
        direction_states = self._run_directions(last_name, sequence)
        last_states = [states[:, -position_count:] for states in direction_states]
        return apply_dropout(tf.concat(last_states, 2))

    def _run_directions(self, name: str, sequence: tf.Tensor) -> list[tf.Tensor]:
        """Return the states of each direction, in that direction's processing order."""
        direction_states = [self._named_layers[f"{name}.forward"](sequence)]
        if self._options.bidirectional:
            direction_states.append(
                self._named_layers[f"{name}.backward"](tf.reverse(sequence, [1]))
            )
        return direction_states


class ConvolutionModel(LinearModel):
    def __init__(self, spec: NetworkSpec, weights: Weights, options: TCNOptions) -> None:
        super().__init__(spec, weights)
        self._options = options

    def _compute_features(
        self, windows: tf.Tensor, position_count: int, training: bool
    ) -> tf.Tensor:
        hidden_states, window_size = self._apply_dense("embedding", windows), windows.shape[1]
        for index in range(self._options.blocks):
            lags = self._options.get_lags(index, window_size)
            padded = tf.pad(hidden_states, [(0, 0), (lags[0], 0), (0, 0)])
            starts = (lags[0] - lag for lag in lags)
            taps = tf.concat([padded[:, start : start + window_size] for start in starts], 2)
            activations = tf.nn.gelu(self._apply_dense(f"block{index}.convolution", taps))
            hidden_states += self._dropout(
                self._apply_dense(f"block{index}.output", activations), training=training
            )
        return hidden_states[:, -position_count:]

    def _apply_dense(self, name: str, sequences: tf.Tensor) -> tf.Tensor:
        """Apply the layer `name` to [batch, time, feature] as one matrix product."""
        outputs = self._named_layers[name](tf.reshape(sequences, (-1, sequences.shape[2])))
        return tf.reshape(outputs, (-1, sequences.shape[1], outputs.shape[1]))


class AttentionModel(LinearModel):
    """Hidden states are [batch × time, width], which makes each dense layer one matrix product."""

    def __init__(self, spec: NetworkSpec, weights: Weights, options: TransformerOptions) -> None:
        super().__init__(spec, weights)
        self._options, self._window_size = options, spec.task.window
        self._head_width = options.width // options.heads
        self._bias = None
        if spec.is_causal:
            self._bias = compute_attention_bias(spec.task.window, options.heads)

    def _compute_features(
        self, windows: tf.Tensor, position_count: int, training: bool
    ) -> tf.Tensor:
        apply_dropout = partial(self._dropout, training=training)
        layers, width = self._named_layers, self._options.width
        embedded = self._split_windows(
            layers["embedding"](tf.reshape(windows, (-1, windows.shape[2])))
        )
        hidden_states = apply_dropout(
            tf.reshape(
                embedded + compute_positional_encoding(self._window_size, width), (-1, width)
            )
        )
        for index in range(self._options.blocks):
            block = f"block{index}"
            normed = layers[f"{block}.attention_norm"](hidden_states)
            query_count = self._window_size
            if index + 1 == self._options.blocks:
                query_count = position_count
                hidden_states = self._select_positions(hidden_states, query_count)
            if query_count == 1:
                attended = self._apply_last_attention(block, self._split_windows(normed))
            else:
                attended = self._apply_attention(block, normed, query_count)
            hidden_states += apply_dropout(
                layers[f"{block}.output"](tf.reshape(attended, (-1, width)))
            )
            expanded = layers[f"{block}.expand"](layers[f"{block}.feedforward_norm"](hidden_states))
            hidden_states += apply_dropout(layers[f"{block}.contract"](tf.nn.gelu(expanded)))
        return layers["norm"](hidden_states)

    def _apply_attention(self, block: str, normed: tf.Tensor, query_count: int) -> tf.Tensor:
        """Map [batch × time, width] to [batch, query, head, head width], for the last queries."""
        key, value = (self._project(f"{block}.{part}", normed) for part in ("key", "value"))
        query = self._project(f"{block}.query", normed)[:, :, -query_count:]
        scores = tf.matmul(query * self._head_width**-0.5, key, transpose_b=True)
        if self._bias is not None:
            scores += self._bias[:, -query_count:]
        return tf.transpose(tf.nn.softmax(scores) @ value, (0, 2, 1, 3))

    def _project(self, name: str, normed: tf.Tensor) -> tf.Tensor:
        """Map [batch × time, width] to [batch, head, time, head width]."""
        projected = self._split_windows(self._named_layers[name](normed))
        return tf.transpose(self._split_heads(projected), (0, 2, 1, 3))

    def _select_positions(self, hidden_states: tf.Tensor, position_count: int) -> tf.Tensor:
        selected = self._split_windows(hidden_states)[:, -position_count:]
        return tf.reshape(selected, (-1, self._options.width))

    def _apply_last_attention(self, block: str, normed: tf.Tensor) -> tf.Tensor:
        """Map [batch, time, width] to [batch, head, head width], at the last position only.

        With one query, the key and value matrices are applied to it and to the weighted mean,
        rather than to every position. The result is the same.
        """
        query = self._split_heads(self._named_layers[f"{block}.query"](normed[:, -1]))
        key, value = (
            self._split_heads(self._named_layers[f"{block}.{part}"].kernel)
            for part in ("key", "value")
        )
        key_queries = tf.einsum("bhd,whd->bhw", query * self._head_width**-0.5, key)
        scores = tf.matmul(key_queries, normed, transpose_b=True)
        if self._bias is not None:
            scores += self._bias[:, -1]
        means = tf.nn.softmax(scores) @ normed
        return tf.einsum("bhw,whd->bhd", means, value)

    def _split_windows(self, hidden_states: tf.Tensor) -> tf.Tensor:
        return tf.reshape(hidden_states, (-1, self._window_size, self._options.width))

    def _split_heads(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(values, (-1, *values.shape[1:-1], self._options.heads, self._head_width))


def _build_layer(name: str, spec: NetworkSpec, weights: Weights) -> keras.Layer:
    if f"{name}.gain" in weights:
        norm = keras.layers.LayerNormalization(epsilon=NORM_EPSILON, name=name)
        norm.build((None, len(weights[f"{name}.gain"])))
        return norm
    input_count, output_count = weights[f"{name}.kernel"].shape
    l1, l2 = spec.options.l1, spec.options.l2
    penalty = keras.regularizers.L1L2(l1, l2) if l1 or l2 else None
    # Keras's default initializers would draw from Python's global generator.
    options: dict[str, Any] = {
        "name": name,
        "kernel_initializer": "zeros",
        "kernel_regularizer": penalty,
    }
    if f"{name}.recurrent" not in weights:
        dense = keras.layers.Dense(output_count, use_bias=f"{name}.bias" in weights, **options)
        dense.build((None, input_count))
        return dense
    if isinstance(spec.options, GRUOptions):
        return GRU(name, (input_count, output_count), penalty)
    options |= {"recurrent_initializer": "zeros", "recurrent_regularizer": penalty}
    # On a GPU, Keras's own layer runs cuDNN.
    is_cpu = spec.training.device == "cpu"
    layer_class = (
        partial(FusedLSTM, shard_count=spec.training.shards) if is_cpu else keras.layers.LSTM
    )
    lstm = layer_class(output_count // 4, return_sequences=True, seed=0, **options)
    lstm.build((None, spec.task.window, input_count))
    return lstm

"""An LSTM layer for the CPU that runs a whole window in one TensorFlow operation."""

from typing import Any

from nahas_keras.runtime import keras, tf


class FusedLSTM(keras.layers.LSTM):  # type: ignore[misc]
    """An LSTM with Keras's weights and outputs, without a loop of small operations per bar.

    A training batch is split into `shard_count` shards, which TensorFlow can run on separate cores.
    """

    def __init__(self, units: int, shard_count: int, **options: Any) -> None:
        super().__init__(units, **options)
        self._shard_count = shard_count

    def call(self, sequences: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Map [batch, time, feature] to [batch, time, unit]."""
        cell, batch_size = self.cell, tf.shape(sequences)[0]
        matrix = _swap_gates(tf.concat([cell.kernel, cell.recurrent_kernel], 0))
        bias = _swap_gates(cell.bias)
        shard_count = self._shard_count if training else 1
        # Equal shards, of an even size: the operation logs a warning at each call with an odd one.
        padding = [(0, 0), (0, -batch_size % (2 * shard_count)), (0, 0)]
        time_major = tf.pad(tf.transpose(sequences, (1, 0, 2)), padding)
        shard_states = [
            self._compute_states(shard, matrix, bias)
            for shard in tf.split(time_major, shard_count, 1)
        ]
        return tf.transpose(tf.concat(shard_states, 1), (1, 0, 2))[:batch_size]

    def _compute_states(
        self, time_major: tf.Tensor, matrix: tf.Tensor, bias: tf.Tensor
    ) -> tf.Tensor:
        initial_state, peephole = (
            tf.zeros((tf.shape(time_major)[1], self.units)),
            tf.zeros(self.units),
        )
        # BlockLSTMV2 has Keras's gate order, but the gradient registered for it assumes this one's.
        return tf.raw_ops.BlockLSTM(
            seq_len_max=time_major.shape[0],
            x=time_major,
            cs_prev=initial_state,
            h_prev=initial_state,
            w=matrix,
            wci=peephole,
            wcf=peephole,
            wco=peephole,
            b=bias,
            forget_bias=0.0,
            cell_clip=-1.0,
        ).h


def _swap_gates(values: tf.Tensor) -> tf.Tensor:
    input_gate, forget_gate, candidate, output_gate = tf.split(values, 4, -1)
    return tf.concat([input_gate, candidate, forget_gate, output_gate], -1)

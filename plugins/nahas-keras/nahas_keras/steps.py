"""The two training steps, the only difference between `keras` and `tensorflow`."""

from collections.abc import Callable
from typing import TypeAlias

from nahas_keras.runtime import keras, tf

#: Maps inputs, mix and target to the loss before the update, excluding penalties.
Step: TypeAlias = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]
StepBuilder: TypeAlias = Callable[[keras.Model, keras.Optimizer, keras.Loss], Step]


def build_keras_step(model: keras.Model, optimizer: keras.Optimizer, loss: keras.Loss) -> Step:
    """Return the step that `Model.fit` runs, without its data adapters and callbacks."""
    model.compile(optimizer=optimizer, loss=loss, jit_compile=False)

    def run_step(inputs: tf.Tensor, mix: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        return model.train_step(((inputs, mix), target))["loss"]

    return run_step


def build_tape_step(model: keras.Model, optimizer: keras.Optimizer, loss: keras.Loss) -> Step:
    def run_step(inputs: tf.Tensor, mix: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            data_loss = loss(target, model((inputs, mix), training=True))
            total_loss = tf.add_n([data_loss, *model.losses])
        variables = model.trainable_weights
        optimizer.apply(tape.gradient(total_loss, variables), variables)
        return data_loss

    return run_step

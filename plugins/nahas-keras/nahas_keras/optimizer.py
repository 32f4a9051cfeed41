"""Keras's optimizers, set to the update rules that all Nahas frameworks share."""

import sys
from collections.abc import Mapping
from typing import TypeAlias

from nahas_core.plugin import (
    ADAM_BETAS,
    OPTIMIZER_EPSILON,
    OPTIMIZER_MOMENTS,
    RMSPROP_RHO,
    TrainingSettings,
)
from nahas_keras.runtime import keras

Variables: TypeAlias = Mapping[str, keras.Variable]


def build_optimizer(training: TrainingSettings, variables: Variables) -> keras.Optimizer:
    common_options = {
        "learning_rate": training.learning_rate,
        "global_clipnorm": training.clip_norm or None,
    }
    if training.optimizer == "sgd":
        # At exactly zero Keras keeps no moment. The smallest float64 rounds to zero in float32.
        optimizer = keras.optimizers.SGD(
            momentum=training.momentum or sys.float_info.min, **common_options
        )
    elif training.optimizer == "rmsprop":
        optimizer = keras.optimizers.RMSprop(
            rho=RMSPROP_RHO, epsilon=OPTIMIZER_EPSILON, **common_options
        )
    else:
        optimizer = keras.optimizers.Adam(
            beta_1=ADAM_BETAS[0],
            beta_2=ADAM_BETAS[1],
            epsilon=OPTIMIZER_EPSILON,
            weight_decay=training.weight_decay if training.optimizer == "adamw" else None,
            **common_options,
        )
        optimizer.exclude_from_weight_decay(
            [variable for variable in variables.values() if variable.ndim < 2]
        )
    optimizer.build(list(variables.values()))
    return optimizer


def get_moment_variables(
    training: TrainingSettings, variables: Variables, optimizer: keras.Optimizer
) -> dict[str, Variables]:
    """Return the optimizer's moment variables, by moment name and then by weight name."""
    moment_names = OPTIMIZER_MOMENTS[training.optimizer]
    # Keras lists the step count and the learning rate first, and then each weight's moments.
    moments = optimizer.variables[2:]
    return {
        name: dict(zip(variables, moments[index :: len(moment_names)], strict=True))
        for index, name in enumerate(moment_names)
    }

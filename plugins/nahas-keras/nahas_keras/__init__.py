"""The Keras and TensorFlow trainers for Nahas. Registering them imports neither."""

from nahas_core.plugin import Component, Framework, hookimpl


@hookimpl
def nahas_trainers() -> list[Component]:
    networks = "LSTM, Transformer and linear networks"
    return [
        Framework(
            "keras",
            "nahas_keras.backend:KerasBackend",
            summary=f"{networks}, trained by Keras's own step",
        ),
        Framework(
            "tensorflow",
            "nahas_keras.backend:TensorFlowBackend",
            summary=f"{networks}, trained by a TensorFlow gradient tape",
        ),
    ]

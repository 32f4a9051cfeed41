"""The `Backend`s of Keras and TensorFlow."""

from collections.abc import Mapping

from nahas_core.plugin import NetworkSpec, Weights
from nahas_keras.network import GraphNetwork
from nahas_keras.runtime import keras, tf
from nahas_keras.steps import build_keras_step, build_tape_step


class KerasBackend:
    def get_versions(self) -> Mapping[str, str]:
        return {"keras": keras.__version__, "tensorflow": tf.__version__}

    def list_gpus(self) -> list[str]:
        return [
            tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
            for gpu in tf.config.get_visible_devices("GPU")
        ]

    def pop_peak_gpu_bytes(self) -> int:
        peak_bytes = int(tf.config.experimental.get_memory_info("GPU:0")["peak"])
        tf.config.experimental.reset_memory_stats("GPU:0")
        return peak_bytes

    def create_network(self, spec: NetworkSpec, weights: Weights) -> GraphNetwork:
        return GraphNetwork(spec, weights, build_keras_step)


class TensorFlowBackend(KerasBackend):
    def create_network(self, spec: NetworkSpec, weights: Weights) -> GraphNetwork:
        return GraphNetwork(spec, weights, build_tape_step)

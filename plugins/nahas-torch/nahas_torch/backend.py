"""The `Backend` of PyTorch."""

from collections.abc import Mapping

import torch

from nahas_core.plugin import (
    LinearOptions,
    NahasError,
    NetworkSpec,
    RecurrentOptions,
    TCNOptions,
    TransformerOptions,
    Weights,
)
from nahas_torch.devices import list_supported_indices, select_device
from nahas_torch.graphs import get_stream
from nahas_torch.layers import AttentionModel, ConvolutionModel, LinearModel, RecurrentModel
from nahas_torch.native import NativeModel
from nahas_torch.network import TorchNetwork


class TorchBackend:
    def get_versions(self) -> Mapping[str, str]:
        return {"torch": str(torch.__version__)}

    def list_gpus(self) -> list[str]:
        return [torch.cuda.get_device_name(index) for index in list_supported_indices()]

    def pop_peak_gpu_bytes(self) -> int:
        device = select_device("cuda")
        peak_bytes = torch.cuda.max_memory_reserved(device)
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
        return peak_bytes

    def create_network(self, spec: NetworkSpec, weights: Weights) -> TorchNetwork:
        device = select_device(spec.training.device)
        if device.type == "cuda" and spec.training.cuda_graph:
            torch.cuda.set_stream(get_stream(device))
        # One thread per operation: as fast on small networks, and independent of the core count.
        torch.set_num_threads(1)
        # cuDNN would otherwise round to 10 bits and select nondeterministic kernels.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.deterministic = True
        return TorchNetwork(spec, _build_model(spec, weights, device), device)


def _build_model(spec: NetworkSpec, weights: Weights, device: torch.device) -> LinearModel:
    if not spec.is_portable:
        return NativeModel(spec, device)
    match spec.options:
        case TCNOptions():
            return ConvolutionModel(weights, device, spec.options)
        case RecurrentOptions():
            return RecurrentModel(weights, device, spec.options)
        case TransformerOptions():
            return AttentionModel(weights, device, spec.options, spec)
        case LinearOptions():
            return LinearModel(weights, device)
    raise NahasError(f"PyTorch has no implementation of the network {spec.architecture.name}.")

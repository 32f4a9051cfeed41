"""Native architectures: a plugin's `nn.Module` under the output layer."""

import torch
from torch import Tensor, nn

from nahas_core.plugin import NahasError, NetworkSpec, create_head_weights, get_feature_count
from nahas_torch.context import ForwardContext
from nahas_torch.layers import LinearModel

_PROBE_BATCH_SIZE = 3


class NativeModel(LinearModel):
    """The module's weights are stored under the prefix `module.`."""

    def __init__(self, spec: NetworkSpec, device: torch.device) -> None:
        # Modules draw their initial weights and dropout masks from the global generator.
        torch.manual_seed(spec.training.seed)
        module = spec.architecture.load()(spec.options, spec.task)
        if not isinstance(module, nn.Module):
            raise NahasError(
                f"The network {spec.architecture.name} must build a torch.nn.Module; "
                f"got a {type(module).__name__}."
            )
        self._module = module.to(device).eval()
        with torch.no_grad():  # This call also materializes lazy modules.
            output = module(torch.zeros(_PROBE_BATCH_SIZE, *spec.window_shape, device=device))
        feature_count = get_feature_count(spec, output, _PROBE_BATCH_SIZE)
        super().__init__(create_head_weights(spec, feature_count), device)
        for name, parameter in module.named_parameters(prefix="module"):
            if parameter.requires_grad:
                self.parameters[name] = parameter

    def get_tensors(self) -> dict[str, Tensor]:
        # A module may rebind a buffer at each call, so look them up every time.
        parameters = dict(self._module.named_parameters(prefix="module"))
        buffers = dict(self._module.named_buffers(prefix="module"))
        return {**self.parameters, **parameters, **buffers}

    def _compute_features(self, inputs: Tensor, context: ForwardContext) -> Tensor:
        self._module.train(torch.is_grad_enabled())
        features = self._module(inputs)
        if features.ndim == 3:
            features = context.select_positions(features)
        return context.apply_dropout(features)

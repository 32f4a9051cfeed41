"""A `LoadedDataset` whose epoch does not synchronize with the device between updates."""

from collections.abc import Callable

import torch
from torch import Tensor

from nahas_core.plugin import EpochPlan, EpochResult, Examples, HostDataset, Network, NetworkSpec
from nahas_torch.layers import LinearModel
from nahas_torch.tensors import read_tensors

# Values per transfer to the device.
_BLOCK_VALUE_COUNT = 1 << 22


class DeviceDataset(HostDataset):
    """Transfers blocks of batches, and sums the losses and weight snapshots on the device.

    Args:
        update: Applies one update to tensors on the device, and returns the loss as a tensor.
    """

    def __init__(
        self,
        network: Network,
        examples: Examples,
        spec: NetworkSpec,
        model: LinearModel,
        update: Callable[[Tensor, Tensor, Tensor], Tensor],
    ) -> None:
        super().__init__(network, examples, spec.task, spec.options.head)
        self._model, self._update = model, update

    def train_epoch(self, plan: EpochPlan) -> EpochResult:
        device = self._model.parameters["head.bias"].device
        total_loss = torch.zeros((), dtype=torch.float64, device=device)
        sums = {
            name: torch.zeros_like(tensor, dtype=torch.float64)
            for name, tensor in self._model.get_tensors().items()
            if tensor.is_floating_point()
        }
        index = target_count = 0
        for block in self.iterate_blocks(plan, _BLOCK_VALUE_COUNT):
            target_count += block.count_targets()
            tensors = (torch.as_tensor(array, device=device) for array in block.to_float32())
            for inputs, mix, target in zip(
                *(tensor.split(plan.batch_size) for tensor in tensors), strict=True
            ):
                total_loss.add_(self._update(inputs, mix, target), alpha=target.numel())
                if index in plan.snapshot_indices:
                    weights = self._model.get_tensors()
                    for name, total in sums.items():
                        total.add_(weights[name].detach())
                index += 1
            plan.report_progress(index)
        weights = self._model.get_tensors()
        snapshot_count = len(plan.snapshot_indices)
        means = {name: (sums[name] / snapshot_count).to(weights[name].dtype) for name in sums}
        mean_weights = read_tensors(weights | means)
        return EpochResult(loss=float(total_loss) / target_count, mean_weights=mean_weights)

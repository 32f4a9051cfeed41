"""The `Network` of PyTorch. On a CPU it splits each batch into shards that run concurrently."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from nahas_core.plugin import (
    HUBER_DELTA,
    Examples,
    Float32Array,
    HostDataset,
    LoadedDataset,
    NetworkSpec,
    OptimizerState,
    Weights,
    compute_head_losses,
)
from nahas_torch.context import ForwardContext
from nahas_torch.dataset import DeviceDataset
from nahas_torch.graphs import GraphedUpdate
from nahas_torch.layers import LinearModel
from nahas_torch.optimizer import Optimizer
from nahas_torch.tensors import read_tensors, write_tensors

Result = TypeVar("Result")

_LOSSES: dict[str, Callable[..., Tensor]] = {
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
    "huber": partial(functional.huber_loss, delta=HUBER_DELTA),
}


class TorchNetwork:
    def __init__(self, spec: NetworkSpec, model: LinearModel, device: torch.device) -> None:
        self.device: str = device.type
        self._spec, self._model, self._device = spec, model, device
        self._parameters = list(model.parameters.values())
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self._optimizer = Optimizer(spec.training, sum(self._sizes), device)

        # A native module may hold batch statistics and use the global generator.
        self._shard_count = spec.training.shards if self.device == "cpu" and spec.is_portable else 1
        seeds = np.random.SeedSequence(spec.training.seed).generate_state(self._shard_count)
        self._generators = [torch.Generator(device).manual_seed(int(seed)) for seed in seeds]
        # A linear model's shard takes less time than dispatching it to a thread.
        is_linear = len(self._parameters) == 2
        self._thread_count = 1 if is_linear else min(spec.thread_count, self._shard_count)
        self._pool = ThreadPoolExecutor(
            max(1, self._thread_count - 1), initializer=torch.set_num_threads, initargs=(1,)
        )
        self._graphed_update = None
        if self.device == "cuda" and spec.training.cuda_graph:
            self._graphed_update = GraphedUpdate(self.update_tensors, self._generators[0])

    def load(self, examples: Examples) -> LoadedDataset:
        if self.device == "cpu":
            return HostDataset(self, examples, self._spec.task, self._spec.options.head)
        update = self._graphed_update or self.update_tensors
        return DeviceDataset(self, examples, self._spec, self._model, update)

    def update(self, inputs: Float32Array, mix: Float32Array, target: Float32Array) -> float:
        tensors = (torch.as_tensor(array, device=self._device) for array in (inputs, mix, target))
        return float((self._graphed_update or self.update_tensors)(*tensors))

    def update_tensors(self, inputs: Tensor, mix: Tensor, target: Tensor) -> Tensor:
        """Like `update`, without host synchronization, so that a CUDA graph can capture it."""
        compute_gradient = partial(self._compute_gradient, target.numel())
        results = self._map_shards(compute_gradient, inputs, mix, target)
        losses, gradients = zip(*results, strict=True)
        rate = self._spec.training.get_learning_rate(target.shape[1] // self._spec.task.horizon)
        self._apply_gradient(sum(gradients[1:], gradients[0]), rate)
        loss: Tensor = sum(losses[1:], losses[0])
        return loss

    def predict(self, inputs: Float32Array, position_count: int = 1) -> Float32Array:
        predict_shard = partial(self._predict_shard, position_count)
        outputs = self._map_shards(predict_shard, torch.as_tensor(inputs, device=self._device))
        return torch.cat(outputs).cpu().numpy()

    def describe(self) -> Mapping[str, str]:
        if self._graphed_update is None:
            return {}
        error = self._graphed_update.capture_error
        return {"GPU execution": f"eager; the capture failed: {error}" if error else "CUDA graph"}

    def get_weights(self) -> Weights:
        return read_tensors(self._model.get_tensors())

    def set_weights(self, weights: Weights) -> None:
        write_tensors(self._model.get_tensors(), weights)

    def get_optimizer_state(self) -> OptimizerState:
        moments = {
            name: read_tensors(self._split_vector(vector))
            for name, vector in self._optimizer.moments.items()
        }
        return OptimizerState(int(self._optimizer.step_count), moments)

    def set_optimizer_state(self, state: OptimizerState) -> None:
        self._optimizer.step_count.fill_(state.step_count)
        for name, vector in self._optimizer.moments.items():
            write_tensors(self._split_vector(vector), state.moments[name])

    def _map_shards(self, function: Callable[..., Result], *tensors: Tensor) -> list[Result]:
        """Return `function(generator, *tensors)` for each shard of the rows of `tensors`."""
        shards = [tensor.chunk(self._shard_count) for tensor in tensors]
        calls = [partial(function, *args) for args in zip(self._generators, *shards, strict=False)]
        # The calling thread also runs shards: waking a thread costs as much as a small shard.
        local_count = ceil(len(calls) / self._thread_count)
        futures = [self._pool.submit(call) for call in calls[local_count:]]
        return [call() for call in calls[:local_count]] + [future.result() for future in futures]

    def _compute_gradient(
        self,
        target_count: int,
        generator: torch.Generator,
        inputs: Tensor,
        mix: Tensor,
        target: Tensor,
    ) -> tuple[Tensor, Tensor]:
        position_count = target.shape[1] // self._spec.task.horizon
        context = ForwardContext(self._spec.options.dropout, generator, position_count)
        outputs = self._model(inputs.flatten(0, 1), context)
        if (head := self._spec.options.head) == "point":
            combined = (mix * outputs.view(mix.shape)).sum(1)
            total_loss = _LOSSES[self._spec.training.loss](combined, target, reduction="sum")
        else:
            combined = (mix[..., None] * outputs.view(*mix.shape, -1)).sum(1)
            total_loss = (compute_head_losses(head, combined, target, torch) * mix.sum(1)).sum()
        loss = total_loss / target_count
        return loss.detach(), context.compute_gradient(loss, self._parameters)

    @torch.no_grad()
    def _apply_gradient(self, gradient: Tensor, rate: float) -> None:
        training, options = self._spec.training, self._spec.options
        parameters = self._model.parameters
        if options.l1 or options.l2:
            for name, view in self._split_vector(gradient).items():
                if view.ndim >= 2:
                    view += options.l1 * parameters[name].sign() + 2 * options.l2 * parameters[name]
        increments = self._split_vector(self._optimizer.compute_update(gradient, rate))
        for name, increment in increments.items():
            if training.optimizer == "adamw" and increment.ndim >= 2:
                parameters[name].mul_(1 - rate * training.weight_decay)
            parameters[name].add_(increment)

    @torch.no_grad()
    def _predict_shard(
        self, position_count: int, generator: torch.Generator, inputs: Tensor
    ) -> Tensor:
        batches = inputs.split(self._model.cpu_batch_size) if self.device == "cpu" else (inputs,)
        context = ForwardContext(position_count=position_count)
        return torch.cat([self._model(batch, context) for batch in batches])

    def _split_vector(self, vector: Tensor) -> dict[str, Tensor]:
        """Return views of `vector` with the names and shapes of the parameters."""
        pairs = zip(self._model.parameters.items(), torch.split(vector, self._sizes), strict=True)
        return {name: view.view(parameter.shape) for (name, parameter), view in pairs}

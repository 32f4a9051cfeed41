"""The forward pass of each architecture, over weights that have the core's names."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from nahas_core.plugin import (
    NORM_EPSILON,
    NetworkSpec,
    RecurrentOptions,
    TCNOptions,
    TransformerOptions,
    Weights,
    compute_attention_bias,
    compute_positional_encoding,
)
from nahas_torch.context import ForwardContext

# Lags in bars at which an LSTM's gradient is tested for vanishing. Each adds one LSTM call.
_CHECKPOINT_LAGS = (48, 64, 128, 256, 512)
_PROJECTIONS = ("query", "key", "value")
# The smallest batch of 1 × 1 convolutions that single-threaded PyTorch dispatches to oneDNN.
_MIN_ONEDNN_BATCH_SIZE = 16


class LinearModel:
    """The output layer over the flattened window. Subclasses override the features.

    `parameters` holds matrices transposed, as [output, input], which is PyTorch's layout.
    """

    #: Windows per forward pass in CPU inference, so that the activations fit in the cache.
    cpu_batch_size = 32

    def __init__(self, weights: Weights, device: torch.device) -> None:
        self.parameters = {
            name: torch.tensor(array.T.copy(), device=device, requires_grad=True)
            for name, array in weights.items()
        }

    def __call__(self, inputs: Tensor, context: ForwardContext) -> Tensor:
        if (kernel := self.parameters.get("head_hidden.kernel")) is None:
            return self._apply_dense("head", self._compute_features(inputs, context)).flatten(1)
        windows, head_inputs = inputs.tensor_split([-kernel.shape[1]], 2)
        features = self._compute_features(windows.contiguous(), context)
        head_inputs = context.select_positions(head_inputs)
        hidden = functional.gelu(self._apply_dense("head_hidden", head_inputs))
        return self._apply_dense("head", torch.cat([features, head_inputs, hidden], -1)).flatten(1)

    def get_tensors(self) -> dict[str, Tensor]:
        """Return the parameters and buffers that are stored, by name."""
        return self.parameters

    def _compute_features(self, inputs: Tensor, context: ForwardContext) -> Tensor:
        return context.apply_dropout(inputs.flatten(1))

    def _apply_dense(self, name: str, inputs: Tensor) -> Tensor:
        kernel, bias = self.parameters[f"{name}.kernel"], self.parameters.get(f"{name}.bias")
        if not (inputs.is_cpu and inputs.ndim == 3 and len(inputs) >= _MIN_ONEDNN_BATCH_SIZE):
            return functional.linear(inputs, kernel, bias)
        # As a 1 × 1 convolution it runs in oneDNN, which on AMD cores is twice as fast as MKL.
        image, filters = inputs[:, None].permute(0, 3, 1, 2), kernel[..., None, None]
        return functional.conv2d(image, filters, bias).permute(0, 2, 3, 1).squeeze(1)


class RecurrentModel(LinearModel):
    cpu_batch_size = 256  # Only one time step is active at once.

    def __init__(self, weights: Weights, device: torch.device, options: RecurrentOptions) -> None:
        super().__init__(weights, device)
        self._layer_class = nn.LSTM if options.cell == "lstm" else nn.GRU
        self._layers = [
            self._build_layer(f"{options.cell}{index}", unit_count, options.bidirectional, device)
            for index, unit_count in enumerate(options.layers)
        ]

    @torch.no_grad()
    def _build_layer(
        self, name: str, unit_count: int, is_bidirectional: bool, device: torch.device
    ) -> nn.RNNBase:
        input_count = self.parameters[f"{name}.forward.kernel"].shape[1]
        layer = self._layer_class(
            input_count, unit_count, bidirectional=is_bidirectional, device=device
        )
        suffixes = (
            {"forward": "l0", "backward": "l0_reverse"} if is_bidirectional else {"forward": "l0"}
        )
        for direction, suffix in suffixes.items():
            # PyTorch has two biases that are summed; training both would double the step.
            getattr(layer, f"bias_hh_{suffix}").requires_grad_(False).zero_()
            torch_names = {"kernel": "weight_ih", "recurrent": "weight_hh", "bias": "bias_ih"}
            for core_name, torch_name in torch_names.items():
                key = f"{name}.{direction}.{core_name}"
                parameter = getattr(layer, f"{torch_name}_{suffix}")
                parameter.copy_(self.parameters[key])
                self.parameters[key] = parameter
        return layer

    def _compute_features(self, inputs: Tensor, context: ForwardContext) -> Tensor:
        sequence = inputs.transpose(0, 1)
        # A backward layer's gradient starts at the first bar, and each test synchronizes a GPU.
        can_truncate = (
            torch.is_grad_enabled()
            and inputs.is_cpu
            and self._layer_class is nn.LSTM
            and context.position_count == 1
            and not self._layers[0].bidirectional
        )
        boundaries = [
            len(sequence) - lag
            for lag in _CHECKPOINT_LAGS[::-1]
            if can_truncate and lag < len(sequence)
        ]
        states: list[Any] = [None] * len(self._layers)
        for start, stop in pairwise([0, *boundaries, None]):
            segment = sequence[start:stop]
            if start:
                detached_states = context.add_checkpoint(*chain(*states))
                states = list(zip(detached_states[::2], detached_states[1::2], strict=True))
            for index, layer in enumerate(self._layers):
                segment, states[index] = layer(
                    context.apply_dropout(segment) if index else segment, states[index]
                )
        if context.position_count > 1:
            return context.apply_dropout(context.select_positions(segment.transpose(0, 1)))
        last = states[-1][0] if self._layer_class is nn.LSTM else states[-1]
        if boundaries:
            (last,) = context.add_checkpoint(last)
        return context.apply_dropout(last.transpose(0, 1).flatten(1))


class ConvolutionModel(LinearModel):
    def __init__(self, weights: Weights, device: torch.device, options: TCNOptions) -> None:
        super().__init__(weights, device)
        self._options = options

    def _compute_features(self, inputs: Tensor, context: ForwardContext) -> Tensor:
        hidden_states, window_size = self._apply_dense("embedding", inputs), inputs.shape[1]
        for index in range(self._options.blocks):
            lags = self._options.get_lags(index, window_size)
            padded = functional.pad(hidden_states, (0, 0, lags[0], 0))
            taps = torch.cat([padded.narrow(1, lags[0] - lag, window_size) for lag in lags], 2)
            activations = functional.gelu(self._apply_dense(f"block{index}.convolution", taps))
            hidden_states = hidden_states + context.apply_dropout(
                self._apply_dense(f"block{index}.output", activations)
            )
        return context.select_positions(hidden_states)


class AttentionModel(LinearModel):
    def __init__(
        self, weights: Weights, device: torch.device, options: TransformerOptions, spec: NetworkSpec
    ) -> None:
        super().__init__(weights, device)
        self._options, window_size = options, spec.task.window
        self._bias = None
        if spec.is_causal:
            bias = compute_attention_bias(window_size, options.heads)
            self._bias = torch.tensor(bias[None], device=device)
        self._positions = torch.tensor(
            compute_positional_encoding(window_size, options.width), device=device
        )

    def _compute_features(self, inputs: Tensor, context: ForwardContext) -> Tensor:
        offsets = self._positions + self.parameters["embedding.bias"]
        embedding = torch.cat([self.parameters["embedding.kernel"].T, offsets])
        hidden_states = context.apply_dropout(_apply_affine(inputs, embedding))
        has_few_channels = torch.is_grad_enabled() and 2 * inputs.shape[2] <= self._options.width
        for index in range(self._options.blocks):
            block = f"block{index}"
            is_last_block = index + 1 == self._options.blocks
            if is_last_block and context.position_count == 1:
                normed = self._apply_norm(f"{block}.attention_norm", hidden_states)
                hidden_states, attended = (
                    hidden_states[:, -1],
                    self._apply_last_attention(block, normed),
                )
            elif is_last_block:
                normed = self._apply_norm(f"{block}.attention_norm", hidden_states)
                hidden_states = context.select_positions(hidden_states)
                sources = context.select_positions(normed), normed, normed
                attended = self._apply_attention(
                    self._apply_dense(f"{block}.{name}", source)
                    for name, source in zip(_PROJECTIONS, sources, strict=True)
                )
            elif index == 0 and has_few_channels and not context.dropout:
                attended = self._apply_attention(self._project_inputs(inputs, embedding))
            else:
                normed = self._apply_norm(f"{block}.attention_norm", hidden_states)
                attended = self._apply_attention(
                    self._apply_dense(f"{block}.{name}", normed) for name in _PROJECTIONS
                )
            hidden_states = hidden_states + context.apply_dropout(
                self._apply_dense(f"{block}.output", attended)
            )
            expanded = self._apply_dense(
                f"{block}.expand", self._apply_norm(f"{block}.feedforward_norm", hidden_states)
            )
            hidden_states = hidden_states + context.apply_dropout(
                self._apply_dense(f"{block}.contract", functional.gelu(expanded))
            )
        return self._apply_norm("norm", hidden_states)

    def _project_inputs(self, inputs: Tensor, embedding: Tensor) -> Iterator[Tensor]:
        """Yield the first block's queries, keys and values, computed from the input channels.

        Except for the norm's divisor the map is affine, so its matrices are multiplied first.
        """
        centered = embedding - embedding.mean(1, keepdim=True)
        kernel, offsets = centered.split([inputs.shape[2], inputs.shape[1]])
        squares = (inputs @ (kernel @ kernel.T) + 2 * offsets @ kernel.T) * inputs
        variance = (squares.sum(2) + offsets.square().sum(1)).relu() / self._options.width
        factor = (variance[..., None] + NORM_EPSILON).rsqrt()
        scaled_embedding = centered * self.parameters["block0.attention_norm.gain"]
        for name in (f"block0.{part}" for part in _PROJECTIONS):
            scaled = (
                _apply_affine(inputs, scaled_embedding @ self.parameters[f"{name}.kernel"].T)
                * factor
            )
            yield scaled.add_(
                self._apply_dense(name, self.parameters["block0.attention_norm.bias"])
            )

    def _apply_attention(self, projections: Iterable[Tensor]) -> Tensor:
        heads = (self._options.heads, -1)
        query, key, value = (tensor.unflatten(2, heads).transpose(1, 2) for tensor in projections)
        bias = None if self._bias is None else self._bias[:, :, -query.shape[2] :]
        if query.is_cpu:
            attended = functional.scaled_dot_product_attention(query, key, value, bias)
        else:  # The backward pass of the fused GPU kernels is not deterministic.
            scores = query * query.shape[3] ** -0.5 @ key.mT
            attended = (scores if bias is None else scores + bias).softmax(3) @ value
        return attended.transpose(1, 2).flatten(2)

    def _apply_last_attention(self, block: str, normed: Tensor) -> Tensor:
        """Return `_apply_attention` at the last position, the only one that the output layer reads.

        With one query, the key and value matrices are applied to it and to the weighted mean,
        rather than to every position. The result is the same.
        """
        heads = (self._options.heads, -1)
        query = self._apply_dense(f"{block}.query", normed[:, -1]).unflatten(1, heads)
        key, value = (
            self.parameters[f"{block}.{part}.kernel"].unflatten(0, heads)
            for part in ("key", "value")
        )
        key_queries = torch.einsum("bhd,hdw->bhw", query * query.shape[2] ** -0.5, key)
        scores = key_queries @ normed.transpose(1, 2)
        if self._bias is not None:
            scores = scores + self._bias[:, :, -1]
        means = scores.softmax(2) @ normed
        return torch.einsum("bhw,hdw->bhd", means, value).flatten(1)

    def _apply_norm(self, name: str, hidden_states: Tensor) -> Tensor:
        gain, bias = self.parameters[f"{name}.gain"], self.parameters[f"{name}.bias"]
        return functional.layer_norm(hidden_states, gain.shape, gain, bias, NORM_EPSILON)


def _apply_affine(inputs: Tensor, rows: Tensor) -> Tensor:
    """Apply `rows`: one kernel row per channel, followed by one offset row per position."""
    channel_count = inputs.shape[2]
    return (inputs @ rows[:channel_count]).add_(rows[channel_count:])

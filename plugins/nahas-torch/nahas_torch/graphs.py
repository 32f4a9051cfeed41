"""A whole update as one CUDA graph. Small networks are bound by kernel launches."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor


@cache
def get_stream(device: torch.device) -> torch.cuda.Stream:
    """Return the stream for graphs on `device`. The default stream cannot be captured."""
    return torch.cuda.Stream(device)


@dataclass(frozen=True)
class _CapturedUpdate:
    graph: torch.cuda.CUDAGraph
    arguments: list[Tensor]
    loss: Tensor


class GraphedUpdate:
    """Calls `update` eagerly for the first batch of each shape, and as a graph afterwards.

    The eager call is both a real update and the warm-up that a capture requires, and a capture
    executes nothing, so the weights are those of eager execution.

    Args:
        update: Applies one update to its tensor arguments, and returns the loss.
        generator: The generator that `update` draws dropout masks from.
    """

    def __init__(self, update: Callable[..., Tensor], generator: torch.Generator) -> None:
        self._update, self._generator = update, generator
        self._graphs: dict[tuple[torch.Size, ...], _CapturedUpdate | None] = {}
        #: Why the capture failed. All later updates are then eager.
        self.capture_error: str | None = None

    def __call__(self, *arguments: Tensor) -> Tensor:
        """Return the loss, in a tensor that the next call may overwrite."""
        shapes = tuple(argument.shape for argument in arguments)
        if shapes not in self._graphs:
            self._graphs[shapes] = None
        elif self._graphs[shapes] is None and self.capture_error is None:
            self._graphs[shapes] = self._capture_update(arguments)
        if (captured := self._graphs[shapes]) is None:
            return self._update(*arguments)
        for static_argument, argument in zip(captured.arguments, arguments, strict=True):
            static_argument.copy_(argument)
        captured.graph.replay()
        return captured.loss

    def _capture_update(self, arguments: tuple[Tensor, ...]) -> _CapturedUpdate | None:
        graph = torch.cuda.CUDAGraph()
        graph.register_generator_state(self._generator)
        static_arguments = [argument.clone() for argument in arguments]
        default_generator = torch.cuda.default_generators[arguments[0].device.index]
        generators = self._generator, default_generator
        states = [generator.clone_state() for generator in generators]
        gc.collect()  # Freeing an earlier network's graph during the capture would invalidate it.
        try:
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                loss = self._update(*static_arguments)
        except RuntimeError as error:
            # A failed capture leaves its generators in capture mode.
            for generator, state in zip(generators, states, strict=True):
                generator.graphsafe_set_state(state)
            self.capture_error = str(error.__context__ or error).strip().partition("\n")[0]
            return None
        return _CapturedUpdate(graph, static_arguments, loss)

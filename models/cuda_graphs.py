"""Work that is many small kernels, replayed as one CUDA graph. Launching them one by one would leave a GPU idle."""

import gc
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

PLAIN_CALLS = 3  # before a capture: cuDNN and the allocator settle in these
MOST_GRAPHS = 4  # each keeps its own memory


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list
    outputs: tuple[Tensor, ...]


class Replayed:
    """Calls a function with its tensors on the device. On a GPU, a kind of call that keeps coming becomes a graph.

    A kind is the tensors' shapes and the other arguments' values. The function may depend on nothing else but tensors
    that change in place, and may not wait for the GPU.
    """

    def __init__(self, function: Callable[..., tuple[Tensor, ...]], device: torch.device) -> None:
        self._function, self._device = function, device
        self._stream = torch.cuda.Stream() if device.type == "cuda" else None  # capture needs one of its own
        self._calls: Counter[Hashable] = Counter()
        self.captures: dict[Hashable, _Capture] = {}

    def __call__(self, *arguments: Any) -> tuple[Tensor, ...]:
        if self._stream is None:
            return self._function(*arguments)
        kind = tuple(part.shape if isinstance(part, Tensor) else part for part in arguments)
        if kind not in self.captures:
            inputs: list = [one.to(self._device, copy=True) if isinstance(one, Tensor) else one for one in arguments]
            self._calls[kind] += 1
            if self._calls[kind] <= PLAIN_CALLS or len(self.captures) == MOST_GRAPHS:
                return self._call(inputs, self._stream)
            self.captures[kind] = self._capture(inputs)
        graph, inputs, outputs = self.captures[kind]
        for into, part in zip(inputs, arguments, strict=True):
            if isinstance(part, Tensor):
                into.copy_(part, non_blocking=True)
        graph.replay()
        return tuple(output.clone() for output in outputs)

    def _call(self, inputs: list, stream: torch.cuda.Stream) -> tuple[Tensor, ...]:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            outputs = self._function(*inputs)
        torch.cuda.current_stream().wait_stream(stream)
        return outputs

    def _capture(self, inputs: list) -> _Capture:
        gc.collect()  # an old graph that is collected during a capture ruins it
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream):
            return _Capture(graph, inputs, self._function(*inputs))

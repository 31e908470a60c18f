"""Keeping a GPU busy, without changing a result."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

Function = Callable[..., Tensor]


def in_batches(
    function: Function, inputs: Sequence[Tensor | None], device: torch.device, gpu_batch: int
) -> Iterator[Tensor]:
    """`function(*inputs)` image by image, on the CPU. The first input is a tensor, and all have the images first.

    A product's rounding depends on its shape, so every batch has the same size: one image on the CPU, where more are
    no faster, and `gpu_batch` elsewhere. The last batch is filled up with copies.
    """
    assert inputs[0] is not None
    count, size = len(inputs[0]), 1 if device.type == "cpu" else gpu_batch
    for start in range(0, count, size):
        rows = torch.arange(start, start + size).clamp_max(count - 1)
        batch = [None if tensor is None else tensor.index_select(0, rows).to(device) for tensor in inputs]
        yield from function(*batch)[: count - start].cpu()


def replayed(function: Function, device: torch.device) -> Function:
    """`function`, with its arguments moved to `device`. Their shapes must be the same at every call.

    A small network's step is hundreds of short kernels, which take longer to launch than to run. So on CUDA they are
    recorded once, and replayed. Every replay writes to the same tensors: the result, and any `grad` that it sets.
    """
    return _Graph(function, device) if device.type == "cuda" else lambda *given: function(*_moved(given, device))


def _moved(tensors: Sequence[Tensor | None], device: torch.device) -> list[Tensor | None]:
    return [None if tensor is None else tensor.to(device) for tensor in tensors]


class _Graph:
    def __init__(self, function: Function, device: torch.device) -> None:
        self.function, self.device, self.graph = function, device, torch.cuda.CUDAGraph()
        self.inputs: list[Tensor | None] = []

    def _record(self, given: Sequence[Tensor | None]) -> None:
        self.inputs = _moved(given, self.device)
        stream = torch.cuda.Stream(self.device)
        torch.cuda.synchronize(self.device)
        with torch.cuda.stream(stream):
            self.function(*self.inputs)  # the libraries set themselves up, which cannot be recorded
        with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
            self.result = self.function(*self.inputs)

    def __call__(self, *given: Tensor | None) -> Tensor:
        with torch.cuda.device(self.device):
            if not self.inputs:
                self._record(given)
            for recorded, new in zip(self.inputs, given, strict=True):
                if recorded is not None and new is not None:
                    recorded.copy_(new)
            self.graph.replay()
        return self.result

"""How tensors and code reach workers: through Ray's object store, never through a shared disk."""

import sys
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import ray
import torch

from fpsp_ray.core.scenes import Tensors
from fpsp_ray.pipeline.cache import Cache, recent, size
from fpsp_ray.pipeline.code import Code, is_ours
from fpsp_ray.pipeline.functions import Function
from fpsp_ray.pipeline.stages import Stage

_fetched = recent()


class Bytes(NamedTuple):
    """A tensor as an array, which Ray shares between processes without copying."""

    values: np.ndarray
    dtype: torch.dtype
    shape: torch.Size


def pack(tensors: Mapping[str, Any]) -> dict[str, Any]:
    def one(tensor: torch.Tensor) -> Bytes:
        flat = tensor.detach().cpu().contiguous().reshape(-1)
        return Bytes(flat.view(torch.uint8).numpy(), tensor.dtype, tensor.shape)

    return {name: one(value) if torch.is_tensor(value) else value for name, value in tensors.items()}


def unpack(packed: Mapping[str, Any]) -> Tensors:
    def one(value: Bytes) -> torch.Tensor:
        if not len(value.values):
            return torch.zeros(value.shape, dtype=value.dtype)
        return torch.from_numpy(value.values).view(value.dtype).view(value.shape)

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they are read-only, and are only read
        return {name: one(value) if isinstance(value, Bytes) else value for name, value in packed.items()}


def fetch(reference: ray.ObjectRef) -> Tensors:
    """On a worker, a shared stage. One whose maps are drawn on demand is kept, so that they are drawn once."""
    if (tensors := _fetched.get(reference.hex())) is None:
        tensors = unpack(ray.get(reference))
        if not all(map(torch.is_tensor, tensors.values())):
            _fetched[reference.hex()] = tensors
    return tensors


@cache
def ship(function: Function) -> None:
    """A user's modules are not installed on the workers, so those that the function uses travel by value."""
    if not is_ours(function):
        for module in Code(function, vars(function)).modules & sys.modules.keys():
            ray.cloudpickle.register_pickle_by_value(sys.modules[module])


class Shared:
    """On the driver, puts a stage in the object store, where the workers of a node read one copy."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.held = recent(lambda entry: entry[1])
        self.bytes = 0  # put there so far

    def __call__(self, stage: Stage) -> ray.ObjectRef:
        if stage.key not in self.held:
            tensors = self.cache.load(stage)
            self.held[stage.key] = ray.put(pack(tensors)), size(tensors)
            self.bytes += size(tensors)
        return self.held[stage.key][0]

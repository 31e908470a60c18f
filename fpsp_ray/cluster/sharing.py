"""How tensors and code reach workers: through Ray's object store, never through a shared disk."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.pipeline.builder import Builder, Frame, assemble, frame
from fpsp_ray.pipeline.graph import is_ours
from fpsp_ray.pipeline.stages import Inputs, Stage


def pack(tensors: Tensors) -> dict[str, np.ndarray]:
    """Ray shares arrays between processes without copying them, but not tensors."""
    return {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in tensors.items()}


def unpack(arrays: dict[str, np.ndarray]) -> Tensors:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # they are read-only, and are only read
        return {name: torch.from_numpy(array) for name, array in arrays.items()}


def ship(function: Callable[..., Any]) -> None:
    """A user's module is not installed on the workers, so it travels by value."""
    if not is_ours(function):
        ray.cloudpickle.register_pickle_by_value(sys.modules[function.__module__])


def worker_device() -> torch.device:
    """Readies a worker. With one thread each, results do not depend on how many cores a node has."""
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    return torch.device("cuda" if ray.get_gpu_ids() else "cpu")


@dataclass(frozen=True)
class Parcel:
    """One `Scenes` on its way to a worker."""

    outline: Frame
    parts: dict[str, ray.ObjectRef]

    def open(self) -> Scenes:
        return assemble(self.outline, {name: unpack(ray.get(part)) for name, part in self.parts.items()})


class SharedBuilder(Builder):
    """Holds stages in the object store, where the driver and the workers of a node read one copy."""

    def _hold(self, tensors: Tensors) -> ray.ObjectRef:
        return ray.put(pack(tensors))

    def get(self, stage: Stage) -> Tensors:
        return unpack(ray.get(self.held(stage)))

    def parcel(self, inputs: Inputs) -> Parcel:
        return Parcel(frame(inputs), {name: self.held(stage) for name, stage in inputs.stages.items()})


def open_desk(name: str | None = None) -> Any:
    """An actor beside the driver, where it and the workers leave things for each other."""

    class Desk:  # defined here so that it travels by value, and its process need not import torch
        def __init__(self) -> None:
            self.items: dict[Any, Any] = {}

        def put(self, key: Any, item: Any) -> None:
            self.items[key] = item

        def get(self, key: Any) -> Any:
            return self.items[key]

        def pop(self, key: Any) -> Any:
            return self.items.pop(key, None)

        def clear(self) -> dict[Any, Any]:
            items, self.items = self.items, {}
            return items

    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    return ray.remote(Desk).options(name=name, num_cpus=0, scheduling_strategy=here).remote()

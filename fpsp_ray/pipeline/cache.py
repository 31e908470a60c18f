"""Getting a stage's tensors: from memory, from the disk, or by computing them in this process.

Anything here can be rebuilt, so an entry that fails its checksum simply counts as absent.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import torch
from cachetools import LRUCache
from filelock import FileLock

from fpsp_ray.core.declarations import Job, Reader
from fpsp_ray.core.devices import repeatable
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.data.images import read_image
from fpsp_ray.pipeline.stages import ImagePass, Source, Stage, upstream
from fpsp_ray.pipeline.tensors import read_tensors, write_tensors

MEMORY_BYTES = 1_000_000_000
CHECKPOINT = "checkpoint"


def size(tensors: Tensors) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())


def recent(measure: Callable[[Any], int] = size) -> LRUCache:
    """A mapping that drops what was used longest ago, once it holds MEMORY_BYTES."""
    return LRUCache(MEMORY_BYTES, lambda value: min(measure(value), MEMORY_BYTES // 2))


class Cache:
    """Without a folder, nothing is read from or written to disk."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.memory = recent()
        self._sound: set[Path] = set()
        self._readers: dict[tuple, Reader] = {}

    def path(self, name: str, key: str) -> Path:
        assert self.folder
        return self.folder / name.strip("<>") / f"{key}.safetensors"

    def read(self, name: str, key: str) -> Tensors | None:
        if not self.folder:
            return None
        path = self.path(name, key)
        tensors = read_tensors(path, verify=path not in self._sound)
        (self._sound.discard if tensors is None else self._sound.add)(path)
        return tensors

    def write(self, name: str, key: str, tensors: Tensors) -> None:
        if self.folder:
            write_tensors(self.path(name, key), tensors)
            self._sound.add(self.path(name, key))

    def holds(self, name: str, key: str) -> bool:
        return bool(self.folder) and (self.path(name, key) in self._sound or self.read(name, key) is not None)

    def has(self, stage: Stage) -> bool:
        keys = stage.files if isinstance(stage, ImagePass) else [stage.key]
        return isinstance(stage, Source) or all(self.holds(stage.name, key) for key in keys)

    def missing(self, stages: Iterable[Stage]) -> list[Stage]:
        """What must be computed to get these stages, inputs first."""
        return upstream(stages, stop=self.has)

    def lock(self, key: str) -> FileLock:
        """Held by whoever is building `key`, and released by the system if they die."""
        assert self.folder
        (self.folder / "locks").mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "locks" / key)

    def keep(self, stage: Stage, tensors: Tensors) -> None:
        self.write(stage.name, stage.key, tensors)
        if self.folder:
            self.path(CHECKPOINT, stage.key).unlink(missing_ok=True)

    def reader(self, stage: ImagePass) -> Reader:
        """The stage's network with its weights, loaded once."""
        if (key := (stage.function, stage.settings)) not in self._readers:
            self._readers[key] = stage.function(stage.settings)
        return self._readers[key]

    def get(self, stage: Stage) -> Tensors:
        if stage.key not in self.memory:
            self.memory[stage.key] = self.load(stage)
        return self.memory[stage.key]

    def load(self, stage: Stage, report: Callable[[float], None] = lambda fraction: None) -> Tensors:
        """As `get`, without keeping it in memory."""
        if isinstance(stage, Source):
            return stage.function()
        if isinstance(stage, ImagePass):
            return {stage.name: self._stacked(stage, report)}
        if (tensors := self.read(stage.name, stage.key)) is not None:
            return tensors
        lock: AbstractContextManager = self.lock(stage.key) if self.folder else nullcontext()
        with lock:
            if (tensors := self.read(stage.name, stage.key)) is None:
                save = partial(self.write, CHECKPOINT, stage.key)
                job = Job(_device(stage), report, save, self.read(CHECKPOINT, stage.key))
                self.keep(stage, tensors := stage.compute(self.get, job))
        return tensors

    def _stacked(self, stage: ImagePass, report: Callable[[float], None]) -> torch.Tensor:
        first = self._one_image(stage, stage.order[0])
        stacked = first.new_empty(len(stage.order), *first.shape)
        for row, key in enumerate(stage.order):
            stacked[row] = self._one_image(stage, key) if row else first
            report((row + 1) / len(stacked))
        return stacked

    def _one_image(self, stage: ImagePass, key: str) -> torch.Tensor:
        if (tensors := self.read(stage.name, key)) is None:
            with repeatable(device := _device(stage)):
                (result,) = self.reader(stage)([read_image(stage.files[key])], device)
            self.write(stage.name, key, tensors := {stage.name: result})
        return tensors[stage.name]


def _device(stage: Stage) -> torch.device:
    return torch.device("cuda" if stage.on_gpu else "cpu")

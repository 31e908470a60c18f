"""Getting a stage's tensors: from memory, from the cache, or by computing them in this process."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fpsp_ray.core.declarations import Job, Reader
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.data.images import read_image
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.cache import Cache
from fpsp_ray.pipeline.config import Settings
from fpsp_ray.pipeline.stages import Inputs, Stage, upstream

IN_MEMORY = 8  # stages: about one split's

# Inputs without their stages, as they travel to a worker: the image count, `training`, and the models' names.
Frame = tuple[int, bool, frozenset[str]]


def frame(inputs: Inputs) -> Frame:
    models = frozenset(name for name, stage in inputs.stages.items() if stage.kind == "model")
    return inputs.images, inputs.training, models


def assemble(outline: Frame, parts: Mapping[str, Tensors]) -> Scenes:
    images, training, models = outline
    layers = {"index": torch.arange(images)}
    for name in parts.keys() - models:
        # A lone tensor takes the name it was asked for by: `usm` may be the layer `saliency`.
        layers |= parts[name] if len(parts[name]) > 1 else dict(zip([name], parts[name].values(), strict=True))
    return Scenes(layers, {name: parts[name] for name in models}, training)


def compute(function: Callable[..., Any], scenes: Scenes, settings: Settings, job: Job | None) -> Tensors:
    """Runs a declared step. Only a heavy one takes the job."""
    result = function(scenes, settings, *([job] if job else []))
    result = result.copy() if isinstance(result, np.ndarray) else result  # torch refuses a reversed view
    tensors = result if isinstance(result, dict) else {function.__name__: torch.as_tensor(result)}
    for name, tensor in tensors.items():
        # A sum is not finite if any of its terms is not.
        if tensor.is_floating_point() and not tensor.sum(dtype=torch.float32).isfinite():
            raise ArithmeticError(f"{function.__name__} gave values that are not finite, in {name!r}.")
    return tensors


class Builder:
    """Without a cache, nothing is read from or written to disk."""

    def __init__(self, cache: Cache | None) -> None:
        self.cache = cache
        self._stages: dict[str, Stage] = {}
        self._held = lru_cache(IN_MEMORY if cache else 4 * IN_MEMORY)(
            lambda key: self._hold(self.fetch(self._stages[key]))
        )
        self._readers: dict[tuple, Reader] = {}
        self._rankings: dict[str, list[int]] = {}

    def _hold(self, tensors: Tensors) -> Any:
        return tensors

    def held(self, stage: Stage) -> Any:
        self._stages[stage.key] = stage
        return self._held(stage.key)

    def forget(self) -> None:
        self._held.cache_clear()

    def get(self, stage: Stage) -> Tensors:
        return self.held(stage)

    def ranking(self, stage: Stage) -> list[int]:
        """Kept apart, so that many small rankings do not push the maps out of memory."""
        if stage.key not in self._rankings:
            (ranking,) = self.fetch(stage).values()
            self._rankings[stage.key] = ranking.tolist()
        return self._rankings[stage.key]

    def scenes(self, inputs: Inputs) -> Scenes:
        return assemble(frame(inputs), {name: self.get(stage) for name, stage in inputs.stages.items()})

    def has(self, stage: Stage) -> bool:
        if stage.kind == "source" or not self.cache:
            return stage.kind == "source"
        keys = [key for key, _ in stage.entries] if stage.kind == "reader" else [stage.key]
        return all(self.cache.has(stage.name, key) for key in keys)

    def missing(self, stages: Iterable[Stage]) -> list[Stage]:
        """What must be computed to get these stages, inputs first."""
        return upstream(stages, stop=self.has)

    def reader(self, stage: Stage) -> Reader:
        """The stage's model with its weights, loaded once."""
        if (key := (stage.function, stage.settings)) not in self._readers:
            self._readers[key] = stage.function(stage.settings)
        return self._readers[key]

    def fetch(self, stage: Stage) -> Tensors:
        if stage.kind == "source" or (stage.kind == "model" and not hasattr(stage.function, "declaration")):
            return stage.function()
        if stage.kind == "reader":
            return {stage.name: torch.stack([self._read(stage, *entry) for entry in stage.entries])}
        if not self.cache:
            return self._compute(stage)
        if (tensors := self.cache.read(stage.name, stage.key)) is None:
            with self.cache.lock(stage.key):
                if (tensors := self.cache.read(stage.name, stage.key)) is None:
                    self.cache.write(stage.name, stage.key, tensors := self._compute(stage))
        return tensors

    def _compute(self, stage: Stage) -> Tensors:
        tensors = compute(stage.function, self.scenes(stage.inputs), stage.settings, Job() if stage.heavy else None)
        if stage.kind == "function":
            _check_ranking(stage, *tensors.values())
        return tensors

    def _read(self, stage: Stage, key: str, path: Path) -> torch.Tensor:
        if self.cache and (tensors := self.cache.read(stage.name, key)):
            return tensors[stage.name]
        result = self.reader(stage)([read_image(path)], torch.device("cpu"))[0]
        if self.cache:
            self.cache.write(stage.name, key, {stage.name: result})
        return result


def _check_ranking(stage: Stage, ranking: torch.Tensor) -> None:
    indices, images = ranking.tolist(), range(stage.inputs.images)
    if ranking.ndim != 1 or ranking.is_floating_point() or len(set(indices) & set(images)) != len(indices):
        raise UserError(
            f"The strategy {stage.name} must return distinct image indices below {len(images)}, best first."
        )

"""A stage is some tensors, known by a key: a digest of the code, the settings and the inputs that make them."""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fpsp_ray.core.declarations import Job
from fpsp_ray.core.devices import release_memory, repeatable
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.functions import Function, call, declaration_of, takes_job

# From a stage to its tensors. On a worker, a reference to Ray's object store stands in for the stage.
Get = Callable[[Any], Tensors]


def digest(*parts: Any) -> str:
    """A key for plain values and arrays."""

    def array(value: np.ndarray) -> list[Any]:
        return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=array).encode()).hexdigest()[:32]


class Unavailable(UserError):
    """This dataset or protocol cannot give what a run needs. `setting` is the key that asked for it."""

    def __init__(self, message: str, setting: str = "") -> None:
        super().__init__(message)
        self.setting = setting


@dataclass(frozen=True, eq=False)
class Inputs:
    """The stages that make up one `Scenes`, by the names that a function finds them under."""

    images: int = 0
    training: bool = False
    layers: Mapping[str, "Stage"] = field(default_factory=dict)
    models: Mapping[str, "Stage"] = field(default_factory=dict)

    @property
    def named(self) -> list[tuple[str, "Stage"]]:
        return [*self.layers.items(), *self.models.items()]

    @cached_property
    def stages(self) -> list["Stage"]:
        """Those that must be built first."""
        return [one for _, stage in self.named for one in (stage.inputs.stages if _is_lazy(stage) else [stage])]

    @cached_property
    def keys(self) -> tuple[tuple[str, str], ...]:
        return tuple((name, stage.key) for name, stage in self.named)

    def map(self, change: Callable[["Stage"], Any]) -> "Inputs":
        def one(stage: "Stage") -> Any:
            return replace(stage, inputs=stage.inputs.map(change)) if _is_lazy(stage) else change(stage)

        layers = {name: one(stage) for name, stage in self.layers.items()}
        return replace(self, layers=layers, models={name: one(stage) for name, stage in self.models.items()})

    def scenes(self, get: Get) -> Scenes:
        layers: dict[str, Any] = {"index": torch.arange(self.images)}
        for name, stage in self.layers.items():
            tensors = {name: _Computed(stage, stage.inputs.scenes(get))} if _is_lazy(stage) else get(stage)
            # A lone tensor takes the name it was asked for by: `usm` may be the layer `saliency`.
            layers |= tensors if len(tensors) > 1 else dict(zip([name], tensors.values(), strict=True))
        return Scenes(layers, {name: get(stage) for name, stage in self.models.items()}, self.training)


@dataclass(frozen=True, eq=False)
class Stage:
    """A declared function of its inputs: a layer, a model, or a strategy's ranking. The cache keeps it."""

    name: str
    key: str
    function: Function
    settings: Settings = field(default_factory=lambda: Settings({}))  # as the function gets them
    inputs: Inputs = field(default_factory=Inputs)
    used: Mapping[str, Any] = field(default_factory=dict)  # the settings that it or any of its inputs reads

    @property
    def is_model(self) -> bool:
        return declaration_of(self.function).kind == "model"

    @property
    def trains(self) -> bool:
        """Whether it runs in an actor, with progress and checkpoints."""
        return self.is_model and (takes_job(self.function) or declaration_of(self.function).gpu)

    @property
    def on_gpu(self) -> bool:
        return declaration_of(self.function).gpu and self.settings["device"] == "cuda"

    @property
    def workers(self) -> int:
        """How many processes train it together."""
        return dict(self.settings).get("train.workers", 1) if self.trains else 1

    def compute(self, get: Get, job: Job) -> Tensors:
        with repeatable(job.device):
            result = call(self.function, self.inputs.scenes(get), self.settings, *[job] * takes_job(self.function))
        if self.is_model and not isinstance(result, Mapping):
            raise UserError(f"The model {self.name} must return a dict of tensors, such as a `state_dict()`.")
        named = result if isinstance(result, Mapping) else {self.name: result}
        tensors = {name: _finite(value, f"{self.name}'s {name!r}") for name, value in named.items()}
        if declaration_of(self.function).kind == "function":
            self._check_ranking(*tensors.values())
        return tensors

    def _check_ranking(self, ranking: torch.Tensor) -> None:
        images = range(self.inputs.images)
        if ranking.ndim != 1 or ranking.is_floating_point() or len(set(ranking.tolist()) & set(images)) != len(ranking):
            raise UserError(
                f"The strategy {self.name} must return distinct image indices below {len(images)}, best first."
            )


def _finite(value: Any, name: str) -> torch.Tensor:
    # A copy, since torch refuses a reversed view.
    tensor = torch.as_tensor(value.copy() if isinstance(value, np.ndarray) else value).detach().cpu()
    # A sum is not finite if any of its terms is not.
    if tensor.is_floating_point() and not tensor.sum(dtype=torch.float32).isfinite():
        raise UserError(f"{name} has values that are not finite.")
    return tensor


@dataclass(frozen=True, eq=False)
class Source(Stage):
    """What is at hand, as `function()`: part of a dataset, or a study's fitted model. It is never cached."""


@dataclass(frozen=True, eq=False)
class ImagePass(Stage):
    """A `@reader` over image files. The cache keeps it image by image, so that splits share the work."""

    files: Mapping[str, Path] = field(default_factory=dict)  # by each result's key
    order: tuple[str, ...] = ()  # those keys, image by image
    weights: Mapping[str, str] = field(default_factory=dict)  # the digest behind each setting that names weights


@dataclass(frozen=True, eq=False)
class LazyLayer(Stage):
    """A layer that is too large to keep. It is computed, on the CPU, for the images in hand whenever it is read."""


def _is_lazy(stage: Stage) -> bool:
    return isinstance(stage, LazyLayer)


@dataclass(frozen=True)
class _Computed:
    stage: Stage
    scenes: Scenes

    def __getitem__(self, rows: torch.Tensor | slice) -> torch.Tensor:
        release_memory()
        function = self.stage.function
        return call(function, self.scenes.take(rows), self.stage.settings, *[Job()] * takes_job(function))


def upstream(stages: Iterable[Stage], stop: Callable[[Stage], bool] = lambda stage: False) -> list[Stage]:
    """These stages and all they depend on, inputs first, leaving out whatever lies at or behind a `stop`."""
    seen: set[str] = set()
    ordered = []

    def visit(stage: Stage) -> None:
        if stage.key not in seen:
            seen.add(stage.key)
            if not stop(stage):
                for source in stage.inputs.stages:
                    visit(source)
                ordered.append(stage)

    for stage in stages:
        visit(stage)
    return ordered

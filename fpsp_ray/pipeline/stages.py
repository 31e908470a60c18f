"""Stages and their keys."""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.config import Settings


def digest(*parts: Any) -> str:
    """A key for plain values and arrays."""

    def array(value: np.ndarray) -> list[Any]:
        return [value.shape, value.dtype.str, hashlib.sha256(value.tobytes()).hexdigest()]

    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=array).encode()).hexdigest()[:32]


class Unavailable(UserError):
    """This dataset or protocol cannot give what a run needs. `setting` is the key that asked for it."""

    setting = ""


@dataclass(frozen=True, eq=False)
class Inputs:
    """The stages that make up one `Scenes`."""

    images: int
    training: bool
    stages: dict[str, "Stage"] = field(default_factory=dict)

    @property
    def keys(self) -> dict[str, str]:
        return {name: stage.key for name, stage in self.stages.items()}


@dataclass(frozen=True, eq=False)
class Stage:
    """Tensors that are known by a key made of a version, the settings read, and the inputs' keys.

    source   `function()` of the dataset: cheaper to make again than to store
    reader   a pass over image files, stored image by image under `entries`
    layer, model, function   a declared step of `inputs`, stored whole; a function here is a strategy
    """

    name: str
    key: str
    kind: Literal["source", "reader", "layer", "model", "function"]
    function: Callable[..., Any]
    settings: Settings = field(default_factory=lambda: Settings({}))
    inputs: Inputs = field(default_factory=lambda: Inputs(0, False))
    reads: frozenset[str] = frozenset()  # the settings that it or any of its inputs reads
    heavy: bool = False
    entries: tuple[tuple[str, Path], ...] = ()  # each image's key and file

    @property
    def trains(self) -> bool:
        return self.heavy and self.kind == "model"


def upstream(stages: Iterable[Stage], stop: Callable[[Stage], bool] = lambda stage: False) -> list[Stage]:
    """These stages and all they depend on, inputs first, leaving out whatever lies at or behind a `stop`."""
    seen: set[str] = set()
    ordered = []

    def visit(stage: Stage) -> None:
        if stage.key not in seen:
            seen.add(stage.key)
            if not stop(stage):
                for source in stage.inputs.stages.values():
                    visit(source)
                ordered.append(stage)

    for stage in stages:
        visit(stage)
    return ordered

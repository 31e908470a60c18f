"""How a function declares what it reads. The pipeline derives stages, keys and the order of work from this.

    @needs   a method, (shots, settings) -> Fit, or a strategy, (train, settings) -> ranking
    @model   (train, settings) -> tensors, fitted on the training split; found at `scenes.models[its name]`
    @layer   (scenes, settings) -> one tensor with the images first; found at `scenes[its name]`
    @reader  (settings) -> a Reader, run once per image file; its results are stacked into `scenes[its name]`

An input is one of the layers that `Scenes` lists, by name, or another declared function. `reads` lists settings by
dotted key or by section. A function sees defaults in all other settings, so that its key misses nothing.
Raise `version` when a function's results change.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.config import Settings
from fpsp_ray.core.scenes import Tensors

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["function", "model", "layer", "reader"]
# Made on the driver with its weights, then pickled to the workers. Images are (height, width, 3) RGB in uint8.
Reader = Callable[[list[np.ndarray], torch.device], list[Tensor]]


@dataclass(frozen=True)
class Input:
    source: str | Callable[..., Any]
    when: Callable[[Settings], bool] | None = None  # of settings that the function `reads`
    optional: bool = False  # left out, and not refused, if the dataset or the protocol cannot give it


@dataclass(frozen=True)
class Step:
    kind: Kind
    inputs: tuple[Input, ...]
    reads: tuple[str, ...]
    heavy: bool  # runs in a Ray actor, and takes a Job as its third argument
    version: int


@dataclass(frozen=True)
class Job:
    """A heavy step's link to the driver."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    report: Callable[[float], None] = lambda fraction: None
    save: Callable[[Tensors], None] = lambda checkpoint: None
    checkpoint: Tensors | None = None  # the last one saved by an interrupted attempt


def _declare(
    kind: Kind,
    *inputs: Input | str | Callable[..., Any],
    reads: tuple[str, ...] = (),
    heavy: bool = False,
    version: int = 1,
) -> Callable[[F], F]:
    def declare(function: F) -> F:
        wrapped = tuple(given if isinstance(given, Input) else Input(given) for given in inputs)
        function.__dict__["step"] = Step(kind, wrapped, reads, heavy, version)
        return function

    return declare


needs = partial(_declare, "function")
model = partial(_declare, "model")
layer = partial(_declare, "layer")
reader = partial(_declare, "reader")

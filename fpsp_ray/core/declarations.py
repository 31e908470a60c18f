"""How a function declares what it reads. Stages, their keys and the order of work follow from this.

    @needs   a method, (shots, settings) -> Fit, or a strategy, (train, settings) -> ranking
    @model   (train, settings) -> tensors, fitted on the training split; found at `scenes.models[its name]`
    @layer   (scenes, settings) -> one tensor with the images first; found at `scenes[its name]`
    @reader  (settings) -> a Reader, run once per image file; its results are stacked into `scenes[its name]`

An input is one of the layers that `Scenes` lists, by name, or another declared function. `reads` lists settings by
dotted key or by section, and keyword-only arguments are the settings `params.NAME`. A model or a layer that takes a
third argument gets a `Job`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.scenes import Tensors
from fpsp_ray.core.settings import Settings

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
class Control:
    """The report pairs a method's runs with those that differ only in having `setting=value`."""

    setting: str
    value: Any
    title: str  # of the report's section
    rival: str  # what a sentence calls the control
    offset: bool = False  # it lacks only the viewer's constant offset, so the report can split the method's gain


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    inputs: tuple[Input, ...]
    reads: tuple[str, ...]
    gpu: bool = False  # it runs on a GPU where there is one
    # For each setting that names weights, a function from its value to the digest of what they hold.
    weights: Mapping[str, Callable[[Any], str]] = field(default_factory=dict)
    image_bytes: Callable[[Settings], int] = lambda settings: 0  # about what a reader gives for one image
    per_viewer: bool = False  # a layer with a map for each pool viewer; if large, it is computed as it is read
    title: str = ""  # a method's or a strategy's name in figures and in LaTeX
    meaning: str = ""  # completes "NAME is ...", where a report first names the method
    caveat: str = ""  # stands beside a method's name in every table
    controls: tuple[Control, ...] = ()


@dataclass(frozen=True)
class Job:
    """Where a training runs, and its link to the driver."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    report: Callable[[float], None] = lambda fraction: None
    save: Callable[[Tensors], None] = lambda checkpoint: None
    checkpoint: Tensors | None = None  # the last one saved by an interrupted attempt


def _declare(
    kind: Kind, *inputs: Input | str | Callable[..., Any], reads: str | tuple[str, ...] = (), **options: Any
) -> Callable[[F], F]:
    def declare(function: F) -> F:
        wrapped = tuple(given if isinstance(given, Input) else Input(given) for given in inputs)
        keys = (reads,) if isinstance(reads, str) else tuple(reads)
        function.__dict__["declaration"] = Declaration(kind, wrapped, keys, **options)
        return function

    return declare


needs = partial(_declare, "function")
model = partial(_declare, "model")
layer = partial(_declare, "layer")
reader = partial(_declare, "reader")

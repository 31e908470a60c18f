"""What a method or a strategy may know, and what it returns.

Shapes throughout `core`: n images, P pool viewers, C shots, K bases, and an H × W grid.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

Tensors = dict[str, Tensor]
T = TypeVar("T")


class Memo:
    """Lets the viewers and runs that share an object share what is computed from it."""

    @cached_property
    def _memo(self) -> dict[Any, Any]:
        return {}

    def derived(self, function: Callable[..., T], *arguments: Any) -> T:
        """`function(self, *arguments)`, computed once."""
        key = function, arguments
        if key not in self._memo:
            self._memo[key] = function(self, *arguments)
        return self._memo[key]


class Scenes(Memo):
    """Named layers over the same images (images first), beside the models fitted on the training split.

    usm        (n, H, W)      the universal map
    gaze       (n, P, H, W)   the pool's recorded maps; absent for a target under `unseen`
    viewed     (n, P)         comes with `gaze`: False where the trial is missing
    predicted  (n, P, H, W)   Eq. 2, the network's map for each pool viewer
    pixels     (n, 3, H, W)   the image on the grid, RGB in uint8
    boxes      (n, B, 5)      left, top, right, bottom as fractions of the image, and the class (-1 pads)
    features   (n, D, h, w)   the last convolutional features of `features.model`
    tokens     (n, D, h, w)   the patch features of `backbone.model`
    """

    def __init__(
        self,
        layers: Mapping[str, Tensor],
        models: Mapping[str, Tensors] | None = None,
        training: bool = False,
        rows: Tensor | slice = slice(None),
    ) -> None:
        self.models = models or {}
        self.training = training  # whether the models were fitted on these images
        self.layers, self._rows = layers, rows  # `layers` is before `rows` are taken

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.layers:
            raise KeyError(f"There is no layer {name!r} here, only {sorted(self.layers)}. Ask for it with @needs.")
        if name not in self._memo:
            self._memo[name] = self.layers[name][self._rows]
        return self._memo[name]

    def __contains__(self, name: str) -> bool:
        return name in self.layers

    def __len__(self) -> int:
        return len(self._indices())

    def _indices(self) -> Tensor:
        return torch.arange(len(next(iter(self.layers.values()))))[self._rows]

    def take(self, rows: Tensor | slice) -> "Scenes":
        """Some of these images. A layer is gathered only when it is read."""
        whole = isinstance(self._rows, slice) and self._rows == slice(None)
        return Scenes(self.layers, self.models, self.training, rows if whole else self._indices()[rows])

    def chunks(self, size: int) -> list["Scenes"]:
        return [self.take(slice(start, start + size)) for start in range(0, len(self), size)]


@dataclass(frozen=True, eq=False)
class Shots(Memo):
    """The selected images that one new viewer has looked at, and their maps of them."""

    scenes: Scenes
    gaze: Tensor  # (C, H, W), each summing to 1


@dataclass(frozen=True, kw_only=True)
class Fit:
    """A method's answer for one viewer: `predict(targets)` gives (n, H, W), before the finishing step."""

    predict: Callable[[Scenes], Tensor]
    neighbours: int | None = None
    fallback: bool = False
    similarity: Tensor | None = None  # (P,) Eq. 6
    traits: dict[str, float] = field(default_factory=dict)  # what was learned about the viewer, for the report


@dataclass(frozen=True, eq=False)
class Weighted:
    """A prediction that is a weighted sum of basis maps. Those that share `bases` are scored in one product."""

    bases: Callable[..., Tensor]  # (targets, *arguments) -> (n, K, H, W)
    weights: Tensor  # (K,)
    arguments: tuple[Any, ...] = ()

    def __call__(self, targets: Scenes) -> Tensor:
        return torch.einsum("k,nkhw->nhw", self.weights, targets.derived(self.bases, *self.arguments))


def _alone(targets: Scenes, name: str) -> Tensor:
    return targets[name][:, None]


def from_layer(name: str) -> Weighted:
    """The prediction that is one layer of maps, as it stands."""
    return Weighted(_alone, torch.ones(1), (name,))


UNIVERSAL = from_layer("usm")

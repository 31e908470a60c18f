"""What a method or a strategy may know, and what it returns.

Shapes throughout `core`: n images, P pool viewers, C shots, K bases, and an H × W grid.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

Tensors = dict[str, Tensor]
T = TypeVar("T")
CHUNK_IMAGES, CHUNK_MAPS = 16, 1000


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
    paths      (n, P, V, L, 3)  the pool's V viewings as scanpaths (core/scanpaths.py); absent where `gaze` is
    viewed     (n, P)         comes with `gaze` and `paths`: False where the trial is missing
    predicted  (n, P, H, W)   Eq. 2, the network's map for each pool viewer
    pixels     (n, 3, H, W)   the image on the grid, RGB in uint8
    boxes      (n, B, 5)      left, top, right, bottom as fractions of the image, and the class (-1 pads)
    features   (n, D, h, w)   the last convolutional features of `features.model`
    tokens     (n, D, h, w)   the patch features of `backbone.model`
    """

    def __init__(
        self,
        layers: Mapping[str, Any],  # tensors, or whatever gives one for `layer[rows]`
        models: Mapping[str, Tensors] | None = None,
        training: bool = False,
        rows: Tensor | slice = slice(None),
    ) -> None:
        self.models = models or {}
        self.training = training  # whether the models were fitted on these images
        self.layers, self._rows = layers, rows  # `layers` is before `rows` are taken
        self._taken: Tensors = {}
        self._original: Scenes | None = None

    def __getitem__(self, name: str) -> Tensor:
        if name not in self.layers:
            raise KeyError(f"There is no layer {name!r} here, only {sorted(self.layers)}. Ask for it with @needs.")
        if name not in self._taken:
            taken = self._original[name] if self._original is not None else self.layers[name][self._rows]
            self._taken[name] = taken if self._original is None else taken.clone()
        return self._taken[name]

    def __repr__(self) -> str:
        layers = ", ".join(name for name in self.layers if name != "index")
        return f"Scenes({len(self)} images; layers: {layers or 'none'}; models: {', '.join(self.models) or 'none'})"

    def copy(self) -> "Scenes":
        """The same images, with layers that may be changed in place. Each is copied when it is first read."""
        copied = Scenes(self.layers, self.models, self.training, self._rows)
        copied._original, copied._memo = self, self._memo
        return copied

    def __contains__(self, name: str) -> bool:
        return name in self.layers

    def __len__(self) -> int:
        return len(self._indices())

    def _indices(self) -> Tensor:
        return torch.arange(len(next(iter(self.layers.values()))))[self._rows]

    def take(self, rows: Tensor | slice) -> "Scenes":
        """Some of these images. A layer is gathered only when it is read."""
        whole = isinstance(self._rows, slice) and self._rows == slice(None)
        taken = Scenes(self.layers, self.models, self.training, rows if whole else self._indices()[rows])
        return taken if self._original is None else taken.copy()

    def chunks(self, size: int | None = None) -> Iterator["Scenes"]:
        """A few images at a time: by default, so few that their maps of every pool viewer are small."""
        viewers = self.layers["viewed"].shape[1] if "viewed" in self else 1
        size = size or max(1, min(CHUNK_IMAGES, CHUNK_MAPS // viewers))
        return (self.take(slice(start, start + size)) for start in range(0, len(self), size))


@dataclass(frozen=True, eq=False, repr=False)
class Shots(Memo):
    """The selected images that one new viewer has looked at, and their maps of them."""

    scenes: Scenes
    gaze: Tensor  # (C, H, W), each summing to 1
    _each: Callable[..., list] | None = None  # `each`, sharing its work with the sweep's other new viewers
    _paths: Tensor | None = None

    @property
    def paths(self) -> Tensor:
        """(C, V, L, 3): each viewing of each shot, as a scanpath."""
        if self._paths is None and len(self.gaze):
            raise KeyError('These shots have no paths. Ask for "paths" in @needs, or in a @model that it lists.')
        return torch.zeros(0, 1, 1, 3) if self._paths is None else self._paths

    def each(self, function: Callable[..., Any], *arguments: Any) -> list:
        """A result for each shot. `function(one image, some viewers' maps of it, *arguments)` gives one a map."""
        if self._each:
            return self._each(function, *arguments)
        pairs = zip(self.scenes.chunks(1), self.gaze, strict=True)
        return [function(image, gaze[None], *arguments)[0] for image, gaze in pairs]

    def __repr__(self) -> str:
        return f"Shots(gaze {tuple(self.gaze.shape)}, {self.scenes})"

    def copy(self) -> "Shots":
        paths = None if self._paths is None else self._paths.clone()
        copied = Shots(self.scenes.copy(), self.gaze.clone(), _paths=paths)
        vars(copied)["_memo"] = self._memo
        return copied


@dataclass(frozen=True, kw_only=True, repr=False)
class Fit:
    """A method's answer for one viewer: `predict(targets)` gives (n, H, W), before the finishing step.

    A sweep never calls `draws` or `tastes`. With them, a study can describe the viewer, and give intervals.
    """

    predict: Callable[[Scenes], Tensor]
    neighbours: int | None = None
    fallback: bool = False
    similarity: Tensor | None = None  # (P,) Eq. 6
    traits: dict[str, float] = field(default_factory=dict)  # what was learned about the viewer, for the report
    # (n, S, H, W): maps that could each be the viewer's true one, such as a posterior's. A draw spans all images.
    draws: Callable[[Scenes], Tensor] | None = None
    # (n, F, h, w): how much each place has of the few image features that a viewer may favour.
    tastes: Callable[[Scenes], Tensor] | None = None
    # (targets, S) -> (n, 1 + S, L, 3): the typical scanpath on each image, and then S samples.
    scanpaths: Callable[[Scenes, int], Tensor] | None = None
    # (targets, paths so far (n, S, L, 3)) -> (n, S, H, W): where each path's next fixation will be.
    next_fixation: Callable[[Scenes, Tensor], Tensor] | None = None

    def __repr__(self) -> str:
        return f"Fit(neighbours={self.neighbours}, fallback={self.fallback}, {len(self.traits)} traits)"


@dataclass(frozen=True, eq=False)
class Weighted:
    """A prediction that is a weighted sum of basis maps. Those that share `bases` are scored in one product."""

    bases: Callable[..., Tensor]  # (targets, *arguments) -> (n, K, H, W)
    weights: Tensor  # (K,)
    arguments: tuple[Any, ...] = ()

    def __call__(self, targets: Scenes) -> Tensor:
        bases = torch.as_tensor(targets.derived(self.bases, *self.arguments))
        return torch.einsum("k,nkhw->nhw", torch.as_tensor(self.weights).to(bases), bases)


def _alone(targets: Scenes, name: str) -> Tensor:
    return targets[name][:, None]


def from_layer(name: str) -> Weighted:
    """The prediction that is one layer of maps, as it stands."""
    return Weighted(_alone, torch.ones(1), (name,))


UNIVERSAL = from_layer("usm")

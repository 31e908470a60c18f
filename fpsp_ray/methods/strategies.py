"""Which images a new viewer should look at. Each strategy ranks the training images, best first.

The images are in name order and every sort is stable, so ties break by name.
"""

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.declarations import layer, needs
from fpsp_ray.core.maps import pool_mean
from fpsp_ray.core.scenes import Scenes
from fpsp_ray.core.settings import Settings


@layer("gaze")
def variance(scenes: Scenes, settings: Settings) -> Tensor:
    """(n, H, W): how much the pool's maps differ at each cell. Eq. 4, and the inner sum of Eq. 3."""

    def spread(gaze: Tensor, viewed: Tensor) -> Tensor:
        deviations = (gaze - pool_mean(gaze, viewed)[:, None]) * viewed[..., None, None]
        return pool_mean(deviations.square_(), viewed)

    return torch.cat([spread(chunk["gaze"], chunk["viewed"]) for chunk in scenes.chunks()])


def _cover(low: Tensor, high: Tensor, cells: int) -> Tensor:
    """(..., cells): each cell's share of the span from `low` to `high`, so that a box may cut through cells."""
    edges = torch.linspace(0, 1, cells + 1)
    overlap = (torch.minimum(high[..., None], edges[1:]) - torch.maximum(low[..., None], edges[:-1])).clamp_min(0)
    return overlap / overlap.sum(-1, keepdim=True).clamp_min(1e-12)


def object_variance(variances: Tensor, boxes: Tensor) -> Tensor:
    """Eq. 3 and 5: (n,), the sum over classes of the largest mean variance in one of that class's boxes."""
    left, top, right, bottom, kind = boxes.unbind(-1)
    down, across = _cover(top, bottom, variances.shape[1]), _cover(left, right, variances.shape[2])
    per_box = ((down @ variances) * across).sum(-1) * (kind >= 0)
    kinds, numbered = kind.unique(return_inverse=True)
    return torch.zeros(len(boxes), len(kinds)).scatter_reduce_(1, numbered, per_box, "amax").sum(1)


def _highest_first(scores: Tensor) -> Tensor:
    return scores.argsort(descending=True, stable=True)


@needs(variance, "boxes", title="AIS")
def ais(train: Scenes, settings: Settings) -> Tensor:
    """Adaptive image selection: many kinds of object on which people disagree."""
    return _highest_first(object_variance(train["variance"], train["boxes"]))


@needs(variance, title="ISPSM")
def ispsm(train: Scenes, settings: Settings) -> Tensor:
    """The images on which people disagree most, with no regard to objects."""
    return _highest_first(train["variance"].mean((1, 2)))


@needs("features", title="ISVF")
def isvf(train: Scenes, settings: Settings) -> Tensor:
    """The images whose pooled features have the lowest mean cosine similarity to the other images'."""
    directions = torch.nn.functional.normalize(train["features"].mean((2, 3), dtype=torch.float32))
    return _highest_first(-(directions * (directions.sum(0) - directions)).sum(1))


@needs(reads=("seed", "draw"))
def random(train: Scenes, settings: Settings) -> Tensor:
    # The last word keeps draw 0 apart from the stream that made the split.
    return torch.from_numpy(np.random.default_rng([settings.seed, settings.draw, 1]).permutation(len(train)))

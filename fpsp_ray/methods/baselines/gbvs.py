"""Harel, Koch and Perona, "Graph-based visual saliency", NIPS 2006, with the constants of their toolbox.

Both of its Markov chains are reversible, so each equilibrium has a closed form and nothing is iterated.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.maps import normalise, resize
from fpsp_ray.methods.baselines.early import (
    faded,
    fitted,
    opponents,
    orientations,
    pyramid,
    scaled,
    smoothed,
    unit_range,
)

SIDE, LEVELS = 320, 3  # a half, a quarter and an eighth of 640 pixels
MAP_SIDE = 32
ACTIVATION_SIGMA, CONCENTRATION_SIGMA = 0.15, 0.06  # fractions of the map's mean side
BLUR = 0.02


@lru_cache(maxsize=8)
def closeness(height: int, width: int, fraction: float) -> Tensor:
    """The paper's F between every two cells."""
    cells = torch.cartesian_prod(torch.arange(height), torch.arange(width))
    exponent = (cells[:, None] - cells).square().sum(-1) / (2 * (fraction * (height + width) / 2) ** 2)
    return torch.exp(-exponent.clamp_max(30))  # smaller weights would be denormal, and slow


def activate(feature: Tensor) -> Tensor:
    """The equilibrium of edges |M(i) − M(j)|·F(i, j). They are symmetric, so it is each node's total weight."""
    values = feature.flatten()
    edges = (values[:, None] - values).abs_().mul_(closeness(*feature.shape, ACTIVATION_SIGMA))
    return normalise(edges.sum(1).view_as(feature))


def concentrate(activation: Tensor) -> Tensor:
    """The equilibrium of edges A(j)·F(i, j), which by detailed balance is A(i)·Σ A(j)·F(i, j)."""
    nearby = activation.flatten(-2) @ closeness(*activation.shape[-2:], CONCENTRATION_SIGMA)
    return normalise(activation * nearby.view_as(activation))


def gbvs_map(image: np.ndarray) -> Tensor:
    height, width = fitted(image.shape[:2], MAP_SIDE)
    summed = torch.zeros(height, width)
    for level in pyramid(opponents(scaled(image, SIDE)), LEVELS):
        features = unit_range(resize(torch.cat([level, orientations(level[0])]), (height, width)))
        maps = concentrate(torch.stack([activate(feature) for feature in features]))
        summed += maps[0] + maps[1:3].mean(0) + maps[3:].mean(0)  # intensity, colour and orientation weigh the same
    return smoothed(faded(summed), BLUR)

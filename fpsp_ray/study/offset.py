"""A recording's constant offset: the one shift that best lays a participant's maps over the pool's.

Offsets are in σ, to the right and down. A σ is as long on the screen for every image, as a tracker's error is.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from fpsp_ray.core.maps import normalise, standardise

REACH = 3  # σ that are searched each way
TRIED = torch.linspace(-REACH, REACH, 4 * REACH + 1)
FINE = torch.linspace(-REACH, REACH, 40 * REACH + 1)
FEWEST_IMAGES = 3  # for an interval
RESAMPLES = 200


def templates(pool: Tensor) -> Tensor:
    """What gaze is held against. The root makes a place that few look at count nearly as much as a hotspot."""
    return standardise(pool.sqrt())


def _shifter(cells: int, by: Tensor) -> Tensor:
    """(..., cells, cells): moves a row `by` (...) cells, with cubic interpolation. Its end values continue outside."""
    sources = (torch.arange(cells) - by[..., None]).clamp(0, cells - 1)
    gap = (sources[..., None] - torch.arange(cells)).abs().clamp_max(2)
    return torch.where(gap < 1, (1.5 * gap - 2.5) * gap**2 + 1, ((2.5 - 0.5 * gap) * gap - 4) * gap + 2)


def moved(maps: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """Maps (..., H, W) moved by so many cells, which broadcast with the leading dimensions. They still sum to 1."""
    shifted = _shifter(maps.shape[-2], down) @ (maps @ _shifter(maps.shape[-1], across).mT)
    return normalise(shifted.clamp_min(0))


def matches(own: Tensor, wanted: Tensor, scale: Tensor) -> Tensor:
    """(T, down, across): each template's mean under one map, with every offset of `TRIED` undone.

    `scale` (2,) is the cells in a σ, along x and y.
    """
    return torch.einsum("thw,dahw->tda", wanted, moved(own, -TRIED * scale[0], -TRIED[:, None] * scale[1]))


def estimate(own: Tensor, pool: Tensor, scales: Tensor) -> tuple[Tensor, Tensor | None]:
    """The offset (2,) and its 95% margins (2,), by a bootstrap over the images. Maps are (C, H, W)."""
    coarse = torch.stack(list(map(matches, own, templates(pool)[:, None], scales)))
    fine = functional.interpolate(coarse, (len(FINE), len(FINE)), mode="bicubic", align_corners=True).flatten(1)

    count = len(own)
    resampled = torch.randint(count, (RESAMPLES, count), generator=torch.Generator().manual_seed(0))
    weights = torch.cat([torch.ones(1, count), functional.one_hot(resampled, count).sum(1)])
    best = (weights @ fine).argmax(1)
    offsets = torch.stack([FINE[best % len(FINE)], FINE[best // len(FINE)]], 1)
    if count < FEWEST_IMAGES:
        return offsets[0], None
    from scipy.special import stdtrit  # slow to import

    return offsets[0], offsets[1:].std(0) * math.sqrt(count / (count - 1)) * float(stdtrit(count - 1, 0.975))

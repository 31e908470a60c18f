"""From fixations to maps, and the finishing step that every prediction goes through."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

EPSILON = 2.2204e-16  # that of the MIT benchmark's KLdiv
LEAST = 1e-30  # where a map is clipped: just above 0, so that one with nothing left becomes uniform
FLAT = 1e-6  # a map whose standard deviation is under this share of its mean is constant, but for rounding
# Cutting the tails keeps denormal numbers, which are very slow, out of every later product.
TAIL_SIGMAS = 6
BLOCK_FIXATIONS = 8192


def _bells(centres: Tensor, sigmas: Tensor, cells: int) -> Tensor:
    squares = (
        ((torch.arange(cells, device=centres.device) + 0.5) / cells - centres[..., None])
        .div_(sigmas[..., None])
        .square_()
    )
    bells = squares.clamp_(max=2 * TAIL_SIGMAS**2).mul_(-0.5).exp_()
    return torch.threshold_(bells, math.exp(-0.5 * TAIL_SIGMAS**2), 0)


def render(trial: Tensor, points: Tensor, sigmas: Tensor, shape: tuple[int, int]) -> Tensor:
    """A Gaussian on every fixation: (trials, H, W), each summing to 1, or all zero for a trial without fixations.

    `trial` (F,) numbers each fixation's trial. `points` (F, 2) and `sigmas` (trials, 2) are x and y as fractions of
    the image, so that images of any size share one grid.
    """
    counts = torch.bincount(trial, minlength=len(sigmas))
    starts = counts.cumsum(0) - counts
    points = points[trial.argsort(stable=True)]
    maps = torch.zeros(len(sigmas), *shape)
    # Trials of equal length stack without padding, and a Gaussian is an outer product.
    for count in counts[counts > 0].unique().tolist():
        for trials in (counts == count).nonzero()[:, 0].split(max(1, BLOCK_FIXATIONS // count)):
            block = points[starts[trials, None] + torch.arange(count)]
            across = _bells(block[..., 0], sigmas[trials, :1], shape[1])
            down = _bells(block[..., 1], sigmas[trials, 1:], shape[0])
            maps[trials] = normalise(down.mT @ across)
    return maps


def as_floats(values: Any) -> Tensor:
    """What a method gave, be it an array, a list or any tensor, as a plain float32 tensor on the CPU."""
    if isinstance(values, Tensor):
        return values.detach().to("cpu", torch.float32)
    return torch.from_numpy(np.array(values, np.float32, order="C"))


def normalise(maps: Tensor) -> Tensor:
    """Each map scaled to sum to 1. An all-zero map stays so."""
    return maps / maps.sum((-2, -1), keepdim=True).clamp_min(torch.finfo(maps.dtype).tiny)


def standardise(maps: Tensor) -> Tensor:
    """Each map with mean 0 and length 1, so that a dot product is a correlation. A constant map becomes zero."""
    flat = maps.flatten(-2)
    centred = flat - flat.mean(-1, keepdim=True)
    varies = flat.amax(-1, keepdim=True) > flat.amin(-1, keepdim=True)
    return (centred * torch.where(varies, 1 / centred.norm(dim=-1, keepdim=True), 0)).view_as(maps)


def pool_mean(gaze: Tensor, viewed: Tensor) -> Tensor:
    """The mean of the recorded maps (n, P, H, W), as (n, H, W). A missing trial's map is zero and is not counted."""
    return gaze.sum(1) / viewed.sum(1).clamp_min(1)[:, None, None]


def finish(maps: Tensor, floor: float) -> Tensor:
    """Clip at 0, normalise, and mix in `floor` of the uniform map. With ε added, every cell has a logarithm."""
    maps = maps.clamp_min(LEAST)
    scale = maps.sum((-2, -1), keepdim=True).reciprocal() * (1 - floor)
    return (maps * scale).add_(floor / (maps.shape[-2] * maps.shape[-1]) + EPSILON)


def resize(maps: Tensor, shape: tuple[int, int]) -> Tensor:
    """Maps (..., h, w) stretched over `shape`."""
    flat = maps.reshape(-1, 1, *maps.shape[-2:]).float()
    resized = torch.nn.functional.interpolate(flat, shape, mode="bilinear", antialias=True)
    return resized.view(*maps.shape[:-2], *shape)


def bilinear(maps: Tensor, shape: tuple[int, int]) -> Tensor:
    """`interpolate` on (n, C, h, w), with a gradient that is the same every time. On CUDA, torch's own is not."""
    return torch.nn.functional.interpolate(maps, shape, mode="bilinear") if maps.is_cpu else _by_products(maps, shape)


def _by_products(maps: Tensor, shape: tuple[int, int]) -> Tensor:
    def stretching(cells: int, to: int) -> Tensor:
        identity = torch.eye(cells, dtype=maps.dtype, device=maps.device)
        return torch.nn.functional.interpolate(identity[None], to, mode="linear")[0]

    return stretching(maps.shape[-2], shape[0]).T @ maps @ stretching(maps.shape[-1], shape[1])


def blur(maps: Tensor, sigma: float) -> Tensor:
    """Maps (..., H, W) under a Gaussian of `sigma` cells, with nothing beyond the edges."""

    def kernel(cells: int) -> Tensor:
        centres = (torch.arange(cells, device=maps.device) + 0.5) / cells
        bells = _bells(centres, torch.full_like(centres, sigma / cells), cells)
        return (bells / (sigma * math.sqrt(2 * math.pi))).to(maps)

    return kernel(maps.shape[-2]) @ maps @ kernel(maps.shape[-1])


def plane(shape: torch.Size) -> Tensor:
    """(3, H, W): one, x and y, with the image's edges at ±1."""
    y, x = torch.meshgrid(*((torch.arange(side) + 0.5) * 2 / side - 1 for side in shape[-2:]), indexing="ij")
    return torch.stack([torch.ones_like(x), x, y])


def slopes(maps: Tensor) -> tuple[Tensor, Tensor]:
    """The change per cell along x and along y. Five points, as three flatten a peak this narrow by a tenth."""

    def stencil(cells: int) -> Tensor:
        eye, at = torch.eye(cells), torch.arange(cells)
        back2, back1, on1, on2 = (eye[(at + step).clamp(0, cells - 1)] for step in (-2, -1, 1, 2))
        return (8 * (on1 - back1) - (on2 - back2)) / 12

    return maps @ stencil(maps.shape[-1]).T, stencil(maps.shape[-2]) @ maps

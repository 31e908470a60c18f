"""From fixations to maps, and the finishing step that every prediction goes through."""

import math

import torch
from torch import Tensor

EPSILON = 2.2204e-16  # that of the MIT benchmark's KLdiv
# Cutting the tails keeps denormal numbers, which are very slow, out of every later product.
TAIL_SIGMAS = 6
BLOCK_FIXATIONS = 8192


def _bells(centres: Tensor, sigmas: Tensor, cells: int) -> Tensor:
    squares = ((torch.arange(cells) + 0.5) / cells - centres[..., None]).div_(sigmas[..., None]).square_()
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


def finish(maps: Tensor, floor: float, out: Tensor | None = None) -> Tensor:
    """Clip at 0, normalise, and mix in `floor` of the uniform map. With ε added, every cell has a logarithm."""
    maps = torch.clamp_min(maps, 1e-30, out=out)  # just above 0, so that a map with nothing left becomes uniform
    scale = maps.sum((-2, -1), keepdim=True).reciprocal_().mul_(1 - floor)
    return maps.mul_(scale).add_(floor / (maps.shape[-2] * maps.shape[-1]) + EPSILON)


def resize(maps: Tensor, shape: tuple[int, int]) -> Tensor:
    """Maps (..., h, w) stretched over `shape`."""
    flat = maps.reshape(-1, 1, *maps.shape[-2:]).float()
    resized = torch.nn.functional.interpolate(flat, shape, mode="bilinear", antialias=True)
    return resized.view(*maps.shape[:-2], *shape)


def blur(maps: Tensor, sigma: float) -> Tensor:
    """Maps (..., H, W) under a Gaussian of `sigma` cells, with nothing beyond the edges."""

    def kernel(cells: int) -> Tensor:
        bells = _bells((torch.arange(cells) + 0.5) / cells, torch.tensor(sigma / cells), cells)
        return (bells / (sigma * math.sqrt(2 * math.pi))).to(maps)

    return kernel(maps.shape[-2]) @ maps @ kernel(maps.shape[-1])

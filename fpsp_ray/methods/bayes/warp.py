"""Small displacements of maps: an affine warp, and the warps that bring a pool of viewers into line."""

import torch
from torch import Tensor
from torch.nn import functional

from fpsp_ray.core.maps import normalise, plane, slopes, standardise
from fpsp_ray.core.scenes import Scenes
from fpsp_ray.methods.bayes.trials import trials

ALIGNMENT_ROUNDS = 2
ALIGNMENT_RIDGE = 0.2  # about two images' evidence, so that a viewer with few trials is hardly moved


def warp(maps: Tensor, moves: Tensor) -> Tensor:
    """Eq. B2: maps (t, H, W), each moved by its `moves` (t, 2, 3), in cells along x and y for each term of `plane`."""
    cell = 2 / torch.tensor([[maps.shape[-1]], [maps.shape[-2]]])
    unmoved = torch.eye(3)[1:]
    sources = plane(maps.shape).flatten(1).T @ (unmoved - moves * cell).mT
    sources = sources.unflatten(1, maps.shape[1:])
    moved = functional.grid_sample(maps[:, None], sources, "bicubic", "border", align_corners=False)
    return normalise(moved[:, 0].clamp_min(0))


def alignment(train: Scenes) -> Tensor:
    """The `moves` (P, 2, 3) that best lay each viewer's maps over the others', by Gauss-Newton steps.

    They average to zero.
    """
    count = train["viewed"].shape[1]
    shared = train.take((train["viewed"].sum(1) > 1).nonzero()[:, 0])
    moves = torch.zeros(count, 2, 3)
    for _ in range(ALIGNMENT_ROUNDS):
        grams, scores = ALIGNMENT_RIDGE * torch.eye(6).repeat(count, 1, 1), torch.zeros(count, 6, 1)
        for viewers, maps in trials(shared):
            design, gap = _misalignment(warp(maps, moves[viewers]))
            grams[viewers] += design @ design.mT
            scores[viewers] += design @ gap.mT
        # The others move too, which closes their part of the gap.
        moves += torch.linalg.solve(grams, scores).view(count, 2, 3) * (1 - 1 / count)
        moves -= moves.mean(0)
    return moves


def _misalignment(maps: Tensor) -> tuple[Tensor, Tensor]:
    """For each of one image's maps: what the six moves do to the others' sum (t, 6, cells), and its gap from that."""
    own, others = standardise(maps)[:, None], standardise(maps.sum(0) - maps)[:, None]
    expected = others * (others * own).sum((2, 3), keepdim=True).clamp_min(0)
    design = torch.stack(slopes(expected), 1) * plane(maps.shape)
    return design.flatten(3).flatten(1, 2), (own - expected).flatten(2)

"""Small displacements of maps: their slopes, an affine warp, and the warps that bring a pool of viewers into line."""

import torch
from torch import Tensor
from torch.nn import functional

from fpsp_ray.core.maps import normalise, standardise

ALIGNMENT_ROUNDS = 2
ALIGNMENT_RIDGE = 0.2  # about two images' evidence, so that a viewer with few trials is hardly moved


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


def warp(maps: Tensor, moves: Tensor) -> Tensor:
    """Maps (n, P, H, W), each viewer's moved by `moves` (P, 2, 3): cells along x and y for each term of `plane`."""
    terms = plane(maps.shape)
    cell = 2 / torch.tensor([maps.shape[-1], maps.shape[-2]])
    sources = terms[1:].permute(1, 2, 0) - torch.einsum("pat,thw->phwa", moves, terms) * cell
    moved = functional.grid_sample(maps.transpose(0, 1), sources, "bicubic", "border", align_corners=False)
    return normalise(moved.transpose(0, 1).clamp_min(0))


def alignment(gaze: Tensor, viewed: Tensor) -> Tensor:
    """The `moves` that best lay each viewer's maps over the others', by Gauss-Newton steps. They average to zero."""
    moves = torch.zeros(gaze.shape[1], 2, 3)
    for _ in range(ALIGNMENT_ROUNDS):
        aligned = warp(gaze, moves)
        total = aligned.sum(1)
        for viewer, own in enumerate(aligned.unbind(1)):
            rows = viewed[:, viewer] & (viewed.sum(1) > 1)
            others, own = standardise((total - own)[rows, None]), standardise(own[rows, None])
            agreement = (others * own).sum((2, 3), keepdim=True).clamp_min(0)
            design = torch.cat([slope * plane(gaze.shape) for slope in slopes(others * agreement)], 1).flatten(2)
            gram = (design @ design.mT).sum(0) + ALIGNMENT_RIDGE * torch.eye(6)
            score = (design @ (own - others * agreement).flatten(2).mT).sum(0)
            # The others move too, which closes their part of the gap.
            moves[viewer] += torch.linalg.solve(gram, score).view(2, 3) * (1 - 1 / len(moves))
        moves -= moves.mean(0)
    return moves

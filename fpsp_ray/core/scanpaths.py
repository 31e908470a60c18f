"""Scanpaths as tensors.

A path is (L, 3): each fixation's x and y as fractions of the image, and its duration in seconds. Where paths are
stacked, the shorter ones end in rows of NaN.
"""

import zlib
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def lengths(paths: Tensor) -> Tensor:
    """The number of fixations in each path."""
    return paths[..., 0].isfinite().sum(-1)


def listed(paths: Tensor) -> Tensor:
    """Paths (..., L, 3) as (S, longest, 3), without the empty ones."""
    flat = paths.flatten(0, -3)
    counts = lengths(flat)
    return flat[counts > 0, : max(counts.tolist(), default=0)]


def padded(paths: Tensor, length: int) -> Tensor:
    return functional.pad(paths, (0, 0, 0, length - paths.shape[-2]), value=torch.nan)


def joined(parts: Sequence[Tensor]) -> Tensor:
    """`torch.cat` for stacks of paths of any lengths."""
    longest = max(part.shape[-2] for part in parts)
    return torch.cat([padded(part, longest) for part in parts])


def steps(paths: Tensor) -> tuple[Tensor, Tensor]:
    """Every fixation of paths (S, L, 3): the path before it (F, L, 3), and the fixation itself (F, 3)."""
    path, step = paths[..., 0].isfinite().nonzero().T
    is_earlier = torch.arange(paths.shape[1]) < step[:, None]
    return paths[path].where(is_earlier[..., None], torch.nan), paths[path, step]


def cells_of(fixations: Tensor, shape: Sequence[int]) -> Tensor:
    """The cell under each fixation (..., 3), counted row by row."""
    height, width = shape
    row = (fixations[..., 1] * height).long().clamp(0, height - 1)
    column = (fixations[..., 0] * width).long().clamp(0, width - 1)
    return row * width + column


def points_in(cells: Tensor, shape: Sequence[int], within: Tensor | float = 0.5) -> Tensor:
    """x and y (..., 2) of a point in each cell: by default, its middle."""
    height, width = shape
    corners = torch.stack([cells % width, cells // width], -1)
    return (corners + within) / torch.tensor([width, height])


def draw_cells(chances: Tensor, count: int, random: torch.Generator) -> Tensor:
    """(S, count): cells drawn in proportion to `chances` (S, cells). Several times as fast as `torch.multinomial`."""
    running = chances.cumsum(1)
    drawn = torch.rand(len(chances), count, generator=random) * running[:, -1:]
    return torch.searchsorted(running, drawn, right=True).clamp_max(chances.shape[1] - 1)


def random_for(values: Tensor, seed: int = 0) -> torch.Generator:
    """Random numbers that differ from image to image, and do not depend on which images are handled together."""
    return torch.Generator().manual_seed(zlib.crc32(values.numpy().tobytes(), seed))

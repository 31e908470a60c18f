"""Reading the pool's gaze. In a crowd most trials are missing, so only those that exist are kept."""

from collections.abc import Iterator

import torch
from torch import Tensor

from fpsp_ray.core.scenes import Scenes

# A block has a map for every viewer. Small ones reuse their memory, which is several times as fast.
BLOCK_IMAGES, BLOCK_MAPS = 4, 1000


def trials(scenes: Scenes) -> Iterator[tuple[Tensor, Tensor]]:
    """For each image, the t pool viewers who saw it (t,) and their maps (t, H, W)."""
    size = max(1, min(BLOCK_IMAGES, BLOCK_MAPS // scenes["viewed"].shape[1]))
    for start in range(0, len(scenes), size):
        # Scenes keep the layers that they have read, so each block gets its own, which is then dropped.
        block = scenes.take(slice(start, start + size))
        for maps, viewed in zip(block["gaze"], block["viewed"], strict=True):
            viewers = viewed.nonzero()[:, 0]
            yield viewers, maps.index_select(0, viewers)


def mean_maps(scenes: Scenes) -> Tensor:
    """(n, H, W): the pool's mean map of each image."""
    return torch.stack([maps.sum(0) / max(1, len(maps)) for _, maps in trials(scenes)])


def spaced(rows: Tensor, count: int) -> Tensor:
    """At most `count` of `rows`, from end to end: images with similar names tend to be similar."""
    count = min(count, len(rows))
    return rows[torch.arange(count) * len(rows) // max(1, count)]


def enough_images(scenes: Scenes, each: int) -> Scenes:
    """As many of the images as hold about `each` trials of a viewer, however sparse the design."""
    wanted = each / scenes["viewed"].float().mean()
    return scenes.take(spaced(torch.arange(len(scenes)), int(wanted)))

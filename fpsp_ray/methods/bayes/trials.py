"""Reading the pool's gaze. In a crowd most trials are missing, so only those that exist are kept."""

from collections.abc import Iterator

import torch
from torch import Tensor

from fpsp_ray.core.scenes import Scenes


def trials(scenes: Scenes) -> Iterator[tuple[Tensor, Tensor]]:
    """For each image, the t pool viewers who saw it (t,) and their maps (t, H, W)."""
    for block in scenes.chunks():
        for maps, viewed in zip(block["gaze"], block["viewed"], strict=True):
            viewers = viewed.nonzero()[:, 0]
            yield viewers, maps.index_select(0, viewers)


def spaced(rows: Tensor, count: int) -> Tensor:
    """At most `count` of `rows`, from end to end: images with similar names tend to be similar."""
    count = min(count, len(rows))
    return rows[torch.arange(count) * len(rows) // max(1, count)]


def enough_images(scenes: Scenes, each: int) -> Scenes:
    """As many of the images as hold about `each` trials of a viewer, however sparse the design."""
    wanted = each / scenes["viewed"].float().mean()
    return scenes.take(spaced(torch.arange(len(scenes)), int(wanted)))

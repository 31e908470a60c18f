"""What is known about one image before anyone's path begins: maps of its cells, each of about unit size."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fpsp_ray.core.maps import blur, normalise, plane, render, resize, slopes
from fpsp_ray.core.scanpaths import listed
from fpsp_ray.core.scenes import Scenes, Tensors

CONCEPTS = 16
BACKGROUND = 0.05  # of the uniform map, added before a logarithm
POOL_BLUR = 1.2  # cells
PREDICTED_SHARE = 0.4  # of the consensus, where there is also the pool's gaze
EARLY = 3  # a viewing's first so many fixations


@dataclass(frozen=True)
class Cues:
    """Each is (k, cells)."""

    shape: tuple[int, int]
    salience: Tensor  # the logarithm of the consensus first, and then other views of it
    offset: Tensor  # that logarithm's slopes, which move the map
    stretch: Tensor
    place: Tensor
    start: Tensor  # where viewings begin
    concepts: Tensor  # none without pixels

    @cached_property
    def looks(self) -> Tensor:
        """Each cell's concepts at length 1, so that a product is a likeness."""
        return torch.nn.functional.normalize(self.concepts, dim=0)


def _level(maps: Tensor) -> Tensor:
    return (maps * maps.shape[-2] * maps.shape[-1] + BACKGROUND).log()


def density(paths: Tensor, shape: tuple[int, int], sigma: float) -> Tensor:
    """(H, W): all the fixations of some paths, under a Gaussian of `sigma` cells."""
    points = paths[paths[..., 0].isfinite()][:, :2]
    sigmas = sigma / torch.tensor([shape[::-1]])
    return render(torch.zeros(len(points), dtype=torch.long), points, sigmas, shape)[0]


def cues(image: Scenes, fitted: Tensors, without: int | None = None) -> Cues:
    """`without` is a pool viewer who is being fitted as if new, so that their own gaze is no cue."""
    start = _level(fitted["start"])
    shape = start.shape[0], start.shape[1]
    if "paths" in image:
        paths = image["paths"][0]
        pool = listed(paths if without is None else paths[torch.arange(len(paths)) != without])
        consensus = density(pool, shape, POOL_BLUR)
        views = [density(pool[:, 1:EARLY], shape, 2 * POOL_BLUR)]
        if "saliency" in image:
            views.append(resize(image["saliency"][0], shape))
            consensus = torch.lerp(consensus, normalise(views[-1]), PREDICTED_SHARE)
    else:
        consensus, views = normalise(resize(image["usm"][0], shape)), []

    level = _level(consensus)
    wider = [_level(normalise(blur(consensus, sigma))) for sigma in (1.5, 4)]
    _, x, y = plane(level.shape)
    dx, dy = slopes(level)
    stacks = {
        "salience": [level, (level.square() - 4) / 4, *(wide - level for wide in wider), *map(_level, views)],
        "offset": [dx, dy],
        "stretch": [dx * x, dy * y, dx * y, dy * x],
        "place": [x, y, x * x, y * y, x * y, x**4, y**4],
        "start": [start, *slopes(start), x * x + y * y, level],
    }
    concepts = resize(image["concepts"][0, :CONCEPTS], shape) if "concepts" in image else torch.zeros(0, *shape)
    flat = {name: torch.stack(maps).flatten(1) for name, maps in stacks.items()}
    return Cues(shape, **flat, concepts=concepts.flatten(1))

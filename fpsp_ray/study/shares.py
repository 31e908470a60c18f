"""The share of gaze in a region, with a 95% interval. Three things are in doubt.

- The viewer, as the method's draws say.
- What the method cannot express of how people differ, which also keeps a pool from being the true average.
- The image: even the average viewer's map of a new one is a guess. Its error is taken from how that map missed the
  pool's gaze in like boxes of the training images.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from fpsp_ray.core.maps import resize
from fpsp_ray.study.reference import angle
from fpsp_ray.study.regions import Regions
from fpsp_ray.study.screens import Screens

TAILS = torch.tensor([0.025, 0.975])
UNEXPRESSED = 0.5  # of the spread between viewers; chosen on simulated ones
ALIKE = 400  # boxes
LEAST_ERROR = 0.25  # of the misses' variance is the map's own, however noisy the pool


def _covered(start: float, length: float, pixels: int, cells: int) -> Tensor:
    """How much of each cell lies in a span of pixels."""
    edges = torch.arange(pixels + 1).clamp(start, start + length)
    return resize(edges.diff()[None], (1, cells))[0]


def centred(draws: Tensor, estimate: Tensor) -> Tensor:
    """Draws (S, ...) about their estimate. Clipping each drawn map at 0 moves them all a little."""
    return draws - draws.mean(0) + estimate


def _errors(misses: Tensor, share: Tensor, area: Tensor) -> Tensor:
    """How far the truth lay from the average viewer's share in like boxes, as angles."""
    known = misses[:, :2].clamp_min(1e-6).log()
    gaps = (known - torch.stack([share, area]).clamp_min(1e-6).log()).square().sum(1)
    _, _, missed, noise = misses[gaps.argsort(stable=True)[:ALIKE]].T
    real = (1 - noise.square().mean() / missed.var().clamp_min(1e-12)).clamp_min(LEAST_ERROR)
    return missed.mean() + real.sqrt() * (missed - missed.mean())


def _bounds(name: str, estimate: Tensor, draws: Tensor | None = None) -> dict[str, float]:
    low, high = torch.full((2,), torch.nan) if draws is None else draws.quantile(TAILS)
    values = estimate, low.minimum(estimate), high.maximum(estimate)
    return {name + end: float(value) for end, value in zip(("", "_low", "_high"), values, strict=True)}


def _with_errors(shares: Tensor, errors: Tensor) -> Tensor:
    return (angle(shares[:, None]) + errors).clamp(0, torch.pi / 2).sin().square().flatten()


def shares(
    regions: Regions, screens: Screens, maps: Sequence[Tensor], draws: Sequence[Tensor], misses: Tensor | None
) -> list[dict[str, Any]]:
    """A row for each region. `maps` and `draws` are the person's and the average viewer's, on the image's grid.

    Without draws or misses, the bounds are NaN.
    """
    rows = []
    for name, (x, y, width, height) in regions.items():
        down = _covered(y, height, screens.size[1], screens.shape[0])
        across = _covered(x, width, screens.size[0], screens.shape[1])
        own, average = (one @ across @ down for one in maps)
        estimates, possible = {"share": own, "average": average, "difference": own - average}, {}
        if len(draws) == len(maps) and misses is not None:
            drawn, anyone = (one @ across @ down for one in draws)
            # Drawn anew, since a method's draws for two viewers may come from the same random numbers.
            others = torch.randint(len(anyone), (len(drawn),), generator=torch.Generator().manual_seed(0))
            unknown = UNEXPRESSED * (anyone - anyone.mean())[others]
            drawn = centred(drawn, own) + unknown
            # On a long page, a box errs as its share of a screenful does.
            along = down if screens.corners[-1][0] else across
            zoom = min((len(screens.corners) + 1) / 2, 1 / float(along.mean()))
            errors = _errors(misses, average * zoom, down.mean() * across.mean() * zoom)
            possible = {
                "share": _with_errors(drawn * zoom, errors) / zoom,
                "average": _with_errors((average + unknown) * zoom, errors) / zoom,
                "difference": drawn - average,
            }
        row: dict[str, Any] = {"region": name}
        for key, estimate in estimates.items():
            row |= _bounds(key, estimate, possible.get(key))
        rows.append(row)
    return rows

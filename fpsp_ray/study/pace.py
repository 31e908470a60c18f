"""How a participant's pace and saccades differ from the pool's, on the images that both saw."""

import math

import torch
from torch import Tensor

from fpsp_ray.core.scanpaths import listed

FEWEST_IMAGES = 3
SHORTEST = 0.01  # seconds, so that every duration has a logarithm
MEASURED = "fixations", "saccades"


def measured(paths: Tensor, sizes: Tensor) -> Tensor:
    """(C, 2): the mean logarithm of the durations and of the saccades' lengths in each image's paths (C, ..., L, 3)."""
    found = []
    for own, size in zip(map(listed, paths), sizes, strict=True):
        saccades = (own[..., :2].diff(dim=1) * size).norm(dim=2)
        found.append([own[..., 2].clamp_min(SHORTEST).log().nanmean(), saccades.clamp_min(1).log().nanmean()])
    return torch.tensor(found)


def sentences(own: Tensor, pool: Tensor) -> list[str]:
    """From `measured` of the participant, and of the pool."""
    from scipy.special import stdtrit  # slow to import

    said = []
    for gaps, what in zip((own - pool).T, MEASURED, strict=True):
        gaps = gaps[gaps.isfinite()]
        if len(gaps) < FEWEST_IMAGES:
            continue
        margin = float(stdtrit(len(gaps) - 1, 0.975) * gaps.std()) / math.sqrt(len(gaps))
        mean, low, high = (math.expm1(float(gaps.mean()) + side * margin) for side in (0, -1, 1))
        interval = f"95% interval {low:+.0%} to {high:+.0%}"
        way = "longer" if mean > 0 else "shorter"
        if low > 0 or high < 0:
            said.append(f"Their {what} are {abs(mean):.0%} {way} than the pool's ({interval}).")
        else:
            said.append(f"Their {what} are about as long as the pool's: {mean:+z.0%} ({interval}).")
    return said or [f"To compare their pace with the pool's takes gaze on {FEWEST_IMAGES} images."]

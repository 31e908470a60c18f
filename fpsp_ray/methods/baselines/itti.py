"""Itti, Koch and Niebur, "A model of saliency-based visual attention for rapid scene analysis", PAMI 1998."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from fpsp_ray.core.maps import resize
from fpsp_ray.methods.baselines.early import faded, opponents, orientations, pyramid, scaled, smoothed, unit_range

SIDE = 640  # at scale 0
CENTRES, DELTAS = (2, 3, 4), (3, 4)
MAP_SCALE = 4
LEAST_PEAK = 0.1
BLUR = 0.03  # not in the paper: the value of Harel's toolbox


def promote_peaks(maps: Tensor) -> Tensor:
    """The operator N on (k, h, w): each map in 0–1, times (1 − the mean of its other local maxima)²."""
    maps = unit_range(maps)
    # A faint slope breaks ties, so that a plateau counts as one maximum.
    tilted = maps.double() + torch.arange(maps[0].numel()).view_as(maps[0]) * 1e-12
    peaks = (tilted == max_pool2d(tilted, 3, 1, 1)) & (maps > LEAST_PEAK)
    others = ((maps * peaks).sum((1, 2)) - 1).relu() / (peaks.sum((1, 2)) - 1).clamp_min(1)
    return maps * (1 - others[:, None, None]).square()


def itti_map(image: np.ndarray) -> Tensor:
    # No centre is finer than scale 2, so the pyramid starts at scale 1.
    levels = pyramid(opponents(scaled(image, SIDE // 2)), max(CENTRES) + max(DELTAS))
    scales = {scale: torch.cat([level, orientations(level[0])]) for scale, level in enumerate(levels[1:], 2)}
    height, width = scales[MAP_SCALE].shape[1:]
    summed = torch.zeros(len(scales[MAP_SCALE]), height, width)
    for c in CENTRES:
        for delta in DELTAS:
            centre = scales[c]
            surround = resize(scales[c + delta], (centre.shape[1], centre.shape[2]))
            summed += resize(promote_peaks((centre - surround).abs()), (height, width))
    conspicuity = torch.stack([summed[0], summed[1:3].sum(0), promote_peaks(summed[3:]).sum(0)])
    return smoothed(faded(promote_peaks(conspicuity).mean(0)), BLUR)

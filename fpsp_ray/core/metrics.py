"""CC, Sim and KLdiv, as pysaliency's `CC`, `SIM` and `MIT_KLDiv` define them, on maps that sum to 1.

Maps are (..., H, W), and leading dimensions broadcast.
"""

import torch
from torch import Tensor

from fpsp_ray.core.maps import EPSILON, standardise


def cc(predicted: Tensor, truth: Tensor) -> Tensor:
    return (standardise(predicted) * standardise(truth)).sum((-2, -1))


def sim(predicted: Tensor, truth: Tensor) -> Tensor:
    return torch.minimum(predicted, truth).sum((-2, -1))


def kldiv(predicted: Tensor, truth: Tensor) -> Tensor:
    return (truth * torch.log(EPSILON + truth / predicted.clamp_min(EPSILON))).sum((-2, -1))

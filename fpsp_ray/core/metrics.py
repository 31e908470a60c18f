"""CC, Sim and KLdiv, as pysaliency's `CC`, `SIM` and `MIT_KLDiv` define them, on maps that sum to 1."""

import torch
from torch import Tensor

from fpsp_ray.core.maps import standardise

EPSILON = 2.2204e-16


def cc(predicted: Tensor, truth: Tensor) -> Tensor:
    return (standardise(predicted) * standardise(truth)).sum((-2, -1))


def sim(predicted: Tensor, truth: Tensor) -> Tensor:
    return torch.minimum(predicted, truth).sum((-2, -1))


def kldiv(predicted: Tensor, truth: Tensor) -> Tensor:
    return (truth * torch.log(EPSILON + truth / (predicted + EPSILON))).sum((-2, -1))


class Truth:
    """One viewer's maps of n images, with what every prediction's score needs from them worked out once."""

    def __init__(self, maps: Tensor) -> None:
        self.maps = maps.flatten(1)[:, None]  # (n, 1, cells)
        self.standard = standardise(maps).flatten(1)[:, None]
        self.entropy = -(self.maps * torch.log(self.maps + EPSILON)).sum(2)

    def score(self, predicted: Tensor, images: slice = slice(None)) -> Tensor:
        """CC, Sim and KLdiv (n, R, 3) of R predictions (n, R, H, W) for each of these images."""
        predicted, maps = predicted.flatten(2), self.maps[images]
        uniform = 1 / predicted.shape[2]
        scratch = predicted - uniform
        spread = scratch.norm(dim=2)
        # Normalising leaves a constant map one rounding error from uniform.
        varies = spread > 1e-6 * uniform**0.5
        correlation = torch.where(varies, (self.standard[images] @ scratch.mT)[:, 0] / spread, 0)
        intersection = torch.minimum(predicted, maps, out=scratch).sum(2)
        cross_entropy = -(maps @ torch.add(predicted, EPSILON, out=scratch).log_().mT)[:, 0]
        return torch.stack([correlation, intersection, cross_entropy - self.entropy[images]], 2)

"""CC, Sim and KLdiv, as pysaliency's `CC`, `SIM` and `MIT_KLDiv` define them, on maps that sum to 1."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fpsp_ray.core.maps import EPSILON, standardise


def log2(values: Tensor) -> Tensor:
    """In place. On some processors NumPy's is five times as fast as torch's."""
    if not values.is_cpu:
        return values.log2_()
    np.log2(array := values.numpy(), out=array)
    return values


def cc(predicted: Tensor, truth: Tensor) -> Tensor:
    return (standardise(predicted) * standardise(truth)).sum((-2, -1))


class Truth:
    """One viewer's maps (n, H, W), against which many predictions are scored.

    `sums` is the sweep's inner loop. It makes a few passes over one image's predictions while they are in the cache.
    """

    def __init__(self, maps: Tensor) -> None:
        self.maps, self.standard = maps.flatten(1), standardise(maps).flatten(1)
        self.entropy = -torch.linalg.vecdot(self.maps, log2(self.maps + EPSILON))

    def sums(self, image: int, predicted: Tensor, scratch: Tensor, out: Sequence[Tensor]) -> None:
        """Four sums, each into an `out` (R,), over R finished predictions (R, cells) of one image, which it spoils."""
        truth = self.maps[image]
        torch.sub(predicted, 1 / len(truth), out=scratch)
        torch.mv(scratch, self.standard[image], out=out[0])
        torch.linalg.vector_norm(scratch, dim=1, out=out[1])
        torch.sum(torch.minimum(predicted, truth, out=scratch), 1, out=out[2])
        torch.mv(log2(predicted), truth, out=out[3])

    def scores(self, sums: Tensor) -> Tensor:
        """CC, Sim and KLdiv (n, R, 3) from every image's sums (n, 4, R)."""
        covariance, spread, intersection, likelihood = sums.unbind(1)
        # Normalising leaves a constant map within a rounding error of uniform.
        correlation = torch.where(spread > 1e-6 / self.maps.shape[1] ** 0.5, covariance / spread, 0)
        return torch.stack([correlation, intersection, (-likelihood - self.entropy[:, None]) * math.log(2)], 2)

"""How well a viewer agrees with the others."""

import torch
from torch import Tensor

from fpsp_ray.core.metrics import cc


def with_the_others(gaze: Tensor, viewed: Tensor) -> Tensor:
    """(n, P): each map's CC with the mean of the other viewers' maps. NaN where either is missing."""
    image, viewer = (viewed & (viewed.sum(1, keepdim=True) > 1)).nonzero().T
    own = gaze[image, viewer]
    return torch.full(viewed.shape, torch.nan).index_put_((image, viewer), cc(gaze.sum(1)[image] - own, own))

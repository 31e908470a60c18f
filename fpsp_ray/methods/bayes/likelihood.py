"""What a recorded map says about a viewer's weights."""

import torch
from torch import Tensor

from fpsp_ray.methods.bayes.terms import BACKGROUND

# A count's variance grows with its mean. 1 is a Poisson likelihood and 0 is least squares, which is what CC rewards.
VARIANCE_POWER = 0.8
STRIDE = 2  # neighbouring cells of a blurred map repeat each other, so the likelihood reads a quarter of them


def whiten(maps: Tensor, consensus: Tensor) -> Tensor:
    """Eq. B7: maps (n, k, H, W) as (n, k, cells), scaled so that a viewer's noise is about as large in every cell."""
    m = consensus[:, None, ::STRIDE, ::STRIDE].flatten(2)
    scale = (m + BACKGROUND / consensus[0].numel()) ** (-VARIANCE_POWER / 2)
    scale = scale / (scale * m).norm(dim=2, keepdim=True).clamp_min(1e-6)
    return maps[..., ::STRIDE, ::STRIDE].flatten(2) * scale


def gram(design: Tensor) -> Tensor:
    """Eq. B8: each trial's G (n, K, K), from its whitened departures (n, K, cells)."""
    return design @ design.mT


def score(design: Tensor, consensus: Tensor, gaze: Tensor) -> Tensor:
    """Eq. B8: each trial's b (n, K), from the viewer's maps (n, H, W)."""
    residual = whiten((gaze - consensus)[:, None], consensus)
    return (design @ residual.mT)[..., 0].double()


def noise_variance(grams: Tensor, scores: list[Tensor]) -> Tensor:
    """Eq. B9, from each viewer's Gram matrix (V, K, K) and the scores of their trials.

    Cells are not independent, so it is read from how a viewer's scores vary between images, and not from residuals.
    """
    scatter = torch.cat([own - own.mean(0) for own in scores]).square().sum(0)
    noise = (scatter / grams.sum(0).diagonal()).nanmedian()
    return noise if noise > 1e-6 else torch.ones_like(noise)

"""NSS, AUC-Judd and information gain, as pysaliency defines them.

`hits` (..., H, W) counts the fixations in each cell, and leading dimensions broadcast. A trial without fixations
scores as chance does.
"""

import math

import torch
from torch import Tensor

from fpsp_ray.core.maps import EPSILON, standardise


def _at_fixations(values: Tensor, hits: Tensor) -> Tensor:
    return (values * hits).sum((-2, -1)) / hits.sum((-2, -1)).clamp_min(1)


def nss(predicted: Tensor, hits: Tensor) -> Tensor:
    """The mean z-score of the fixated cells."""
    return _at_fixations(standardise(predicted), hits) * math.sqrt(predicted.shape[-2] * predicted.shape[-1])


def information_gain(predicted: Tensor, baseline: Tensor, hits: Tensor) -> Tensor:
    """Bits per fixation above `baseline`."""
    return _at_fixations(torch.log2(predicted + EPSILON) - torch.log2(baseline + EPSILON), hits)


def auc_judd(predicted: Tensor, hits: Tensor) -> Tensor:
    """The ROC area of fixations against unfixated cells, with a threshold at each fixated value and no jitter."""
    # Sorting comes before broadcasting, so a map that several viewers share is sorted once.
    values, order = predicted.flatten(-2).contiguous().sort()
    first, last = torch.searchsorted(values, values), torch.searchsorted(values, values, right=True) - 1
    counts, order, first, last = torch.broadcast_tensors(hits.flatten(-2).to(values.dtype), order, first, last)
    counts = counts.gather(-1, order)
    running = counts.cumsum(-1)
    # An unfixated cell lies between two thresholds, and adds the mean of their hit rates: a strip of the trapezoid.
    missed_above = running.gather(-1, last)
    missed_at_thresholds = (running - counts).gather(-1, first) * (counts > 0)
    missed_below = missed_at_thresholds.cummax(-1).values.gather(-1, last)
    fixations, unfixated = running[..., -1], counts == 0
    pairs = fixations * unfixated.sum(-1)
    missed = ((missed_above + missed_below) * unfixated).sum(-1) / 2
    return torch.where(pairs > 0, 1 - missed / pairs, 0.5)

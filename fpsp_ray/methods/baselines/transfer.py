"""Baseline1 and Baseline2, in our reading: a patch draws the gaze that the viewer gave to patches like it.

A patch is one cell of the `features` layer. Its prediction is a kernel-weighted mean over the patches of the viewer's
C images. Neither method reads the USM, or anyone's gaze on the target.
"""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from fpsp_ray.core.declarations import needs
from fpsp_ray.core.scenes import Fit, Scenes, Shots
from fpsp_ray.core.settings import Settings

AXES = 128
NEIGHBOURS = 128
TEMPERATURE = 0.2  # of cosine similarity
REACH = 0.15  # Baseline2's σ, as a fraction of the image
BLOCK_PAIRS = 2**22


@needs("features", reads=("selection", "shots"), title="Baseline 1")
def baseline1(shots: Shots, settings: Settings) -> Fit:
    """By visual similarity alone."""
    return _fit(shots, reach=torch.inf)


@needs("features", reads=("selection", "shots"), title="Baseline 2")
def baseline2(shots: Shots, settings: Settings) -> Fit:
    """By visual similarity times nearness in the frame."""
    return _fit(shots, REACH)


def _fit(shots: Shots, reach: float) -> Fit:
    if not len(shots.gaze):
        return Fit(predict=_flat, fallback=True)
    height, width = shots.scenes["features"].shape[-2:]
    looked = adaptive_avg_pool2d(shots.gaze, (height, width)).flatten()
    return Fit(predict=partial(_carry, shots.scenes, looked, reach))


def _flat(targets: Scenes) -> Tensor:
    return torch.ones(len(targets), 1, 1)


def _carry(sources: Scenes, looked: Tensor, reach: float, targets: Scenes) -> Tensor:
    nearest, weights = targets.derived(_neighbours, sources, reach)
    return (looked[nearest] * weights).sum(-1)


def _patches(scenes: Scenes) -> Tensor:
    """(n, h·w, D), each of length 1."""
    return normalize(scenes["features"].flatten(2).mT.float(), dim=-1)


def _space(sources: Scenes) -> tuple[Tensor, Tensor, Tensor]:
    """The source patches' mean (D,) and main axes (D, A), and the patches as directions along those (C·h·w, A).

    Centring removes what all patches share, and a few axes make comparing every pair cheap.
    """
    patches = _patches(sources).flatten(0, 1)
    mean = patches.mean(0)
    centred = patches - mean
    # One round of subspace iteration. `torch.pca_lowrank` would draw from the global generator.
    mixtures = torch.randn(len(centred), min(AXES, *centred.shape), generator=torch.Generator().manual_seed(0))
    start = torch.linalg.qr(centred.T @ mixtures).Q
    axes = torch.linalg.qr(centred.T @ (centred @ start)).Q
    return mean, axes, normalize(centred @ axes, dim=-1)


def _neighbours(targets: Scenes, sources: Scenes, reach: float) -> tuple[Tensor, Tensor]:
    """Each target patch's best source patches and their weights, both (n, h, w, K), the same for every viewer."""
    mean, axes, known = sources.derived(_space)
    height, width = targets["features"].shape[-2:]
    places = torch.cartesian_prod(torch.arange(height) / height, torch.arange(width) / width)
    nearness = (-0.5 * ((places[:, None] - places) / reach).square().sum(-1)).repeat(1, len(sources))
    queries = normalize((_patches(targets) - mean) @ axes, dim=-1) / TEMPERATURE
    count = min(NEIGHBOURS, len(known))
    best = [
        (block @ known.T).add_(nearness).topk(count, sorted=False)
        for block in queries.split(max(1, BLOCK_PAIRS // nearness.numel()))
    ]
    scores, nearest = (torch.cat(parts).unflatten(1, (height, width)) for parts in zip(*best, strict=True))
    return nearest.int(), scores.softmax(-1)

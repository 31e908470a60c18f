"""FPSP's blend of similar viewers (Eq. 6–9), and its control with equal weights."""

import math

import torch
from torch import Tensor

from fpsp_ray.core.agreement import with_the_others
from fpsp_ray.core.declarations import Control, Input, model, needs
from fpsp_ray.core.maps import standardise
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import UNIVERSAL, Fit, Scenes, Shots, Tensors, Weighted
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.fpsp.training import predicted

POOL_MAPS = (
    Input(predicted, when=lambda settings: settings.blend.maps == "predicted"),
    Input("gaze", when=lambda settings: settings.blend.maps == "recorded"),
)
AGREEMENT_TRIALS = 30_000
EQUAL_WEIGHTS = Control("method", "uniform", "Similar viewers against all viewers", "uniform")


def pool_maps(scenes: Scenes) -> Tensor:
    """(n, P, H, W): the network's maps or, in the ablation without it, the recorded ones."""
    if "predicted" in scenes:
        return scenes["predicted"]
    # Where a pool viewer skipped the image, the universal map is all that is known of them.
    return torch.where(scenes["viewed"][..., None, None], scenes["gaze"], scenes["usm"][:, None])


def _correlations(image: Scenes, gaze: Tensor) -> Tensor:
    """(V, P): of some viewers' maps of one image with the pool's."""
    return standardise(gaze).flatten(1) @ standardise(pool_maps(image)[0]).flatten(1).T


def similarity(shots: Shots) -> Tensor:
    """Eq. 6: β (P,), the mean correlation over the shots. A missing trial is left out of it."""
    correlations = torch.stack(shots.each(_correlations))
    counted = torch.ones_like(correlations) if "predicted" in shots.scenes else shots.scenes["viewed"]
    return (correlations * counted).sum(0) / counted.sum(0).clamp_min(1)


@needs("usm", *POOL_MAPS, reads=("selection", "shots", "tau", "blend"), controls=(EQUAL_WEIGHTS,), title="FPSP")
def fpsp(shots: Shots, settings: Settings) -> Fit:
    if not len(shots.gaze):
        return Fit(predict=UNIVERSAL, neighbours=0, fallback=True)
    beta = shots.derived(similarity)
    chosen = beta > settings.tau  # Eq. 7
    if settings.blend.nearest:
        chosen[beta.argsort(descending=True, stable=True)[settings.blend.nearest :]] = False
    if not chosen.any():
        return Fit(predict=UNIVERSAL, neighbours=0, fallback=True, similarity=beta)
    weights = chosen * beta if settings.blend.weights == "beta" else chosen.float()
    blend = Weighted(pool_maps, weights / weights.sum())  # Eq. 8 and 9
    return Fit(predict=blend, neighbours=int(chosen.sum()), similarity=beta)


@needs(
    "usm",
    *POOL_MAPS,
    reads=("blend.maps",),
    title="Uniform",
    meaning="the blend of fpsp with an equal weight for every pool viewer, so it knows nothing of the new viewer",
)
def uniform(shots: Shots, settings: Settings) -> Fit:
    pool = pool_maps(shots.scenes).shape[1]
    return Fit(predict=Weighted(pool_maps, torch.full((pool,), 1 / pool)), neighbours=pool)


def _is_foretold(settings: Settings) -> bool:
    """Whether the network builds on a USM that is a model's prediction, and not the pool's gaze."""
    return settings.blend.maps == "predicted" and (settings.protocol == "unseen" or bool(settings.usm.folder))


@model("gaze", Input("usm", when=_is_foretold), reads=("blend.maps", "protocol", "usm"))
def agreement(train: Scenes, settings: Settings) -> Tensors:
    """Where β will lie, told from the pool alone: how each viewer correlates with what the blend would offer.

    The network's maps are close to the USM. Recorded maps are single viewers', and correlate less.
    """

    def correlate(chunk: Scenes) -> Tensor:
        gaze, viewed = chunk["gaze"], chunk["viewed"]
        if "usm" in chunk:
            return cc(chunk["usm"][:, None], gaze).where(viewed, torch.nan)
        if settings.blend.maps == "predicted":  # a new viewer is no part of the USM, so these are left out of it
            return with_the_others(gaze, viewed)
        own, others = standardise(gaze), viewed.sum(1, keepdim=True) - 1
        correlations = ((own.sum(1, keepdim=True) - own) * own).sum((2, 3)) / others
        return correlations.where(viewed & (others > 0), torch.nan)

    sample = train.take(slice(None, None, math.ceil(int(train["viewed"].sum()) / AGREEMENT_TRIALS)))
    correlations = torch.cat([correlate(chunk) for chunk in sample.chunks()])
    return {
        "range": correlations.nanquantile(torch.tensor([0.05, 0.95])).nan_to_num(0),
        "median": correlations.nanmean(0).nanmedian().nan_to_num(0),
    }

"""How viewers differ, from fitting pool viewers against the others. Images pass through a few at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from fpsp_ray.core.declarations import Input, Job, model
from fpsp_ray.core.maps import normalise
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.bayes.likelihood import gram, noise_variance, score, whiten
from fpsp_ray.methods.bayes.pool import AXES, viewer_axes, without
from fpsp_ray.methods.bayes.terms import CHUNK, Cues, cues, families, stack, with_consensus
from fpsp_ray.methods.bayes.traits import traits
from fpsp_ray.methods.bayes.trials import enough_images, spaced, trials
from fpsp_ray.methods.bayes.warp import alignment
from fpsp_ray.methods.concepts import concepts
from fpsp_ray.methods.hierarchy import population
from fpsp_ray.methods.readout import saliency
from fpsp_ray.methods.universal import is_seen, recorded_usm

TRIALS = 2400  # fitted in all; the prior gains nothing from more
MIN_TRIALS_EACH = 30  # where a viewer has that many
MAX_VIEWERS = 240  # each has a K × K matrix
# The families that correct the consensus for everyone, and so have a free mean.
SHARED = "spread", "curvature", "surround", "centre", "recorded", "predicted"
GROUPS = "shape", "offset", "space", "pool", "meaning"
READS = *(f"bayes.{group}" for group in GROUPS), "protocol", "usm"
IMAGE_INPUTS = (
    "usm",
    Input(concepts, when=lambda settings: settings.bayes.meaning, optional=True),
    Input(saliency, when=lambda settings: settings.bayes.meaning and is_seen(settings), optional=True),
)
POOL_INPUT = Input("gaze", when=lambda settings: settings.bayes.pool and is_seen(settings))


@model(*IMAGE_INPUTS, "gaze", reads=READS)
def prior(train: Scenes, settings: Settings, job: Job) -> Tensors:
    """All that the model learns from the pool.

    habit              (H, W)        the mean map of all images
    moves              (P, 2, 3)     A of Eq. B2
    axes               (P, AXES)     a of Eq. B5; where it is absent, each viewer is an axis
    trust, length      ()            t of Eq. B3, and the consensus's usual norm
    noise              ()            σ² of Eq. B9
    mean, covariance   (K,), (K, K)  μ and Σ of Eq. B11 and B13
    shift              (2,) or (0,)  which weights move the whole map
    trait:NAME         (K,)          what one unit of each weight adds to that trait
    """
    groups, seen = settings.bayes, is_seen(settings)
    viewers = train["viewed"].shape[1]
    each = max(MIN_TRIALS_EACH, TRIALS // viewers)
    images = enough_images(train, each)
    chosen = _chosen_trials(images["viewed"], each, seen)

    fitted = {"habit": recorded_usm(images, settings).mean(0)}
    if seen and groups.pool:
        fitted["moves"] = alignment(images)
        job.report(0.2)
        if viewers > AXES:
            fitted["axes"] = viewer_axes(train, fitted["moves"])
    job.report(0.3)
    fitted["trust"] = _trust(images, chosen, fitted, settings)
    job.report(0.4)
    fitted["length"] = _usual_length(images, fitted, settings)
    job.report(0.5)
    fitted |= _population(images, chosen, fitted, settings, lambda done: job.report(0.5 + 0.4 * done))
    fitted |= _trait_rows(images, fitted, settings)
    job.report(1)
    return fitted


def _chosen_trials(viewed: Tensor, each: int, seen: bool) -> Tensor:
    """(n, P): the trials to fit. They are at most `each` of a viewer, and about TRIALS in all."""
    usable = viewed & (viewed.sum(1, keepdim=True) > 1) if seen else viewed
    usual = usable.sum(0).clamp(1, each).float().mean()
    viewers = spaced(torch.arange(viewed.shape[1]), min(MAX_VIEWERS, math.ceil(TRIALS / usual)))
    chosen = torch.zeros_like(viewed)
    for viewer in viewers:
        chosen[spaced(usable[:, viewer].nonzero()[:, 0], each), viewer] = True
    return chosen


def _cues(images: Scenes, fitted: Tensors, settings: Settings) -> Iterator[Cues]:
    for chunk in images.chunks(CHUNK):
        yield cues(chunk, fitted, settings.bayes, is_seen(settings))


def _as_if_new(
    images: Scenes, chosen: Tensor, fitted: Tensors, settings: Settings
) -> Iterator[tuple[Tensor, Tensor, Cues]]:
    """The chosen trials in batches: their viewers (t,), their maps (t, H, W), and the cues that the others give."""
    seen = is_seen(settings)
    for rows in chosen.any(1).nonzero()[:, 0].split(CHUNK):
        if not len(rows):
            return
        chunk = images.take(rows)
        known = cues(chunk, fitted, settings.bayes, seen)
        totals, recorded = _totals_and_chosen(chunk, chosen[rows])
        for pairs, own in zip(chosen[rows].nonzero().split(CHUNK), recorded.split(CHUNK), strict=True):
            image, viewers = pairs.T.contiguous()
            others = known.take(image)
            if seen:
                others = replace(others, usm=normalise((totals[image] - own).relu()))
            if others.pool is not None:
                others = replace(others, pool=without(others.pool, viewers, own, fitted))
            yield viewers, own, others


def _totals_and_chosen(images: Scenes, chosen: Tensor) -> tuple[Tensor, Tensor]:
    """The sum of each image's recorded maps (n, H, W), and the chosen ones (t, H, W), image after image."""
    totals, kept = [], []
    for (viewers, maps), wanted in zip(trials(images), chosen, strict=True):
        totals.append(maps.sum(0))
        kept.append(maps[wanted[viewers]])
    return torch.stack(totals), torch.cat(kept)


def _trust(images: Scenes, chosen: Tensor, fitted: Tensors, settings: Settings) -> Tensor:
    """The predicted map's share of the consensus that best foretells a pool viewer."""
    shares = torch.linspace(0, 0.9, 10)
    total = torch.zeros(len(shares))
    if next(_cues(images, fitted, settings)).saliency is not None:
        for _, own, others in _as_if_new(images, chosen, fitted, settings):
            total += cc(others.consensus(shares[:, None, None, None]), own).sum(1)
    return shares[total.argmax()]


def _usual_length(images: Scenes, fitted: Tensors, settings: Settings) -> Tensor:
    lengths = [known.consensus(fitted["trust"]).flatten(1).norm(dim=1) for known in _cues(images, fitted, settings)]
    return torch.cat(lengths).median()


def _family_names(images: Scenes, fitted: Tensors, settings: Settings) -> list[str]:
    """The family of each of the K departures."""
    example = families(next(_cues(images, fitted, settings)), fitted, settings.bayes)
    return [name for name, parts in example.items() for part in parts for _ in range(part.shape[1])][1:]


def _population(
    images: Scenes, chosen: Tensor, fitted: Tensors, settings: Settings, report: Callable[[float], None]
) -> Tensors:
    """The noise, and the mean and covariance of the weights, from the evidence of the chosen trials."""
    names = _family_names(images, fitted, settings)
    present = chosen.any(0).nonzero()[:, 0]
    # A pool that shares no image has no evidence. It is fitted as two viewers without trials.
    grams = torch.zeros(max(2, len(present)), len(names), len(names), dtype=torch.float64)
    scores = [torch.zeros(0, len(names), dtype=torch.float64) for _ in grams]
    done, total = 0, int(chosen.sum())
    for viewers, own, others in _as_if_new(images, chosen, fitted, settings):
        maps = stack(others, fitted, settings.bayes)
        design = whiten(maps[:, 1:], maps[:, 0])
        rows = torch.searchsorted(present, viewers)
        grams.index_add_(0, rows, gram(design).double())
        for row, found in zip(rows.tolist(), score(design, maps[:, 0], own), strict=True):
            scores[row] = torch.cat([scores[row], found[None]])
        done += len(viewers)
        report(done / total)

    noise = noise_variance(grams, scores)
    family = torch.tensor([names.index(name) for name in names])
    shared = torch.tensor([name in SHARED for name in names], dtype=torch.bool)
    totals = torch.stack([own.sum(0) for own in scores])
    mean, covariance = population(grams / noise, totals / noise, family, shared)
    shift = torch.tensor([k for k, name in enumerate(names) if name == "shift"], dtype=torch.long)
    return {"noise": noise, "mean": mean, "covariance": covariance, "shift": shift}


def _trait_rows(images: Scenes, fitted: Tensors, settings: Settings) -> Tensors:
    average = with_consensus(fitted["mean"])
    found = [
        traits(stack(known, fitted, settings.bayes), average, known.concepts)
        for known in _cues(images, fitted, settings)
    ]
    return {f"trait:{name}": torch.cat([part[name] for part in found]).mean(0)[1:].double() for name in found[0]}

"""`method=bayes`: a viewer is the consensus plus weighted departures from it, under a prior learned from the pool.

Equations B1 to B15 are those of docs/beyond.md:

    B1, B3, B6   the map, the consensus and the departures   terms.py
    B2           aligning the pool                           warp.py
    B4, B5       the pool's terms                            pool.py
    B7 to B9     the likelihood                              likelihood.py
    B10 to B14   the prior's estimate, and the posterior     ../hierarchy.py, which prior.py feeds
    B15          choosing the images                         informative.py
"""

from functools import partial, reduce

import torch
from torch import Tensor

from fpsp_ray.core.declarations import Control, needs
from fpsp_ray.core.scenes import Fit, Scenes, Shots, Tensors, Weighted
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.bayes.likelihood import gram, score, whiten
from fpsp_ray.methods.bayes.prior import GROUPS, IMAGE_INPUTS, POOL_INPUT, READS, prior
from fpsp_ray.methods.bayes.terms import bases, with_consensus
from fpsp_ray.methods.bayes.traits import NAMED_CONCEPTS
from fpsp_ray.methods.hierarchy import posterior, posterior_draws
from fpsp_ray.methods.universal import is_seen

DRAWS = 400
CONTROLS = (
    Control("bayes.shift", False, "With and without the offset", "its maps without the offset", offset=True),
    Control("bayes.offset", False, "With and without any displacement", "its fit without displacement"),
)


def _evidence(image: Scenes, gaze: Tensor, groups: Settings, seen: bool) -> list[tuple[Tensor, Tensor]]:
    """Eq. B8's G and b for each of some viewers' maps of one image. G is the same for all."""
    maps = bases(image, groups, seen)
    design = whiten(maps[:, 1:], maps[:, 0])
    shared = gram(design)[0]
    return [(shared, own) for own in score(design, maps[:, 0], gaze)]


def _unshifted(weights: Tensor, fitted: Tensors) -> Tensor:
    """The same viewer, moved back by their mean offset over images. What varies with the image stays."""
    offsets, shift = torch.stack([fitted["trait:offset/x"], fitted["trait:offset/y"]]), fitted["shift"]
    return weights.index_add(0, shift, offsets[:, shift].pinverse() @ offsets @ (fitted["mean"] - weights))


def _draws(prediction: Weighted, total_gram: Tensor, targets: Scenes) -> Tensor:
    fitted = targets.models["prior"]
    doubts = posterior_draws(fitted["covariance"], total_gram / fitted["noise"], DRAWS).float()
    departures = targets.derived(bases, *prediction.arguments)[:, 1:]
    return prediction(targets)[:, None] + torch.einsum("sk,nkhw->nshw", doubts, departures)


def _tastes(targets: Scenes) -> Tensor:
    return targets["concepts"][:, :NAMED_CONCEPTS]


@needs(
    *IMAGE_INPUTS,
    POOL_INPUT,
    prior,
    reads=("selection", "shots", "bayes.shift", *READS),
    controls=CONTROLS,
    title="Bayes",
)
def bayes(shots: Shots, settings: Settings) -> Fit:
    fitted = shots.scenes.models["prior"]
    arguments = settings.bayes.only(GROUPS), is_seen(settings)
    weights, total_gram = fitted["mean"], torch.zeros_like(fitted["covariance"])
    if len(shots.gaze):
        grams, scores = zip(*shots.each(_evidence, *arguments), strict=True)
        total_gram, total_score = reduce(torch.add, grams).double(), reduce(torch.add, scores)
        noise = fitted["noise"]
        weights = posterior(fitted["mean"], fitted["covariance"], total_gram / noise, total_score / noise)
    if settings.bayes.offset and not settings.bayes.shift:
        weights = _unshifted(weights, fitted)
    learned = {
        name.removeprefix("trait:"): float(row @ (weights - fitted["mean"]))
        for name, row in sorted(fitted.items())
        if name.startswith("trait:")
    }
    prediction = Weighted(bases, with_consensus(weights), arguments)
    tastes = _tastes if "concepts" in shots.scenes else None
    return Fit(predict=prediction, traits=learned, draws=partial(_draws, prediction, total_gram), tastes=tastes)

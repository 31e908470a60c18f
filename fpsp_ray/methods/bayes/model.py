"""`method=bayes`: a viewer is the consensus plus weighted departures from it, under a prior learned from the pool."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from fpsp_ray.core.declarations import Control, Input, model, needs
from fpsp_ray.core.maps import normalise, pool_mean
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import Fit, Scenes, Shots, Tensors, Weighted
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.bayes.concepts import concepts
from fpsp_ray.methods.bayes.hierarchy import population, posterior
from fpsp_ray.methods.bayes.terms import BACKGROUND, Cues, bases, cues, families, stack
from fpsp_ray.methods.bayes.traits import traits
from fpsp_ray.methods.bayes.warp import alignment
from fpsp_ray.methods.readout import saliency

PRIOR_TRIALS = 2400  # in all; the prior gains nothing from more
MIN_PRIOR_IMAGES = 30
CHUNK = 8
# A count's variance grows with its mean. 1 is a Poisson likelihood and 0 is least squares, which is what CC rewards.
VARIANCE_POWER = 0.8
STRIDE = 2  # neighbouring cells of a blurred map repeat each other, so the likelihood reads a quarter of them
# The families that correct the consensus for everyone, and so have a free mean.
SHARED = "spread", "curvature", "surround", "centre", "recorded", "predicted"
READS = "bayes", "protocol", "usm"
NO_OFFSET = Control("bayes.offset", False, "With and without the offset", "its fit without the offset")


def is_seen(settings: Settings) -> bool:
    """Whether the USM is the pool's recorded gaze, and not a model's prediction."""
    return settings.protocol == "seen" and not settings.usm.folder


IMAGE_INPUTS = (
    "usm",
    Input(concepts, when=lambda settings: settings.bayes.meaning, optional=True),
    Input(saliency, when=lambda settings: settings.bayes.meaning and is_seen(settings), optional=True),
)
POOL_INPUT = Input("gaze", when=lambda settings: settings.bayes.pool and is_seen(settings))


def whiten(maps: Tensor, consensus: Tensor) -> Tensor:
    """Maps (n, k, H, W) as (n, k, cells), scaled so that a viewer's noise is about as large in every cell."""
    m = consensus[:, None, ::STRIDE, ::STRIDE].flatten(2)
    scale = (m + BACKGROUND / consensus[0].numel()) ** (-VARIANCE_POWER / 2)
    scale = scale / (scale * m).norm(dim=2, keepdim=True).clamp_min(1e-6)
    return maps[..., ::STRIDE, ::STRIDE].flatten(2) * scale


def _evidence(design: Tensor, consensus: Tensor, gaze: Tensor) -> tuple[Tensor, Tensor]:
    """The Gram matrix (K, K) of a whitened design (n, K, cells), and each trial's score (n, K)."""
    residual = whiten((gaze - consensus)[:, None], consensus)
    return (design @ design.mT).sum(0).double(), (design @ residual.mT)[..., 0].double()


def _trials(train: Scenes, known: Cues, seen: bool) -> Iterator[tuple[int, Cues, Tensor]]:
    """Each pool viewer as if new: their number, the cues that the others give, and their own maps."""
    gaze, viewed = train["gaze"], train["viewed"]
    usable = viewed & (viewed.sum(1, keepdim=True) > 1) if seen else viewed
    total = gaze.sum(1)
    for viewer in range(viewed.shape[1]):
        rows = usable[:, viewer].nonzero()[:, 0]
        rows = _spaced(rows, max(MIN_PRIOR_IMAGES, PRIOR_TRIALS // viewed.shape[1]))
        for chunk in rows.split(CHUNK) if len(rows) else ():
            own, others = gaze[chunk, viewer], known.take(chunk).without(viewer)
            yield viewer, replace(others, usm=normalise((total[chunk] - own).relu())) if seen else others, own


def _spaced(rows: Tensor, count: int) -> Tensor:
    """At most `count` of `rows`, from end to end: images with similar names tend to be similar."""
    count = min(count, len(rows))
    return rows[torch.arange(count) * len(rows) // max(1, count)]


def _trust(train: Scenes, known: Cues) -> Tensor:
    """The predicted map's share of the consensus that best foretells a pool viewer."""
    shares = torch.linspace(0, 0.9, 10)
    total = torch.zeros(len(shares))
    if known.saliency is not None:
        for _, others, own in _trials(train, known, seen=True):
            total += cc(others.consensus(shares[:, None, None, None]), own).sum(1)
    return shares[total.argmax()]


@model(*IMAGE_INPUTS, "gaze", reads=READS)
def prior(train: Scenes, settings: Settings) -> Tensors:
    """How viewers differ, from fitting each pool viewer against the others."""
    groups, seen = settings.bayes, is_seen(settings)
    viewers = train["viewed"].shape[1]
    # Enough images to hold every viewer's share of the trials, however sparse the design.
    wanted = max(MIN_PRIOR_IMAGES, PRIOR_TRIALS // viewers) / train["viewed"].float().mean()
    train = train.take(_spaced(torch.arange(len(train)), int(wanted)))
    fitted = {"habit": pool_mean(train["gaze"], train["viewed"]).mean(0)}
    if seen and groups.pool:
        fitted["moves"] = alignment(train["gaze"], train["viewed"])
    known = cues(train, fitted, groups, seen)
    fitted["trust"] = _trust(train, known)
    fitted["length"] = known.consensus(fitted["trust"]).flatten(1).norm(dim=1).median()

    example = families(known.take(torch.arange(1)), fitted, groups)
    names = [name for name, maps in example.items() for _ in range(maps.shape[1])][1:]
    grams = torch.zeros(viewers, len(names), len(names), dtype=torch.float64)
    scores = [torch.zeros(0, len(names), dtype=torch.float64) for _ in range(viewers)]
    for viewer, others, own in _trials(train, known, seen):
        maps = stack(families(others, fitted, groups), groups)
        gram, score = _evidence(whiten(maps[:, 1:], maps[:, 0]), maps[:, 0], own)
        grams[viewer] += gram
        scores[viewer] = torch.cat([scores[viewer], score])

    noise = _noise(grams, scores)
    family = torch.tensor([names.index(name) for name in names])
    shared = torch.tensor([name in SHARED for name in names], dtype=torch.bool)
    totals = torch.stack([score.sum(0) for score in scores])
    mean, covariance = population(grams / noise, totals / noise, family, shared)
    fitted |= {"noise": noise, "mean": mean, "covariance": covariance}
    return fitted | _trait_rows(known, fitted, groups)


def _noise(grams: Tensor, scores: list[Tensor]) -> Tensor:
    """The variance that makes the likelihood honest. Cells are not independent, so it is read from how much a
    viewer's scores vary from image to image, and not from the residuals."""
    scatter = torch.cat([score - score.mean(0) for score in scores]).square().sum(0)
    noise = (scatter / grams.sum(0).diagonal()).nanmedian()
    return noise if noise > 1e-6 else torch.ones_like(noise)


def _with_consensus(weights: Tensor) -> Tensor:
    """The weights of all the bases, from those of the departures."""
    return torch.cat([torch.ones(1), weights.float()])


def _trait_rows(known: Cues, fitted: Tensors, groups: Settings) -> Tensors:
    chunks = (known.take(rows) for rows in torch.arange(len(known.usm)).split(CHUNK))
    found = [
        traits(stack(families(chunk, fitted, groups), groups), _with_consensus(fitted["mean"]), chunk.concepts)
        for chunk in chunks
    ]
    return {f"trait:{name}": torch.cat([part[name] for part in found]).mean(0)[1:].double() for name in found[0]}


def design(scenes: Scenes, groups: Settings, seen: bool) -> tuple[Tensor, Tensor]:
    """The whitened departures (n, K, cells) and the consensus (n, H, W)."""
    chunks = (bases(chunk, groups, seen) for chunk in scenes.chunks(CHUNK))
    whitened, consensus = zip(*((whiten(maps[:, 1:], maps[:, 0]), maps[:, 0].clone()) for maps in chunks), strict=True)
    return torch.cat(whitened), torch.cat(consensus)


@needs(*IMAGE_INPUTS, POOL_INPUT, prior, reads=("selection", "shots", *READS), controls=(NO_OFFSET,))
def bayes(shots: Shots, settings: Settings) -> Fit:
    fitted = shots.scenes.models["prior"]
    arguments = settings.bayes, is_seen(settings)
    weights = fitted["mean"]
    if len(shots.gaze):
        gram, scores = _evidence(*shots.scenes.derived(design, *arguments), shots.gaze)
        weights = posterior(weights, fitted["covariance"], gram / fitted["noise"], scores.sum(0) / fitted["noise"])
    learned = {
        name.removeprefix("trait:"): float(row @ (weights - fitted["mean"]))
        for name, row in sorted(fitted.items())
        if name.startswith("trait:")
    }
    return Fit(predict=Weighted(bases, _with_consensus(weights), arguments), traits=learned)

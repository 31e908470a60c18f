"""`selection=informative`: the images that leave the least doubt about a new viewer's maps (greedy Bayesian design)."""

import torch
from torch import Tensor

from fpsp_ray.core.declarations import needs
from fpsp_ray.core.scenes import Scenes
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.bayes.likelihood import whiten
from fpsp_ray.methods.bayes.prior import IMAGE_INPUTS, POOL_INPUT, READS, prior
from fpsp_ray.methods.bayes.terms import CHUNK, bases
from fpsp_ray.methods.universal import is_seen

DIRECTIONS = 32  # the ways of differing that matter most; the rest cannot be learned from a few images
GREEDY_STEPS = 100
SAMPLED_IMAGES = 128
# How much a viewer varies from image to image, as a multiple of how much viewers differ. It caps what one image can
# tell; without it the ranking favours freak images, such as one lone peak.
WOBBLE = 2.0


def greedy(evidence: Tensor, stakes: Tensor, steps: int) -> Tensor:
    """Eq. B15: a ranking of Gram matrices (n, k, k), about weights that start as a standard normal.

    Each of the first `steps` most lowers Σ stakes × posterior variance. The rest follow by their last such value.
    """
    precision = torch.eye(len(stakes), dtype=evidence.dtype)
    left, chosen = torch.arange(len(evidence)), []
    for _ in range(min(steps, len(evidence))):
        roots = torch.linalg.cholesky(precision + evidence[left])
        doubt = torch.linalg.solve_triangular(roots, stakes.sqrt().diag(), upper=False).square().sum((1, 2))
        best, left = left[doubt.argsort(stable=True)].tensor_split([1])
        precision = precision + evidence[best[0]]
        chosen.append(best)
    return torch.cat([*chosen, left])


def _cost(scenes: Scenes, settings: Settings) -> Tensor:
    """(K, K): an error e in the weights costs about eᵀ · cost · e / 2 of CC."""
    grams = []
    for chunk in scenes.take(slice(None, None, -(-len(scenes) // SAMPLED_IMAGES))).chunks(CHUNK):
        maps = bases(chunk, settings.bayes, is_seen(settings)).flatten(2)
        departures = maps[:, 1:] / maps[:, :1].norm(dim=2, keepdim=True)
        grams.append(departures @ departures.mT)
    return torch.cat(grams).mean(0).double()


@needs(*IMAGE_INPUTS, POOL_INPUT, prior, reads=READS)
def informative(train: Scenes, settings: Settings) -> Tensor:
    fitted = train.models["prior"]
    root = torch.linalg.cholesky(fitted["covariance"])
    stakes, axes = torch.linalg.eigh(root.T @ _cost(train, settings) @ root)
    directions = (root @ axes[:, -DIRECTIONS:] / fitted["noise"].sqrt()).float()
    grams = []
    for chunk in train.chunks(CHUNK):
        maps = bases(chunk, settings.bayes, is_seen(settings))
        design = (directions.T @ whiten(maps[:, 1:], maps[:, 0])).double()
        grams.append(design @ design.mT)
    evidence = torch.cat(grams)
    evidence = torch.linalg.solve(torch.eye(evidence.shape[1]) + WOBBLE * evidence, evidence)
    return greedy(evidence, stakes[-DIRECTIONS:].clamp_min(0), GREEDY_STEPS)

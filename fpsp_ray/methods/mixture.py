"""`method=mixture`: the maps of `bayes`, with some of the embedding's. Their errors differ, so the mean is better."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from fpsp_ray.core.declarations import needs
from fpsp_ray.core.scenes import Fit, Scenes, Shots, Weighted
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.bayes.model import bayes
from fpsp_ray.methods.embedding import embedding

# The embedding's share with no shots, and the shots that halve it: `bayes` learns more from many.
SHARE, HALVING_SHOTS = 0.35, 30
PARTS = [vars(method)["declaration"] for method in (bayes, embedding)]


def _bases(targets: Scenes, *parts: tuple[Callable[..., Tensor], tuple]) -> Tensor:
    return torch.cat([targets.derived(bases, *arguments) for bases, arguments in parts], 1)


def _draws(of_bayes: Fit, mixed: Weighted, targets: Scenes) -> Tensor:
    """The doubt is that of `bayes`, about the mixed map."""
    assert of_bayes.draws
    return of_bayes.draws(targets) + (mixed(targets) - of_bayes.predict(targets))[:, None]


@needs(*PARTS[0].inputs, *PARTS[1].inputs, reads=(*PARTS[0].reads, *PARTS[1].reads), title="Mixture")
def mixture(shots: Shots, settings: Settings) -> Fit:
    of_bayes = bayes(shots, settings)
    first, second = of_bayes.predict, embedding(shots, settings).predict
    assert isinstance(first, Weighted) and isinstance(second, Weighted)
    share = SHARE / (1 + len(shots.gaze) / HALVING_SHOTS)
    weights = torch.cat([(1 - share) * first.weights, share * second.weights])
    mixed = Weighted(_bases, weights, ((first.bases, first.arguments), (second.bases, second.arguments)))
    return replace(of_bayes, predict=mixed, draws=partial(_draws, of_bayes, mixed))

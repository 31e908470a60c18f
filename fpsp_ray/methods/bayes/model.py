"""`method=bayes`: a viewer is the consensus plus weighted departures from it, under a prior learned from the pool.

Equations B1 to B15 are those of docs/beyond.md:

    B1, B3, B6   the map, the consensus and the departures   terms.py
    B2           aligning the pool                           warp.py
    B4, B5       the pool's terms                            pool.py
    B7 to B9     the likelihood                              likelihood.py
    B10 to B14   the prior's estimate, and the posterior     hierarchy.py, which prior.py feeds
    B15          choosing the images                         informative.py
"""

import torch
from torch import Tensor

from fpsp_ray.core.declarations import Control, needs
from fpsp_ray.core.scenes import Fit, Scenes, Shots, Weighted
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.bayes.hierarchy import posterior
from fpsp_ray.methods.bayes.likelihood import gram, score, whiten
from fpsp_ray.methods.bayes.prior import IMAGE_INPUTS, POOL_INPUT, READS, is_seen, prior
from fpsp_ray.methods.bayes.terms import CHUNK, bases, with_consensus

NO_OFFSET = Control("bayes.offset", False, "With and without the offset", "its fit without the offset")


def _design(scenes: Scenes, groups: Settings, seen: bool) -> tuple[Tensor, Tensor, Tensor]:
    """What viewers with the same shots share: the whitened departures, their Gram matrix, and the consensus."""
    whitened, consensus = [], []
    for chunk in scenes.chunks(CHUNK):
        maps = bases(chunk, groups, seen)
        whitened.append(whiten(maps[:, 1:], maps[:, 0]))
        consensus.append(maps[:, 0].clone())  # a view would keep every basis
    design = torch.cat(whitened)
    return design, gram(design).sum(0).double(), torch.cat(consensus)


@needs(*IMAGE_INPUTS, POOL_INPUT, prior, reads=("selection", "shots", *READS), controls=(NO_OFFSET,))
def bayes(shots: Shots, settings: Settings) -> Fit:
    fitted = shots.scenes.models["prior"]
    arguments = settings.bayes, is_seen(settings)
    weights = fitted["mean"]
    if len(shots.gaze):
        design, total_gram, consensus = shots.scenes.derived(_design, *arguments)
        total_score = score(design, consensus, shots.gaze).sum(0)
        noise = fitted["noise"]
        weights = posterior(fitted["mean"], fitted["covariance"], total_gram / noise, total_score / noise)
    learned = {
        name.removeprefix("trait:"): float(row @ (weights - fitted["mean"]))
        for name, row in sorted(fitted.items())
        if name.startswith("trait:")
    }
    return Fit(predict=Weighted(bases, with_consensus(weights), arguments), traits=learned)

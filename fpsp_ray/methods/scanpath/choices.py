"""Fitting weights to fixations.

Each fixation is a choice of its cell over a few rivals, which are drawn from the model at some reference weights. The
likelihood of a departure from those weights is then a softmax over the few (McFadden's sampling of alternatives).
"""

import torch
from torch import Tensor

from fpsp_ray.core.scanpaths import draw_cells
from fpsp_ray.methods.hierarchy import posterior
from fpsp_ray.methods.scanpath.terms import Terms, features, logits

NEWTON_STEPS, HALVINGS = 6, 8
SETTLED = 1e-4  # nats for each fixation
BLOCK_FIXATIONS = 512


def choices(terms: Terms, cells: Tensor, reference: Tensor, rivals: int, random: torch.Generator) -> Tensor:
    """(F, 1 + rivals, K): the features of each fixated cell, and then of its rivals."""
    drawn = draw_cells(logits(terms, reference).softmax(1), rivals, random)
    return features(terms, torch.cat([cells[:, None], drawn], 1))


def evidence(design: Tensor, departure: Tensor) -> tuple[Tensor, Tensor]:
    """The Gram matrix and the score of the quadratic that fits the log likelihood at `departure`."""
    gram = torch.zeros(len(departure), len(departure), dtype=torch.float64)
    slope = torch.zeros_like(departure)
    for block in design.split(BLOCK_FIXATIONS):
        chances = (block @ departure.float()).log_softmax(1).clamp_min(-20).exp()
        centred = block - chances[:, None] @ block
        slope += centred[:, 0].sum(0)
        weighted = centred.mul_(chances.sqrt()[..., None]).flatten(0, 1)
        gram += weighted.T @ weighted
    return gram, slope + gram @ departure


def best_departure(design: Tensor, mean: Tensor, covariance: Tensor) -> Tensor:
    """The posterior's mode under a Gaussian prior, by Newton's steps. A whole step can overshoot, and is halved."""
    precision = torch.linalg.inv(covariance)

    def merit(departure: Tensor) -> Tensor:
        likelihood = (design @ departure.float()).log_softmax(1)[:, 0].double().sum()
        return likelihood - (departure - mean) @ precision @ (departure - mean) / 2

    departure, best = mean, merit(mean)
    for _ in range(NEWTON_STEPS):
        step = posterior(mean, covariance, *evidence(design, departure)) - departure
        for _ in range(HALVINGS):
            if (reached := merit(departure + step)) >= best:
                break
            step = step / 2
        else:
            break
        departure, best, gained = departure + step, reached, reached - best
        if gained <= SETTLED * len(design):
            break
    return departure

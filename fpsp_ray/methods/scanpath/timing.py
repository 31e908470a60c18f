"""How long each fixation lasts, and how much time a viewing's fixations fill. Both are regressions of a logarithm."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fpsp_ray.core.scanpaths import cells_of
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.methods.hierarchy import population, posterior
from fpsp_ray.methods.scanpath.cues import Cues
from fpsp_ray.methods.scanpath.terms import History

SHORTEST = 0.01  # seconds
CONCEPTS = 6
QUANTILES = 200
SPREAD_PRIOR = 20  # observations' worth of belief that a viewer varies as much as the pool's viewers do
LEAST_DIFFERENCE = 0.05  # between people's paces, which a small pool of alike viewers would not show

Observed = tuple[Tensor, Tensor]  # features (F, K) and seconds (F,)


def duration_features(known: Cues, earlier: Tensor, points: Tensor) -> Tensor:
    """(S, K): of a fixation at each of `points` (S, 2), after each path so far."""
    history, cells = History.of(earlier, known.shape), cells_of(points, known.shape)
    count, last = history.count.float(), history.recent[:, 0]
    later = (count > 0).float()
    saccade = (points - last[:, :2]) * torch.tensor(known.shape[::-1])
    length = saccade.norm(dim=1) + 0.5
    stride = later * (length / 8).log()
    columns = [
        torch.ones_like(count),
        1 - later,
        later * torch.exp(1 - count),
        later * (count.clamp_min(1) / 4).log(),
        stride,
        stride.square(),
        (saccade * history.heading).sum(1) / length,
        later * (last[:, 2].clamp_min(SHORTEST) / 0.2).log(),
        later * known.salience[0, cells] / 2,
        *(later * known.concepts[:CONCEPTS, cells]),
    ]
    return torch.stack(columns, 1)


def viewing_times(paths: Tensor) -> Observed:
    return torch.ones(len(paths), 1), paths[..., 2].nansum(1)


def _in_logs(observed: Observed) -> Observed:
    features, seconds = observed
    return features.double(), seconds.clamp_min(SHORTEST).log().double()


def regression_prior(viewers: list[Observed]) -> Tensors:
    """How viewers' weights differ, and the residuals' `spread` and their `quantiles` in units of it."""
    logs = [_in_logs(observed) for observed in viewers]
    features, values = map(torch.cat, zip(*logs, strict=True))
    count = features.shape[1]
    pooled = torch.linalg.solve(features.T @ features + 1e-3 * torch.eye(count), features.T @ values)
    noise = (values - features @ pooled).square().mean().clamp_min(1e-4)
    grams = torch.stack([x.T @ x for x, _ in logs]) / noise
    scores = torch.stack([x.T @ (y - x @ pooled) for x, y in logs]) / noise
    family = torch.arange(count).clamp_max(2)  # the pace, the first fixation, and all the rest
    mean, covariance = population(grams, scores, family, torch.ones(count, dtype=torch.bool))
    covariance[0, 0] += LEAST_DIFFERENCE**2
    own = [pooled + posterior(mean, covariance, gram, score) for gram, score in zip(grams, scores, strict=True)]
    residuals = torch.cat([y - x @ weights for (x, y), weights in zip(logs, own, strict=True)])
    spread = residuals.square().mean().sqrt().clamp_min(0.01)
    quantiles = residuals.quantile((torch.arange(QUANTILES).double() + 0.5) / QUANTILES) / spread
    return {"mean": pooled + mean, "covariance": covariance, "spread": spread, "quantiles": quantiles}


@dataclass(frozen=True)
class Regression:
    """One viewer's."""

    weights: Tensor
    residuals: Tensor  # equally likely ones. They are the pool's in shape, which is not that of a Gaussian

    @classmethod
    def fitted(cls, prior: Tensors, observed: list[Observed]) -> "Regression":
        weights, spread = prior["mean"], prior["spread"]
        if observed:
            x, y = map(torch.cat, zip(*map(_in_logs, observed), strict=True))
            weights = posterior(weights, prior["covariance"], x.T @ x / spread**2, x.T @ y / spread**2)
            squares = (y - x @ weights).square().sum() + SPREAD_PRIOR * spread**2
            spread = (squares / (len(y) + SPREAD_PRIOR)).sqrt()
        return cls(weights.float(), (spread * prior["quantiles"]).float())

    def draw(self, features: Tensor, random: torch.Generator) -> Tensor:
        """Seconds."""
        picked = torch.randint(len(self.residuals), (len(features),), generator=random)
        return (features @ self.weights + self.residuals[picked]).exp()

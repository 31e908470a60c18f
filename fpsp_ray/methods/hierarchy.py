"""A Gaussian prior over viewers' weights, learned from each pool viewer's evidence, and the posterior under it.

Evidence is a Gram matrix G and a score b: the log likelihood of weights w is bᵀw − wᵀGw / 2 (Eq. B8).
"""

import torch
from torch import Tensor

ROUNDS = 5
# The share of the prior's covariance that is the pool's own. The rest is one variance per family.
CORRELATED = 0.3


def posterior(mean: Tensor, covariance: Tensor, gram: Tensor, score: Tensor) -> Tensor:
    """Eq. B14: the weights' mean, given the evidence. The covariance is never inverted, so it may be singular."""
    system = torch.eye(len(mean), dtype=mean.dtype) + gram @ covariance
    return mean + covariance @ torch.linalg.solve(system, score - gram @ mean)


def posterior_draws(covariance: Tensor, gram: Tensor, count: int) -> Tensor:
    """(count, K): departures from the posterior's mean. They come in opposite pairs, and are the same every time."""
    variances, axes = torch.linalg.eigh(covariance)
    root = axes * variances.clamp_min(0).sqrt()
    precision = torch.eye(len(root), dtype=root.dtype) + root.T @ gram @ root
    normal = torch.randn(len(root), count // 2, dtype=root.dtype, generator=torch.Generator().manual_seed(0))
    half = root @ torch.linalg.solve_triangular(torch.linalg.cholesky(precision).T, normal, upper=True)
    return torch.cat([half, -half], 1).T


def population(grams: Tensor, scores: Tensor, family: Tensor, shared: Tensor) -> tuple[Tensor, Tensor]:
    """The mean (K,) and covariance (K, K) of viewers' weights, from evidence (P, K, K) and (P, K).

    `family` (K,) numbers the weights that share a variance. `shared` (K,) marks those whose mean may lie far from
    zero; any other mean is given the variance of one viewer.
    """
    viewers = len(grams)
    alike = (family[:, None] == family).double()
    variance = alike.sum(1) / (alike @ grams.mean(0).diagonal()).clamp_min(alike.sum(1)) * 3
    for _ in range(ROUNDS):
        spreads = torch.linalg.inv(grams + (1 / variance).diag())  # Eq. B10: each viewer's posterior covariance
        passed = spreads / variance[:, None]  # how much of a viewer's evidence reaches the mean
        precision = (passed @ grams).sum(0) + torch.where(shared, 1, 1 / variance).diag()
        mean = torch.linalg.solve(precision, torch.einsum("pjk,pk->j", passed, scores))  # Eq. B11
        departures = torch.einsum("pjk,pk->pj", spreads, scores - grams @ mean)  # Eq. B10
        # Eq. B12, MacKay's update: the squared weights, over how many of them the evidence determines.
        determined = (1 - passed.diagonal(dim1=1, dim2=2)).mean(0) * (viewers - 1)
        variance = (alike @ departures.square().sum(0) / (alike @ determined).clamp_min(1e-9)).clamp(1e-8, 4)
    observed = departures.T @ departures / (viewers - 1) + spreads.mean(0)
    return mean, torch.lerp(variance.diag(), observed, CORRELATED)  # Eq. B13

"""The 95% interval of a mean over viewers, where viewers and images are crossed random effects."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fpsp_ray.pipeline.config import IMAGE_GROUPS

MIN_VIEWERS, MIN_IMAGES = 3, 5
CROSSED, VIEWERS_ONLY = "viewers and images", "viewers only"
TAIL = 0.025
RESAMPLES = 1999
BLOCK = 256  # means bounded at once, to bound memory
ROUNDING = 1e-6  # scores are computed in float32, so a smaller difference is none
TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Scores:
    """N scores, each divided among the groups of images. Where that is not known, `shares` and `parts` are NaN."""

    means: np.ndarray  # (N,)
    shares: np.ndarray  # (N, IMAGE_GROUPS): each group's share of the trials
    parts: np.ndarray  # (N, IMAGE_GROUPS): its share times its score, so that they sum to the mean

    @classmethod
    def of(cls, results: pd.DataFrame, metric: str) -> "Scores":
        trials, scores = _stacked(results, "trials_by_images"), _stacked(results, f"{metric}_by_images")
        trials[np.isnan(scores)] = 0
        totals = trials.sum(1, keepdims=True)
        shares = trials / np.where(totals > 0, totals, np.nan)
        return cls(results[metric].to_numpy(float), shares, shares * np.nan_to_num(scores))

    def __getitem__(self, rows: np.ndarray) -> "Scores":
        return Scores(self.means[rows], self.shares[rows], self.parts[rows])

    def __sub__(self, other: "Scores") -> "Scores":
        """Of the same trials."""
        return Scores(self.means - other.means, (self.shares + other.shares) / 2, self.parts - other.parts)

    def averaged(self, groups: np.ndarray) -> "Scores":
        """The mean of each group, in the order of their numbers."""
        order = np.argsort(groups, kind="stable")
        _, starts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        sums = (np.add.reduceat(values[order], starts) for values in (self.means, self.shares, self.parts))
        return Scores(*((total.T / sizes).T for total in sums))


def _stacked(results: pd.DataFrame, column: str) -> np.ndarray:
    stacked = np.full((len(results), IMAGE_GROUPS), np.nan)
    if column in results and (given := results[column].notna().to_numpy()).any():
        stacked[given] = np.concatenate(results[column].to_numpy()[given]).reshape(-1, IMAGE_GROUPS)
    return stacked


def _over_viewers(means: np.ndarray) -> np.ndarray:
    """How far the interval reaches below and above (rows, 2) the mean of each row of viewers' `means` (rows, n).

    Each side is the wider of Student's t, exact for normal gains, and the bootstrap-t, which follows their skew.
    """
    n = means.shape[1]
    resamples = np.random.default_rng(0).multinomial(n, np.full(n, 1 / n), RESAMPLES).T / n
    spread = means.std(1, ddof=1, keepdims=True)
    z = (means - means.mean(1, keepdims=True)) / np.where(spread > 0, spread, 1)
    shift = z @ resamples
    variance = (z**2 @ resamples - shift**2) * n / (n - 1)
    # A resample of tied viewers (fallbacks all gain 0) has no spread, and would make the interval infinite.
    t = shift / np.sqrt(np.maximum(variance, 2 / n**2) / n)
    lower, upper = np.quantile(t, [TAIL, 1 - TAIL], axis=1)
    return np.maximum(np.stack([upper, -lower], 1), stdtrit(n - 1, 1 - TAIL)) * spread / np.sqrt(n)


def _per_group(scores: Scores) -> np.ndarray:
    """One over the study's number of groups of images. Unequal groups count as fewer equal ones."""
    return (scores.shares.mean(1) ** 2).sum(1)


def _deviations(scores: Scores) -> np.ndarray:
    """(rows, n, IMAGE_GROUPS): how far each group of images takes a viewer from their own mean."""
    per_own_group = (scores.shares**2).sum(2).mean(1)
    # Deviations from a viewer's own mean keep only this much of the covariance: (G - 1) / G for G equal groups.
    kept = 1 - 2 * per_own_group + np.maximum(_per_group(scores), per_own_group**2)
    deviations = scores.parts - scores.shares * scores.parts.sum(2, keepdims=True)
    return deviations / np.sqrt(np.maximum(kept, ROUNDING))[:, None, None]


def variances(scores: Scores) -> tuple[np.ndarray, np.ndarray]:
    """What the viewers and what the images add to the variance of the mean of each row of `scores` (rows, n).

    The variance of a mean of n viewers is their spread s² / n, plus the mean covariance of two of them. Viewers covary
    through the images that both saw, which their spread cannot show.
    """
    n, deviations = scores.means.shape[1], _deviations(scores)
    products = deviations.sum(1) ** 2 - (deviations**2).sum(1)  # of two different viewers, in each group
    return scores.means.var(1, ddof=1) / n, np.maximum(products.sum(1) / (n * (n - 1)), 0)


def _over_viewers_and_images(scores: Scores) -> np.ndarray:
    """As `_over_viewers`, of `scores` (rows, n)."""
    n = scores.means.shape[1]
    of_viewers, of_images = variances(scores)
    variance = of_viewers + of_images
    share = of_images / (variance + TINY)

    # Satterthwaite's degrees of freedom. Viewers who tie at 0, as fallbacks do, say as much of the spread as one.
    viewers_freedom = np.clip((np.abs(scores.means) > ROUNDING).sum(1), 1, n - 1)
    images_freedom = np.maximum(1 / _per_group(scores) - 1, 1)
    t = stdtrit(1 / ((1 - share) ** 2 / viewers_freedom + share**2 / images_freedom), 1 - TAIL)[:, None]

    # Gains that are skewed over images need more room on the side of their tail, by Cornish and Fisher's first term.
    skew = share * (_deviations(scores).mean(1) ** 3).sum(1) / (variance**1.5 + TINY)
    room = np.maximum(np.stack([-skew, skew], 1), 0) * (2 * t**2 + 1) / 6
    return (t + room) * np.sqrt(variance)[:, None]


def intervals(gaps: Scores, of: np.ndarray, viewers: np.ndarray, count: int) -> pd.DataFrame:
    """A row for each of `count` means: mean, low, high, viewers, interval, and whether there are `few_images`.

    Each of `gaps` belongs to the mean numbered in `of`, and to the viewer numbered in `viewers`. A viewer's gaps are
    averaged first, so that they weigh the same however many splits or draws they appear in.
    """
    present = np.isfinite(gaps.means)
    stride = viewers.max(initial=0) + 1
    cells = (of * stride + viewers)[present]
    by_viewer = gaps[present].averaged(cells)
    sizes = np.bincount(np.unique(cells) // stride, minlength=count)
    starts = sizes.cumsum() - sizes

    means, reach = np.full(count, np.nan), np.full((count, 2), np.nan)
    crossed, few_images = np.zeros((2, count), bool)
    for n in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == n)
        for rows in np.split(alike, range(BLOCK, len(alike), BLOCK)):
            block = by_viewer[starts[rows, None] + np.arange(n)]
            means[rows] = block.means.mean(1)
            crossed[rows] = known = np.isfinite(block.parts).all((1, 2))
            few_images[rows] = known & ((block.shares > 0).any(1).sum(1) < MIN_IMAGES)
            if n >= MIN_VIEWERS:
                reach[rows] = _over_viewers(block.means)
                reach[rows[known]] = np.maximum(reach[rows[known]], _over_viewers_and_images(block[known]))
    reach[few_images] = np.nan
    kinds = np.select([sizes == 0, crossed], ["", CROSSED], VIEWERS_ONLY)
    bounds = {"mean": means, "low": means - reach[:, 0], "high": means + reach[:, 1]}
    return pd.DataFrame({**bounds, "viewers": sizes, "interval": kinds, "few_images": few_images})

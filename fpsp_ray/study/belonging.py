"""Whether gaze belongs to these images: it must fit the pool's on the same image better than on the others.

How well it fits does not count, so an unusual person passes. Every comparison is made at its own best offset.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from fpsp_ray.core.maps import standardise
from fpsp_ray.study.offset import matches, templates

# In standard deviations of the fit that the same gaze has when it is dealt to the wrong images.
BELONGS = 3.0  # above that fit
RIVAL = 2.0  # by which another reading must beat the given one
SHORT = 4.0  # below a pool viewer's fit, before a lack of evidence counts against the gaze
FEWEST_IMAGES = 6
MOST_IMAGES = 40
DEALS = 500
STUCK = 0.95  # the mean CC among a participant's own maps
MIXED = 0.7  # of a pool viewer's advantage, reached by the best pairing of trials with images

FLIPS = {
    (1,): "y looks flipped. Check --origin: bottom-left and center have y pointing up",
    (2,): "x looks mirrored. Check which way x points in the export",
    (1, 2): "x and y both look reversed. Check --origin",
}
STUCK_CAUSE = "Gaze is at the same place on every image, so the tracker may have been stuck. Record again"
SLIPS = {1: "after", -1: "before"}
SLIP_CAUSE = "Gaze fits the image {} the one that it is named after, so names look off by one trial. Correct them"
MIXED_CAUSE = "Gaze fits other images than those that it is named after. Check the names against the trials"
RANDOM_CAUSE = (
    "Gaze fits its images no better than it fits the others, as random points would. "
    "Check --screen, --placement and the columns of x and y, or record again"
)


@dataclass(frozen=True)
class Verdict:
    cause: str = ""  # why the gaze does not belong, with the remedy
    shown: bool = False  # it was shown to belong. With no cause either, there is too little to tell
    evidence: float = 0.0  # in the standard deviations above


def advantages(gaze: Tensor, image: int, pool: Tensor) -> Tensor:
    """How much better each of one image's pool viewers (t, H, W) fits the rest on it, than the pool on other images."""
    rest = templates((gaze.sum(0) - gaze).relu())
    elsewhere = templates(pool[torch.arange(len(pool)) != image]).mean(0)
    return (gaze * (rest - elsewhere)).sum((1, 2))


def _table(own: Tensor, wanted: Tensor, scales: Tensor) -> Tensor:
    """(trials, images, offsets)."""
    return torch.stack([matches(one, wanted, scale).flatten(1) for one, scale in zip(own, scales, strict=True)])


def _fits(table: Tensor, images: Tensor) -> Tensor:
    """The mean fit at the best offset, when the trials of `table` (C, C, offsets) are dealt to `images` (..., C)."""
    return table[torch.arange(len(table)), images].mean(-2).amax(-1)


def _wrong_deals(count: int) -> Tensor:
    """(DEALS, count): each trial gets another's image."""
    order = torch.rand(DEALS, count, generator=torch.Generator().manual_seed(0)).argsort(1)
    return torch.empty_like(order).scatter_(1, order, order.roll(1, 1))


def is_stuck(own: Tensor) -> bool:
    alike = standardise(own).flatten(1)
    return len(own) > 2 and float((alike @ alike.T)[~torch.eye(len(own), dtype=torch.bool)].mean()) > STUCK


def judge(own: Tensor, pool: Tensor, scales: Tensor, usual: Tensor | None) -> Verdict:
    """Of a participant's maps and the pool's (C, H, W), in the order of showing.

    `usual` (C,) is a pool viewer's mean advantage. Without it, only a reading that fits better can refuse the gaze.
    """
    if len(own) < FEWEST_IMAGES:
        return Verdict()
    own, wanted, scales = own[:MOST_IMAGES], templates(pool[:MOST_IMAGES]), scales[:MOST_IMAGES]
    named, deals = torch.arange(len(own)), _wrong_deals(len(own))
    table = _table(own, wanted, scales)
    wrong = _fits(table, deals)
    spread = wrong.std().clamp_min(1e-9)

    def evidence(table: Tensor, images: Tensor) -> float:
        return float((_fits(table, images) - wrong.mean()) / spread)

    given = evidence(table, named)
    rivals = {cause: evidence(_table(own.flip(axes), wanted, scales), named) for axes, cause in FLIPS.items()}
    rivals |= {SLIP_CAUSE.format(side): evidence(table, named.roll(-step)) for step, side in SLIPS.items()}
    best = max(rivals, key=rivals.__getitem__)
    if rivals[best] > max(given, BELONGS) + RIVAL:
        return Verdict(best, evidence=given)
    expected = 0 if usual is None else float(usual[:MOST_IMAGES].mean() / spread)
    if given >= BELONGS or usual is None or given > expected - SHORT:
        return Verdict(shown=given >= BELONGS, evidence=given)

    from scipy.optimize import linear_sum_assignment  # slow to import

    paired = torch.from_numpy(linear_sum_assignment(table.amax(2), maximize=True)[1])
    return Verdict(MIXED_CAUSE if evidence(table, paired) > MIXED * expected else RANDOM_CAUSE, evidence=given)

"""When a study is too small to tell, how large a one would do."""

import math
from collections.abc import Iterable

from fpsp_ray.report.text import count
from fpsp_ray.report.view import View
from fpsp_ray.tracking.intervals import MIN_IMAGES, MIN_VIEWERS, VIEWERS_ONLY
from fpsp_ray.tracking.power import POWER, Size, enough
from fpsp_ray.tracking.statistics import FEW_IMAGES, FEW_VIEWERS, TIED

UNDECIDED = TIED, FEW_VIEWERS, FEW_IMAGES
PAIR = ["label", "other", "mean", "verdict"]
LARGEST = Size(viewers=1000, images=10_000)  # nobody will record more


def _about(needed: int, present: int) -> int:
    """Rounded up to two digits, where more are needed."""
    step = 10 ** max(len(str(needed)) - 2, 0)
    return math.ceil(needed / step) * step if needed > present else present


def _spelt(view: View, size: Size, joint: str = "and") -> str:
    images = f" {joint} {count(size.images, 'test image')}" * (view.interval != VIEWERS_ONLY)
    return count(size.viewers, "held-out viewer") + images


def _advice(view: View, label: str, other: str, mean: float, verdict: str) -> str:
    images = {image for split in view.outcome.splits.values() for image in split["test"]}
    present = Size(view.summary.at[label, "viewers"], len(images))
    opening = f"With {_spelt(view, present)}, this study cannot tell {view.names[label]} from {view.names[other]}."
    if not (needed := enough(view.rows, label, other, present)):
        return f"{opening} An interval takes at least {_spelt(view, Size(MIN_VIEWERS, MIN_IMAGES))}."
    if needed.viewers > max(LARGEST.viewers, present.viewers) or needed.images > max(LARGEST.images, present.images):
        return f"{opening} A difference this small would take over {_spelt(view, LARGEST, 'or')}."
    if needed == present:  # the interval is wide because the gains are skewed, which more viewers cure
        needed = Size(2 * present.viewers, present.images)
    size = Size(_about(needed.viewers, present.viewers), _about(needed.images, present.images))
    about = "about" if verdict == TIED else "at a very rough guess,"
    chance = f"would have an {POWER:.0%} chance of showing it"
    return f"{opening} If they truly differ by {abs(mean):.4f} CC, {about} {_spelt(view, size)} {chance}."


def first_advice(view: View, pairs: Iterable) -> list[str]:
    """A sentence on the first of `pairs`, each with the fields of `PAIR`, that is undecided; none if none is."""
    undecided = [pair for pair in pairs if pair[-1] in UNDECIDED]
    return [_advice(view, *pair) for pair in undecided[:1]]


def advice_on_gains(view: View, labels: list[str]) -> list[str]:
    """As `first_advice`, of `labels` against their `usm`."""
    return first_advice(view, view.summary.loc[labels, ["control", "CC_gain", "CC_verdict"]].itertuples())

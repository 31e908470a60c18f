"""Paired differences in sentences: the verdict, where it holds, and its size."""

import pandas as pd

from fpsp_ray.report.naming import values
from fpsp_ray.report.text import bound, extent, listing, plain, signed
from fpsp_ray.report.view import View
from fpsp_ray.tracking.intervals import MIN_IMAGES, MIN_VIEWERS
from fpsp_ray.tracking.statistics import BETTER, FELL_BACK, FEW_IMAGES, FEW_VIEWERS, TIED, UNPAIRED, WORSE

VERBS = {
    BETTER: "beats",
    WORSE: "is worse than",
    TIED: "cannot be told apart from",
    FEW_VIEWERS: "has too few viewers to be judged against",
    FEW_IMAGES: "has too few images to be judged against",
    UNPAIRED: "has no run to pair with",
}
FEWEST = {FEW_VIEWERS: f"{MIN_VIEWERS} viewers", FEW_IMAGES: f"{MIN_IMAGES} test images"}
ALL_FELL_BACK = "every viewer fell back to usm"
MOST_VALUES = 5


def gains(view: View, labels: pd.Index | list[str]) -> pd.DataFrame:
    """The gains in CC of `labels`, under the names of a `Difference`."""
    names = {"CC_gain": "mean", "CC_gain_low": "low", "CC_gain_high": "high", "CC_verdict": "verdict"}
    return view.summary.loc[labels, [*names, "viewers"]].rename(columns=names)


def size(gap: pd.Series) -> str:
    if gap["verdict"] == UNPAIRED:
        return "no gain was measured"
    if gap["verdict"] == FELL_BACK:
        return ALL_FELL_BACK
    if gap["verdict"] in FEWEST:
        return f"{signed(gap['mean'])} CC, with no interval below {FEWEST[gap['verdict']]}"
    return f"{signed(gap['mean'])} CC (95% interval {bound(gap['low'])} to {bound(gap['high'])})"


def tally(verdicts: pd.Series) -> str:
    """Such as `3 better, 9 cannot be told apart`."""
    return ", ".join(f"{n:,} {verdict}" for verdict, n in verdicts.value_counts().items())


def differing(verdicts: pd.Series) -> str:
    """Such as `3 better, 0 worse of 12`."""
    return f"{(verdicts == BETTER).sum():,} better, {(verdicts == WORSE).sum():,} worse of {len(verdicts):,}"


def where(view: View, labels: pd.Index, among: pd.Index) -> str:
    """Which of `among` the `labels` are: by their values if one setting tells them apart, and otherwise how many."""
    if axis := view.sole_axis(among):
        levels = listing(values(view, axis, labels, among), MOST_VALUES)
        return f"with {levels} image{'s' * (levels != '1')}" if axis == "shots" else plain(f"at {axis}={levels}")
    if len(labels) == len(among):
        return f"in {'both' if len(among) == 2 else f'all {len(among):,}'} settings"
    if len(labels) == 1:
        return f"in one setting ({view.names[labels[0]]})"
    return f"in {len(labels):,} of {len(among):,} settings"


def claim(who: str, rival: str, gap: pd.Series) -> str:
    """The verdict on one `Difference`, with its size."""
    if gap["verdict"] == FELL_BACK:
        return f"{plain(who)} is not judged against {rival}: on one side, {ALL_FELL_BACK}."
    return f"{plain(who)} {VERBS[gap['verdict']]} {rival}: {size(gap)}."


def claims(view: View, who: str, rival: str, gaps: pd.DataFrame) -> list[str]:
    """A sentence for each verdict in `gaps`, which has a `Difference` for each label. Wins come first."""
    if len(gaps) == 1 or (gaps["verdict"] == FELL_BACK).all():
        return [claim(who, rival, gaps.iloc[0])]
    sentences: list[str] = []
    for verdict, verb in VERBS.items():
        if len(own := gaps[gaps["verdict"] == verdict]):
            measured = f": {extent(own['mean'])} CC" * (verdict != UNPAIRED)
            subject = "It" if sentences else plain(who)
            sentences.append(f"{subject} {verb} {rival} {where(view, own.index, gaps.index)}{measured}.")
    if len(fell_back := gaps.index[gaps["verdict"] == FELL_BACK]):
        sentences.append(f"{ALL_FELL_BACK.capitalize()} {where(view, fell_back, gaps.index)}.")
    return sentences


def against_each(who: str, verdicts: pd.Series) -> str:
    """`verdicts` has one for each rival, by its name."""
    rivals = {verb: verdicts.index[verdicts == verdict].tolist() for verdict, verb in VERBS.items()}
    return f"{who} {'; it '.join(f'{verb} {listing(names)}' for verb, names in rivals.items() if names)}."

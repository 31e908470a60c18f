"""What a reader must know before quoting a result. Each caution is given only where it applies."""

import re

import pandas as pd

from fpsp_ray.report.claims import tally
from fpsp_ray.report.text import brief, count, extent, plain
from fpsp_ray.report.view import View
from fpsp_ray.tracking.intervals import VIEWERS_ONLY
from fpsp_ray.tracking.statistics import UNFAIR

# Why a row is not comparable with its control, by whether the row is blind.
MISMATCH = {
    True: "never sees gaze on the test image, and its usm does",
    False: "sees gaze on the test image, and its usm does not",
}
NO_IMAGES = (
    "Results that an earlier version wrote have no scores by image. Their intervals cover viewers only, and are too "
    "narrow where there are few test images. Run the sweep again for intervals over both."
)
GRID = (
    "A grid is descriptive: its intervals are not corrected for the number of settings, and its best score is not a "
    "tuned result. To choose settings, run “fpsp sweep search”."
)
SHOTS_SEEN = "Shots seen is the mean over viewers, where some had not looked at as many images as were asked for."
TWINS = "Runs with identical scores share a row."
LONGEST_NOTE = 400  # a failed run's error can fill a screen


def is_grid(view: View) -> bool:
    """Whether some method was tried at several settings. The named cases of an ablation do not count."""
    return any(view.cases[labels].duplicated().any() for labels in view.methods.values())


def is_failure(note: str) -> bool:
    return bool(re.search(r"\d run\(s\) failed\.", note))


def cautions(found: list[View], notes: list[str], limit: int = 50) -> list[str]:
    """With at most `limit` of the sweep's own notes."""
    is_old = any(view.interval == VIEWERS_ONLY for view in found)
    general = [NO_IMAGES] * is_old + [GRID] * any(map(is_grid, found))
    more = [f"sweep.json has {count(len(notes) - limit, 'more note')}."] * (len(notes) > limit)
    return general + [brief(note, LONGEST_NOTE) for note in notes[:limit]] + more


def _left_out(view: View, labels: pd.Index) -> list[str]:
    """A summary, method by method, of the runs that a table of `labels` does not show."""
    if (left := view.summary[~view.twins.isin(labels)]).empty:
        return []
    summaries = [
        f"{count(len(own), 'setting')} of {plain(method)}, with gains of {extent(own['CC_gain'])} CC "
        f"({tally(own['CC_verdict'])})"
        for method, own in left.groupby("method", sort=False)
    ]
    return [f"Only in summary.csv: {'; '.join(summaries)}."]


def footnote(view: View, labels: pd.Index) -> str:
    """What a table of `labels` must add."""
    rows = view.summary.loc[labels]
    unfair = rows.loc[rows["CC_verdict"] == UNFAIR, "blind"].unique()
    notes = [
        f"Intervals cover {view.interval}.",
        *[TWINS] * bool(view.twins.isin(labels).sum() > len(labels)),
        *_left_out(view, labels),
        *[SHOTS_SEEN] * bool(labels.isin(view.few_shots.index).any()),
        *(f"† The method {MISMATCH[blind]}." for blind in unfair),
    ]
    return " ".join(notes)

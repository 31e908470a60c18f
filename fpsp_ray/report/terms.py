"""What the project's own words mean, for a reader who meets them first in a report."""

import re

from fpsp_ray.report.view import View

MEANINGS = {
    "usm": "the universal saliency map, which is the same for every viewer. Gains are measured from it.",
    "seen": "the protocol in which other viewers' gaze on each test image is known.",
    "unseen": "the protocol in which nobody's gaze on a test image is known, so maps are predicted from pixels.",
    "CC": "the correlation between a predicted map and the viewer's own gaze.",
    "shots": "C, the number of images that a new viewer looks at.",
    "The typical path": "a method's one best guess. A sampled path varies as a person's would.",
    "ScanMatch": "a likeness of two paths from 0 to 1, and so is MultiMatch.",
    "SED": "the number of edits that turn one path into the other, so lower is better.",
}
OF_PATHS = "The typical path", "ScanMatch", "SED"
COMMON = "CC", "shots", *OF_PATHS  # the field knows these, and a terminal has no room for them


def _used(view: View) -> dict[str, str]:
    methods = {method: f"{meaning}." for method in view.summary["method"].unique() if (meaning := view.meaning(method))}
    words = [view.protocol, "CC"]
    if view.summary["shots"].notna().any():
        words.append("shots")
    if "SED" in view.summary:
        words += OF_PATHS
    return {"usm": MEANINGS["usm"]} | methods | {word: MEANINGS[word] for word in words}


def first_met(views: list[View]) -> list[dict[str, str]]:
    """For each view, the words that it uses and no earlier one did, with their meanings."""
    found: list[dict[str, str]] = []
    for view in views:
        met = {word for earlier in found for word in earlier}
        found.append({word: meaning for word, meaning in _used(view).items() if word not in met})
    return found


def explained(sentence: str) -> str:
    """For an opening sentence, which is read before any list of terms."""
    return re.sub(r"(?<= )usm\b(?![:'”]\w|”)", "usm (the universal map)", sentence, count=1)

"""What the project's own words mean, for a reader who meets them first in a report."""

import re

from fpsp_ray.report.view import View

MEANINGS = {
    "usm": "the universal saliency map, which is the same for every viewer. Gains are measured from it.",
    "uniform": "the blend of fpsp with an equal weight for every pool viewer, so it knows nothing of the new viewer.",
    "seen": "the protocol in which other viewers' gaze on each test image is known.",
    "unseen": "the protocol in which nobody's gaze on a test image is known, so maps are predicted from pixels.",
    "CC": "the correlation between a predicted map and the viewer's own gaze.",
    "shots": "C, the number of images that a new viewer looks at.",
}
OURS = "usm", "uniform", "seen", "unseen"  # the others are the field's, and a terminal has no room for them


def first_met(views: list[View]) -> list[dict[str, str]]:
    """For each view, the words that it uses and no earlier one did, with their meanings."""
    left, found = dict(MEANINGS), []
    for view in views:
        used = {"usm", "CC", view.protocol, *view.summary["method"]}
        if view.summary["shots"].notna().any():
            used.add("shots")
        found.append({word: left.pop(word) for word in list(left) if word in used})
    return found


def explained(sentence: str) -> str:
    """For an opening sentence, which is read before any list of terms."""
    return re.sub(r"(?<= )usm\b(?![:'”]\w|”)", "usm (the universal map)", sentence, count=1)

"""What a sweep found, in sentences. No setting is ever singled out for its test score."""

import pandas as pd

from fpsp_ray.pipeline.outcome import REPEATS
from fpsp_ray.report.contrasts import ABLATION, OTHERS, RANDOM, Contrast
from fpsp_ray.report.text import brief, count, listing, plain, setting, signed
from fpsp_ray.report.view import BLIND, NOT_SALICON, View
from fpsp_ray.tracking.statistics import BETTER, MIN_VIEWERS, TIED, UNKNOWN, UNPAIRED, WORSE

VERBS = {
    BETTER: "beats",
    WORSE: "is worse than",
    TIED: "cannot be told apart from",
    UNKNOWN: "has too few viewers to be judged against",
    UNPAIRED: "has no run to pair with",
}
GRID = (
    "A grid is descriptive: its intervals are not corrected for the number of settings, and its best score is not a "
    "tuned result. To choose settings, run `fpsp sweep search`."
)
NOTHING = "No run finished, so there is nothing to report."
MOST_NAMED = 6
LONGEST_NOTE = 400  # a failed run's error can fill a screen


def gains(view: View, labels: pd.Index | list[str]) -> pd.DataFrame:
    """The gains in CC of `labels`, under the names of a `Difference`."""
    names = {"CC_gain": "mean", "CC_gain_low": "low", "CC_gain_high": "high", "CC_verdict": "verdict"}
    return view.summary.loc[labels, [*names, "viewers"]].rename(columns=names)


def _size(gap: pd.Series) -> str:
    if gap["verdict"] == UNPAIRED:
        return "no gain was measured"
    if gap["verdict"] == UNKNOWN:
        return f"{signed(gap['mean'])} CC, with no interval below {MIN_VIEWERS} viewers"
    return f"{signed(gap['mean'])} CC (95% interval {signed(gap['low'])} to {signed(gap['high'])})"


def claim(who: str, rival: str, gaps: pd.DataFrame) -> str:
    """One verdict with its size, or a tally of several."""
    tally = {verdict: n for verdict in VERBS if (n := int((gaps["verdict"] == verdict).sum()))}
    (first, n), *rest = tally.items()
    opening = f"{plain(who)} {VERBS[first]} {rival}"
    if len(gaps) == 1:
        return f"{opening}: {_size(gaps.iloc[0])}."
    if not rest:
        return f"{opening} in {'both' if n == 2 else f'all {n:,}'} settings."
    clauses = [f"{VERBS[verdict]} it in {times:,}" for verdict, times in rest]
    return listing([f"{opening} in {n:,} of {len(gaps):,} settings", *clauses]) + "."


def _method(view: View, method: str, who: str = "") -> str:
    labels = view.methods[method]
    label = view.reference(labels)
    if view.summary.loc[labels, "case"].nunique() > 1:  # the variants of an ablation have a sentence of their own
        labels, who = pd.Index([label]), label + f" ({NOT_SALICON})" * (method == "salgan")
    who = who or (f"{method} ({NOT_SALICON})" if method == "salgan" else method)
    sentence = claim(who, "usm", gains(view, labels))
    if len(labels) > 1:
        used = view.settings.loc[label]
        at = ", ".join(f"{axis}={used[axis]}" for axis in view.varying(labels) if used[axis])
        sentence += f" At {plain(at or label)}: {_size(gains(view, [label]).iloc[0])}."
    if (share := view.summary.at[label, "fallback"]) > 0:
        sentence = f"{sentence[:-1]}; {share:.0%} of viewers fell back to usm."
    return sentence


def _by_verdict(names: pd.Series, verdicts: pd.Series) -> dict[str, str]:
    """Each verdict that was given, and a list of the names that got it."""
    lists = {}
    for verdict in VERBS:
        if named := names[verdicts == verdict].unique().tolist():
            lists[verdict] = listing(
                named[:MOST_NAMED] + [f"{len(named[MOST_NAMED:])} more"] * (len(named) > MOST_NAMED)
            )
    return lists


def _ablation(method: str, pairs: pd.DataFrame) -> str:
    if pairs["who"].duplicated().any():  # each case at several settings, which may disagree
        return claim("A variant", f"the full {method}", pairs)
    lists = _by_verdict("“" + pairs["who"] + "”", pairs["verdict"])
    return f"Against the full {method}. " + " ".join(f"{v.capitalize()}: {names}." for v, names in lists.items())


def said(view: View, contrast: Contrast) -> list[str]:
    pairs = contrast.pairs
    if contrast.rival == ABLATION:
        bases = pairs["other"].map(view.summary["method"])
        return [plain(_ablation(str(method), cases)) for method, cases in pairs.groupby(bases, sort=False)]
    if contrast.rival == OTHERS:
        lead, rivals = view.names[pairs["label"].iloc[0]], pairs["other"].map(view.names)
        if len(pairs) == 1:
            return [claim(lead, rivals.iloc[0], pairs)]
        clauses = [f"{VERBS[verdict]} {names}" for verdict, names in _by_verdict(rivals, pairs["verdict"]).items()]
        return [f"{lead} {'; it '.join(clauses)}."]
    return [claim(str(who), contrast.rival, own) for who, own in pairs.groupby("who", sort=False)][:MOST_NAMED]


def _choice(view: View, search: dict) -> str:
    folds = count(search["folds"], "validation fold")
    if view.rows["seed"].nunique() > 1:
        return f"It chose for each split apart, on that split's {folds} alone."
    winner = [f"{key}={setting(value)}" for key, value in search["winner"].items() if key not in REPEATS]
    return plain(f"It chose {', '.join(winner)}, on {folds} alone.")


def findings(view: View, contrasts: list[Contrast]) -> list[str]:
    """The most important first."""
    if not view.methods:
        usm = view.summary[view.summary["method"] == "usm"]
        score = f" usm scores CC {usm['CC'].iloc[0]:.4f}." if len(usm) == 1 else ""
        return [f"No method here can be judged against usm.{score}"]
    methods = [method for method in view.methods if method != "uniform"] or ["uniform"]
    sentences = [_method(view, method) for method in methods[:2]]
    if (search := view.outcome.search) and not view.validation:
        sentences = [_method(view, methods[0], "On the test viewers, the search's choice"), _choice(view, search)]
    for contrast in contrasts:
        if contrast.rival == RANDOM and view.rows["draw"].nunique() > 1:  # such a sweep was run to ask this
            sentences.insert(0, claim("Choosing the images", RANDOM, contrast.pairs))
    return sentences + [sentence for contrast in contrasts for sentence in said(view, contrast)]


def cautions(found: list[View], notes: list[str], limit: int = 50) -> list[str]:
    """What a reader must know before quoting these results, with at most `limit` of the sweep's own notes."""
    is_grid = any(len(labels) > 1 for view in found for labels in view.methods.values() if not view.outcome.search)
    more = [f"sweep.json has {count(len(notes) - limit, 'more note')}."] * (len(notes) > limit)
    return [GRID] * is_grid + [brief(note, LONGEST_NOTE) for note in notes[:limit]] + more


def footnote(view: View, labels: pd.Index) -> str:
    """What a table of `labels` must add."""
    left = len(view.summary) - len(labels)
    parts = [f"Left out: {left:,} of {len(view.summary):,} rows, without regard to score. summary.csv has all."]
    who = "A method in this table" if view.protocol == "unseen" else "† The method"
    return " ".join(parts * bool(left) + [f"{who} {BLIND}."] * bool(view.summary.loc[labels, "blind"].any()))

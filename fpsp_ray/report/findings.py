"""What a sweep found, in sentences. No setting is ever singled out for its test score."""

import pandas as pd

from fpsp_ray.pipeline.outcome import REPEATS, Outcome
from fpsp_ray.report import parts
from fpsp_ray.report.contrasts import ABLATION, OTHERS, RANDOM, Contrast, contrasts
from fpsp_ray.report.text import brief, count, listing, plain, setting, signed
from fpsp_ray.report.view import View, views
from fpsp_ray.tracking.intervals import MIN_IMAGES, MIN_VIEWERS, VIEWERS_ONLY
from fpsp_ray.tracking.statistics import BETTER, FELL_BACK, FEW_IMAGES, FEW_VIEWERS, TIED, UNFAIR, UNPAIRED, WORSE

VERBS = {
    BETTER: "beats",
    WORSE: "is worse than",
    TIED: "cannot be told apart from",
    FEW_VIEWERS: "has too few viewers to be judged against",
    FEW_IMAGES: "has too few images to be judged against",
    UNPAIRED: "has no run to pair with",
}
FEWEST = {FEW_VIEWERS: f"{MIN_VIEWERS} viewers", FEW_IMAGES: f"{MIN_IMAGES} test images"}
# Why a row is not comparable with its control, by whether the row is blind.
MISMATCH = {
    True: "never sees gaze on the test image, and its usm does",
    False: "sees gaze on the test image, and its usm does not",
}
ALL_FELL_BACK = "every viewer fell back to usm"
NO_IMAGES = (
    "Results that an earlier version wrote have no scores by image. Their intervals cover viewers only, and are too "
    "narrow where there are few test images. Run the sweep again for intervals over both."
)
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
    if gap["verdict"] == FELL_BACK:
        return ALL_FELL_BACK
    if gap["verdict"] in FEWEST:
        return f"{signed(gap['mean'])} CC, with no interval below {FEWEST[gap['verdict']]}"
    return f"{signed(gap['mean'])} CC (95% interval {signed(gap['low'])} to {signed(gap['high'])})"


def claim(who: str, rival: str, gaps: pd.DataFrame) -> str:
    """One verdict with its size, or a tally of several."""
    tally = {verdict: n for verdict in VERBS if (n := int((gaps["verdict"] == verdict).sum()))}
    if not tally:
        return f"{plain(who)} is not judged against {rival}: on one side, {ALL_FELL_BACK}."
    (first, n), *rest = tally.items()
    opening = f"{plain(who)} {VERBS[first]} {rival}"
    if len(gaps) == 1:
        return f"{opening}: {_size(gaps.iloc[0])}."
    if n == len(gaps):
        return f"{opening} in {'both' if n == 2 else f'all {n:,}'} settings."
    clauses = [f"{VERBS[verdict]} it in {times:,}" for verdict, times in rest]
    sentence = listing([f"{opening} in {n:,} of {len(gaps):,} settings", *clauses]) + "."
    fell_back = len(gaps) - sum(tally.values())
    return sentence + f" In {fell_back:,}, {ALL_FELL_BACK}." * (fell_back > 0)


def _method(view: View, method: str) -> str:
    labels = view.methods[method]
    label = view.reference(labels)
    who = "On the test viewers, the search's choice" if label == view.winner and not view.validation else method
    if view.cases[labels].nunique() > 1:  # the variants of an ablation have a sentence of their own
        labels, who = pd.Index([label]), label
    who, gaps = view.with_caveat(who, label), gains(view, labels)
    if (gaps["verdict"] == FELL_BACK).all():
        return f"{who} is the usm here: {ALL_FELL_BACK}{' in every setting' * (len(labels) > 1)}."
    sentence = claim(who, "usm", gaps).removesuffix(".")
    if len(labels) > 1:
        used = view.settings.loc[label]
        at = ", ".join(f"{axis}={used[axis]}" for axis in view.varying(labels) if used[axis])
        sentence += f". At {plain(at or label)}: {_size(gaps.loc[label])}"
    if 0 < (share := view.summary.at[label, "fallback"]) < 1:
        sentence += f"; {share:.0%} of viewers fell back to usm"
    if label in view.few_shots:
        sentence += f"; a viewer had seen only {view.few_shots[label]:.1f} of the shots, on average"
    return f"{sentence}."


def _not_comparable(view: View) -> list[str]:
    """A sentence for each method that has no row to judge against `usm`."""
    unfair = view.families(view.summary["CC_verdict"] == UNFAIR)
    first = {method: labels[0] for method, labels in unfair.items() if method not in view.methods}
    return [
        f"{view.with_caveat(method, label)} is not comparable with usm: it {MISMATCH[view.summary.at[label, 'blind']]}."
        for method, label in first.items()
    ]


def _by_verdict(names: pd.Series, verdicts: pd.Series, most: int) -> dict[str, str]:
    """Each verdict that was given, and a list of the names that got it."""
    lists = {}
    for verdict in (*VERBS, FELL_BACK):
        if named := names[verdicts == verdict].unique().tolist():
            lists[verdict] = listing(named[:most] + [f"{len(named) - most} more"] * (len(named) > most))
    return lists


def _ablation(method: str, pairs: pd.DataFrame) -> str:
    # Each case may be at several settings, which may disagree.
    if pairs["who"].duplicated().any() or (pairs["verdict"] == FELL_BACK).all():
        return claim("A variant", f"the full {method}", pairs)
    lists = _by_verdict("“" + pairs["who"] + "”", pairs["verdict"], MOST_NAMED)
    return f"Against the full {method}. " + " ".join(f"{v.capitalize()}: {names}." for v, names in lists.items())


def _against_methods(who: str, rivals: pd.Series, pairs: pd.DataFrame) -> str:
    pairs = pairs[pairs["verdict"] != FELL_BACK] if set(pairs["verdict"]) != {FELL_BACK} else pairs[:1]
    if len(pairs) == 1:
        return claim(who, rivals[pairs.index[0]], pairs)
    lists = _by_verdict(rivals[pairs.index], pairs["verdict"], len(pairs))
    return f"{who} {'; it '.join(f'{VERBS[verdict]} {names}' for verdict, names in lists.items())}."


def said(view: View, contrast: Contrast) -> list[str]:
    pairs = contrast.pairs
    if contrast.rival == ABLATION:
        bases = pairs["other"].map(view.summary["method"])
        return [plain(_ablation(str(method), cases)) for method, cases in pairs.groupby(bases, sort=False)]
    groups = pairs.groupby("who", sort=False)
    if contrast.rival == OTHERS:
        return [_against_methods(str(who), own["other"].map(view.names), own) for who, own in groups]
    return [claim(str(who), contrast.rival, own) for who, own in groups]


def _choice(view: View, search: dict) -> str:
    folds = count(search["folds"], "validation fold")
    if view.rows["seed"].nunique() > 1:
        return f"It chose for each split apart, on that split's {folds} alone."
    winner = [f"{key}={setting(value)}" for key, value in search["winner"].items() if key not in REPEATS]
    return plain(f"It chose {', '.join(winner)}, on {folds} alone.")


def headlines(view: View, contrasts: list[Contrast]) -> list[str]:
    """A sentence for every method, and what the sweep was run to ask. The most important is first."""
    sentences = [_method(view, method) for method in view.methods]
    if not sentences:
        usm = view.summary[view.summary["method"] == "usm"]
        score = f" usm scores CC {usm['CC'].iloc[0]:.4f}." if len(usm) == 1 else ""
        sentences.append(f"No method here can be judged against usm.{score}")
    if (search := view.outcome.search) and view.winner in view.methods and not view.validation:
        sentences.insert(1, _choice(view, search))
    for contrast in contrasts:
        if contrast.rival == RANDOM and view.rows["draw"].nunique() > 1:
            sentences.insert(0, claim("Choosing the images", RANDOM, contrast.pairs))
    return sentences + parts.sentences(view) + _not_comparable(view)


def headline(outcome: Outcome) -> str:
    """The sentence that the report opens with, as plain text."""
    if not (found := views(outcome)):
        return NOTHING
    return f"{headlines(found[0], contrasts(found[0]))[0]} ({found[0].stamp})"


def findings(view: View, contrasts: list[Contrast]) -> list[str]:
    return headlines(view, contrasts) + [sentence for contrast in contrasts for sentence in said(view, contrast)]


def cautions(found: list[View], notes: list[str], limit: int = 50) -> list[str]:
    """What a reader must know before quoting these results, with at most `limit` of the sweep's own notes."""
    is_grid = any(len(labels) > 1 for view in found for labels in view.methods.values())
    is_old = any(view.interval == VIEWERS_ONLY for view in found)
    more = [f"sweep.json has {count(len(notes) - limit, 'more note')}."] * (len(notes) > limit)
    return [NO_IMAGES] * is_old + [GRID] * is_grid + [brief(note, LONGEST_NOTE) for note in notes[:limit]] + more


def footnote(view: View, labels: pd.Index) -> str:
    """What a table of `labels` must add."""
    left = len(view.summary) - len(labels)
    rows, parts = view.summary.loc[labels], [f"Intervals cover {view.interval}."]
    if left:
        parts.append(f"Left out: {left:,} of {len(view.summary):,} rows, without regard to score. summary.csv has all.")
    if labels.isin(view.few_shots.index).any():
        parts.append(
            "Shots seen is the mean over viewers, where some had not looked at as many images as were asked for."
        )
    unfair = rows.loc[rows["CC_verdict"] == UNFAIR, "blind"].unique()
    return " ".join([*parts, *(f"† The method {MISMATCH[blind]}." for blind in unfair)])

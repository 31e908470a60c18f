"""Which parts of a method matter? Each named case is held against the full method, and ranked by what it changes."""

import pandas as pd

from fpsp_ray.report.answers import Answer
from fpsp_ray.report.claims import ALL_FELL_BACK, FEWEST
from fpsp_ray.report.contrasts import ABLATION, against
from fpsp_ray.report.enough import PAIR, first_advice
from fpsp_ray.report.text import listing, number, plain
from fpsp_ray.report.view import View
from fpsp_ray.tracking.statistics import BETTER, FELL_BACK, TIED, WORSE

MOST_IN_OPENING, MOST_NAMED = 3, 8
MINOR = 0.1  # of the largest change: a smaller one stays out of the opening, however sure it is


def ranked(view: View, pairs: pd.DataFrame) -> pd.DataFrame:
    """Method by method, the largest change first."""
    method = pairs["other"].map(view.summary["method"])
    order = pairs.assign(method=method, turn=method.factorize()[0], change=-pairs["mean"].abs())
    return order.sort_values(["turn", "change"], kind="stable").drop(columns=["turn", "change"])


def without_controls(view: View, pairs: pd.DataFrame) -> pd.DataFrame:
    """No shots and another viewer's fit are not parts. They have sections of their own, and would dwarf the rest."""
    is_control = pairs["label"].map(view.where("fit", "other") | view.where("shots", "0"))
    return pairs if is_control.all() else pairs[~is_control]


def _cases(view: View, pairs: pd.DataFrame) -> pd.DataFrame:
    """A pair for each case, at its reference settings."""
    cases = [pd.Index(labels) for _, labels in pairs.groupby("who")["label"]]
    return pairs[pairs["label"].isin([view.reference(case) if len(case) > 1 else case[0] for case in cases])]


def _effects(cases: pd.DataFrame) -> str:
    effects = [
        f"“{who}” {'gains' if mean > 0 else 'costs'} {number(abs(mean))} CC"
        for who, mean in cases[["who", "mean"]].to_numpy()
    ]
    return listing(effects, MOST_NAMED)


def _method(view: View, method: str, cases: pd.DataFrame) -> tuple[str, list[str]]:
    """The opening sentence, and the details."""
    matter = cases[cases["verdict"].isin([BETTER, WORSE])]
    details = []
    if len(matter):
        changes = matter["mean"].abs()
        leading = min(MOST_IN_OPENING, (changes >= MINOR * changes.max()).sum())
        opening = f"What matters most in {method}: {_effects(matter[:leading])}."
        if len(rest := matter[leading:]):
            details.append(f"What matters less in {method}: {_effects(rest)}.")
        if tied := [f"“{who}”" for who in cases.loc[cases["verdict"] == TIED, "who"]]:
            details.append(f"Not shown to matter in {method}: {listing(tied, MOST_NAMED)}.")
    else:
        small = cases["verdict"].isin(FEWEST).any()
        finding = "The study is too small to tell which parts matter" if small else "No part is shown to matter"
        opening = f"{finding} in {method}. At face value, {_effects(cases[:MOST_IN_OPENING])}."
    if fell_back := [f"“{who}”" for who in cases.loc[cases["verdict"] == FELL_BACK, "who"]]:
        details.append(f"Not judged in {method}, since on one side {ALL_FELL_BACK}: {listing(fell_back, MOST_NAMED)}.")
    return plain(opening), list(map(plain, details))


def answer(view: View) -> Answer | None:
    if not (contrast := against(view, ABLATION)):
        return None
    sentences, labels, details, largest = [], [], [], []
    for method, pairs in ranked(view, contrast.pairs).groupby("method", sort=False):
        cases = _cases(view, without_controls(view, pairs))
        opening, more = _method(view, str(method), cases)
        sentences.append(opening)
        labels.append(cases["other"].iloc[0])
        details += more
        largest.append(cases[PAIR].to_numpy()[0])
    weight = contrast.pairs["who"].nunique() + 1
    return Answer(sentences, labels, weight, contrast.title, details, first_advice(view, largest))

"""Paired comparisons with controls other than `usm`, wherever a sweep holds both sides."""

from dataclasses import dataclass

import pandas as pd

from fpsp_ray.report.view import View
from fpsp_ray.tracking.statistics import differences

ABLATION, OTHERS, RANDOM = "the full method", "the other methods", "random selection"


@dataclass(frozen=True, eq=False)
class Contrast:
    title: str
    rival: str  # what the pairs are held against, as a sentence names it
    pairs: pd.DataFrame  # label, other, who (the sentence's subject), and the fields of a `Difference`
    charted: bool = True


def _matched(view: View, axis: str, value: str, among: pd.Series | bool = True) -> pd.DataFrame:
    """Pairs each label with the one that has `axis=value` and agrees on every other setting that it uses."""
    rivals = view.where(axis, value)
    if not rivals.any():
        return pd.DataFrame(columns=["label", "other"])
    eligible = view.summary.index.isin([label for labels in view.methods.values() for label in labels])
    settings = view.settings.drop(columns=axis).assign(control=view.summary["control"].fillna("none"))
    ours = settings[eligible & among & ~rivals & ~view.where(axis, "")].reset_index()
    theirs = settings[rivals].rename_axis("other")
    found = []
    for used, alike in theirs.groupby([theirs[name] != "" for name in theirs]):
        shared = list(theirs.columns[list(used)])
        found.append(ours.merge(alike[shared].reset_index(), on=shared)[["label", "other"]])
    return pd.concat(found).drop_duplicates("label")


def _ablated(view: View) -> pd.DataFrame:
    """Pairs each named case with its method's base, at the nearest settings."""
    cases, pairs = view.summary["case"].fillna(""), []
    family = view.summary["method"].mask((view.summary["method"] == "uniform") & (cases != ""), "fpsp")
    codes = view.settings.apply(lambda values: values.factorize()[0])
    for method, own in view.methods.items():
        named = cases[(family == method) & (cases != "")]
        if len(named):
            bases = own[cases[own] == cases[view.reference(own)]]
            theirs = codes.loc[bases].to_numpy()
            for label in named.index.difference(bases, sort=False):
                pairs.append((label, bases[(theirs != codes.loc[label].to_numpy()).sum(1).argmin()]))
    return pd.DataFrame(pairs, columns=["label", "other"])


def contrasts(view: View) -> list[Contrast]:
    method = view.summary["method"]
    others = [label for label in view.featured[1:] if method[label] != "uniform"]
    lead = pd.DataFrame([(view.featured[0], label) for label in others], columns=["label", "other"])
    uniform = _matched(view, "method", "uniform", method == "fpsp")
    wanted = [  # title, rival, pairs, the column that names who is compared, whether it deserves a figure
        ("Which parts matter", ABLATION, _ablated(view), "case", True),
        ("Chosen against random images", RANDOM, _matched(view, "selection", "random"), "selection", True),
        ("Similar viewers against all viewers", "uniform", uniform, "method", False),
        ("Method against method", OTHERS, lead, "method", False),
        ("What the viewer's own gaze adds", "its shots=0 control", _matched(view, "shots", "0"), "method", True),
        (
            "With and without the offset",
            "its fit without the offset",
            _matched(view, "bayes.offset", "false"),
            "method",
            True,
        ),
        ("The viewer's fit against another's", "another viewer's fit", _matched(view, "fit", "other"), "method", True),
    ]
    found = []
    for title, rival, pairs, who, charted in wanted:
        if len(pairs):
            pairs = pairs.iloc[view.summary.index.get_indexer(pairs["label"]).argsort(kind="stable")]
            pairs = pairs.reset_index(drop=True)
            pairs["who"] = pairs["label"].map(view.summary[who])
            gaps = differences(view.rows, pairs["label"].tolist(), pairs["other"].tolist())
            found.append(Contrast(title, rival, pairs.join(gaps), charted))
    return found

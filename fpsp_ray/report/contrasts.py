"""Paired comparisons with controls other than `usm`, wherever a sweep holds both sides."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import pandas as pd

from fpsp_ray.report.text import plain, setting
from fpsp_ray.report.view import MOST_VIEWS, View
from fpsp_ray.tracking.statistics import FELL_BACK, UNFAIR, differences

ABLATION, OTHERS, RANDOM = "the full method", "the other methods", "random selection"


@dataclass(frozen=True, eq=False)
class Contrast:
    title: str
    rival: str  # what the pairs are held against, as a sentence names it
    pairs: pd.DataFrame  # label, other, who (the sentence's subject), and the fields of a `Difference`
    charted: bool = True


def matched(view: View, axis: str, value: str, among: pd.Series | bool = True) -> pd.DataFrame:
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
    pairs = pd.concat(found).drop_duplicates("label")
    return pairs.iloc[view.summary.index.get_indexer(pairs["label"]).argsort(kind="stable")]


def _ablated(view: View) -> pd.DataFrame:
    """Pairs each named case with its method's base, at the nearest settings."""
    cases, pairs = view.cases, []
    family = view.summary["method"].replace(view.stand_ins)
    codes = view.settings.apply(lambda values: values.factorize()[0])
    for method, own in view.methods.items():
        named = cases[(family == method) & (cases != "")]
        if len(named):
            bases = own[cases[own] == cases[view.reference(own)]]
            theirs = codes.loc[bases].to_numpy()
            for label in named.index.difference(bases, sort=False):
                pairs.append((label, bases[(theirs != codes.loc[label].to_numpy()).sum(1).argmin()]))
    return pd.DataFrame(pairs, columns=["label", "other"])


def _methods(view: View) -> pd.DataFrame:
    """Pairs every method with every other, each at its reference among the rows that are not the USM."""
    families = view.families(view.summary["CC_verdict"] != FELL_BACK)
    featured = [view.reference(labels) for labels in families.values()]
    return pd.DataFrame(itertools.combinations(featured, 2), columns=["label", "other"])


def _contrast(
    view: View, title: str, rival: str, pairs: pd.DataFrame, who: pd.Series, charted: bool = True
) -> Contrast:
    """`who` gives each label its subject in a sentence."""
    if pairs.empty:
        return Contrast(title, rival, pairs)
    pairs = pairs.reset_index(drop=True)
    pairs = pairs.join(differences(view.rows, pairs["label"].tolist(), pairs["other"].tolist()))
    pairs = pairs[pairs["verdict"] != UNFAIR].reset_index(drop=True)
    return Contrast(title, rival, pairs.assign(who=pairs["label"].map(who)), charted)


def _declared(view: View, who: pd.Series) -> Iterator[Contrast]:
    """Methods that declare the same control share a contrast."""
    declaring: dict[tuple[str, str, str, str], list[str]] = {}
    for method, control in view.controls:
        key = control["title"], control["rival"], control["setting"], setting(control["value"])
        declaring.setdefault(key, []).append(method)
    for (title, rival, axis, value), methods in declaring.items():
        pairs = matched(view, axis, value, view.summary["method"].isin(methods))
        yield _contrast(view, title, plain(rival), pairs, who, charted=axis != "method")


@lru_cache(maxsize=MOST_VIEWS)
def every_contrast(view: View) -> list[Contrast]:
    method = view.summary["method"].mask(view.summary.index == view.winner, view.winner)
    random, no_shots = matched(view, "selection", "random"), matched(view, "shots", "0")
    swapped = matched(view, "fit", "other")
    found = [
        _contrast(view, "Which parts matter", ABLATION, _ablated(view), view.cases),
        _contrast(view, "Chosen against random images", RANDOM, random, view.summary["selection"]),
        *_declared(view, method),
        _contrast(view, "Method against method", OTHERS, _methods(view), view.names, charted=False),
        _contrast(view, "What the viewer's own gaze adds", "its shots=0 control", no_shots, method),
        _contrast(view, "The viewer's fit against another's", "another viewer's fit", swapped, method),
    ]
    return [contrast for contrast in found if len(contrast.pairs)]


def without_likes_of_usm(view: View, pairs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Without the pairs of two methods of which one has only `usm`'s scores, which must not pass for its own."""
    method, like_usm = view.summary["method"], view.like_usm(metric)
    one_method = pairs["label"].map(method) == pairs["other"].map(method)
    return pairs[one_method | ~(pairs["label"].isin(like_usm) | pairs["other"].isin(like_usm))].reset_index(drop=True)


@lru_cache(maxsize=MOST_VIEWS)
def contrasts(view: View) -> list[Contrast]:
    """Those that say something about maps."""
    found = [replace(one, pairs=without_likes_of_usm(view, one.pairs, "CC")) for one in every_contrast(view)]
    return [contrast for contrast in found if len(contrast.pairs)]


def against(view: View, rival: str) -> Contrast | None:
    return next((contrast for contrast in contrasts(view) if contrast.rival == rival), None)

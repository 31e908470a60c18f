"""Does each method beat the universal map, and which is ahead? No setting is singled out for its test score."""

import math
import re

import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype

from fpsp_ray.pipeline.labels import split_name
from fpsp_ray.pipeline.outcome import REPEATS
from fpsp_ray.report.answers import Answer
from fpsp_ray.report.claims import ALL_FELL_BACK, against_each, claim, claims, gains, size
from fpsp_ray.report.contrasts import OTHERS, against
from fpsp_ray.report.enough import PAIR, advice_on_gains, first_advice
from fpsp_ray.report.text import count, plain, rounded, setting
from fpsp_ray.report.view import FEWEST_POINTS, View
from fpsp_ray.tracking.statistics import BETTER, FELL_BACK, WORSE

REVERSED = {BETTER: WORSE, WORSE: BETTER}


def _remarks(view: View, label: str) -> str:
    remarks = ""
    if 0 < (share := view.summary.at[label, "fallback"]) < 1:
        remarks += f"; {share:.0%} of viewers fell back to usm"
    if label in view.few_shots:
        remarks += f"; a viewer had seen only {view.few_shots[label]:.1f} of the shots, on average"
    return remarks


def _method(view: View, method: str) -> list[str]:
    """Its main verdict against `usm`, then those at other settings, and last its reference's gain."""
    labels, label = view.methods[method], view.references[method]
    who = "On the test viewers, the search's choice" if label == view.winner and not view.validation else method
    who = view.with_caveat(who, label)
    if view.cases[labels].nunique() > 1:  # the variants of an ablation have an answer of their own
        labels, who = pd.Index([label]), view.names[label]
    gaps = gains(view, labels)
    if (gaps["verdict"] == FELL_BACK).all():
        return [f"{who} gains nothing over usm: {ALL_FELL_BACK}{' in every setting' * (len(labels) > 1)}."]
    if labels.isin(view.like_usm("CC")).all():
        return [f"{who} has the same CC as usm for every viewer."]
    if len(labels) == 1:
        return [claim(who, "usm", gaps.iloc[0]).removesuffix(".") + f"{_remarks(view, label)}."]
    sentences = claims(view, who, "usm", gaps)
    if gaps.index[gaps["verdict"] == FELL_BACK].tolist() == [label]:  # the last sentence is about the reference
        return sentences
    at = view.held(method, []) or view.names[label]
    return [*sentences, f"At {at}: {size(gaps.loc[label])}{_remarks(view, label)}."]


def _spread(chosen: pd.Series) -> str:
    """Such as `0.725 to 0.8` or `ais or random`."""
    levels = chosen.dropna().drop_duplicates().infer_objects().sort_values()
    if is_any_real_numeric_dtype(levels) and len(levels) > 2:
        return f"{rounded(levels.iloc[0])} to {rounded(levels.iloc[-1])}"
    return " or ".join(map(rounded, levels))


def _choice(view: View, search: dict) -> str:
    folds = count(search["folds"], "validation fold")
    trials = [trial["settings"] for trial in search["trials"]]
    tried = pd.DataFrame(trials).map(setting).nunique()
    # A setting that the winner's method ignores, such as τ for bayes, is null in its rows.
    used = view.rows[view.rows["label"] == view.winner].dropna(axis="columns", how="all")
    chosen = [key for key in search["winner"] if key in used and key not in REPEATS]
    searched = [key for key in chosen if tried.get(key, 0) > 1] or chosen
    if len(set(map(split_name, trials))) > 1:
        choices = [f"{key}={_spread(used[key])}" for key in searched]
        return plain(f"Each split chose on its own {folds} alone: {', '.join(choices)}.")
    choices = [f"{key}={rounded(search['winner'][key])}" for key in searched]
    return plain(f"It chose {', '.join(choices)}, on {folds} alone.")


def _against_the_rest(view: View, label: str) -> pd.DataFrame:
    """`label` against each other method, the closest first."""
    if not (contrast := against(view, OTHERS)):
        return pd.DataFrame()
    pairs = contrast.pairs
    turned = pairs.assign(label=pairs["other"], other=pairs["label"], mean=-pairs["mean"])
    both = pd.concat([pairs, turned.assign(verdict=pairs["verdict"].replace(REVERSED))])
    return both[(both["label"] == label) & (both["verdict"] != FELL_BACK)].sort_values("mean")


def _ranking(view: View, gaps: pd.DataFrame, each: list[str], advice: list[str]) -> Answer:
    """Of several methods, each at its reference."""
    label = str(gaps["mean"].idxmax())
    gap, name = gaps.loc[label], view.names[label]
    verdict = f"It gains nothing: {ALL_FELL_BACK}." if gap["verdict"] == FELL_BACK else claim("It", "usm", gap)
    details = each
    if len(rest := _against_the_rest(view, label)):
        details = [against_each(name, rest["verdict"].set_axis(view.names[rest["other"]])), *each]
        advice = first_advice(view, rest[PAIR].to_numpy()) + advice
    sentence = f"Of {len(gaps)} methods, {name} scores highest. {verdict}"
    return Answer([sentence], [label], len(gaps), details=details, advice=advice, aside=each)


def _longest_axis(view: View, method: str) -> int:
    """The number of values on it. The number of shots is a question of its own."""
    axes = [axis for axis in view.numeric_axes(view.methods[method]) if axis != "shots"]
    return max((len(view.line(method, axis)) for axis in axes), default=1)


def answer(view: View) -> Answer:
    if not view.methods:
        usm = view.summary[view.summary["method"] == "usm"]
        score = f" usm scores CC {usm['CC'].iloc[0]:.4f}." if len(usm) == 1 else ""
        return Answer([f"No method here can be judged against usm.{score}"], [], 0)
    said = {method: _method(view, method) for method in view.methods}
    each = {method: " ".join(sentences) for method, sentences in said.items()}
    rivals = [method for method in view.methods if method not in view.stand_ins] or list(view.methods)
    weights = {method: math.inf if method == view.winner else _longest_axis(view, method) for method in rivals}
    first = max(rivals, key=weights.__getitem__)
    advice = advice_on_gains(view, [view.references[method] for method in [first, *rivals]])

    measured = gains(view, view.featured).dropna(subset="mean")
    if weights[first] < FEWEST_POINTS and min(len(rivals), len(measured)) > 1:
        return _ranking(view, measured, list(each.values()), advice)

    # The opening has the main verdict and the reference's gain. Verdicts at other settings follow it.
    main, *rest = said[first]
    opening = [main, *rest[-1:]]
    details = [re.sub("^It", "Elsewhere it", " ".join(rest[:-1]))] * (len(rest) > 1)
    if first == view.winner and view.outcome.search and not view.validation:
        opening.append(_choice(view, view.outcome.search))
    details += [sentence for method, sentence in each.items() if method != first]
    return Answer(opening, [view.references[first]], weights[first], "", details, advice, list(each.values()))

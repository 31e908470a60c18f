"""What a sweep found, in sentences. The answer to its own question comes first."""

from collections.abc import Callable
from functools import lru_cache

from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report import parts
from fpsp_ray.report.answers import Answer, ablation, methods, scanpaths, selection, shots
from fpsp_ray.report.cautions import MISMATCH
from fpsp_ray.report.claims import against_each, claim, claims
from fpsp_ray.report.contrasts import ABLATION, OTHERS, RANDOM, Contrast
from fpsp_ray.report.terms import explained
from fpsp_ray.report.view import MOST_VIEWS, View, views
from fpsp_ray.tracking.statistics import FELL_BACK, UNFAIR

# A sweep that is named after a question asks that one. Any other asks the one that it spends most values on.
QUESTIONS: dict[str, Callable[[View], Answer | None]] = {
    "scanpaths": scanpaths.answer,
    "ablation": ablation.answer,
    "shots": shots.answer,
    "selection": selection.answer,
    "methods": methods.answer,
}
NOTHING = "No run finished, so there is nothing to report."
MOST_SHOWN = 3  # runs in a sheet of maps


@lru_cache(maxsize=MOST_VIEWS)
def answers(view: View) -> list[Answer]:
    """The one that leads is first."""
    found = {name: answer for name, question in QUESTIONS.items() if (answer := question(view))}
    return [found[name] for name in sorted(found, key=lambda name: (name != view.outcome.sweep, -found[name].weight))]


def _not_comparable(view: View) -> list[str]:
    """A sentence for each method that has no row to judge against `usm`."""
    unfair = view.families(view.summary["CC_verdict"] == UNFAIR)
    first = {method: labels[0] for method, labels in unfair.items() if method not in view.methods}
    return [
        f"{view.with_caveat(method, label)} is not comparable with usm: it {MISMATCH[view.summary.at[label, 'blind']]}."
        for method, label in first.items()
    ]


def findings(view: View) -> list[str]:
    """First the opening, which has a line for each of its sentences. Every method is in one of the rest."""
    lead, *others = answers(view)
    asides = [sentence for one in others for sentence in (one.sentences if one.aside is None else one.aside)]
    # One word of advice is enough: the leading answer's, or else that of the first other which leaves something open.
    later_advice = [] if lead.advice else [sentence for answer in others for sentence in answer.advice][:1]
    opening = explained("\n".join(lead.sentences))
    rest = [*lead.details, *lead.advice, *asides, *later_advice]
    return [opening, *rest, *parts.sentences(view), *_not_comparable(view)]


def headline(outcome: Outcome) -> str:
    """What the report opens with, as one line of plain text that ends by naming its data."""
    if not (found := views(outcome)):
        return NOTHING
    return f"{explained(' '.join(answers(found[0])[0].sentences))} ({found[0].stamp})"


def named_runs(view: View) -> list[str]:
    """Whose maps are shown: the labels that the opening names, and then the other methods' references."""
    named = answers(view)[0].labels
    method = view.summary["method"]
    others = [label for label in view.featured if method[label] not in {*method[named], *view.stand_ins}]
    return [*named, *others][:MOST_SHOWN]


def said(view: View, contrast: Contrast) -> list[str]:
    """What a contrast shows, unless an answer says it."""
    if contrast.rival in (ABLATION, RANDOM):
        return []
    sentences = []
    for who, own in contrast.pairs.groupby("who", sort=False):
        if contrast.rival != OTHERS:
            sentences.append(" ".join(claims(view, str(who), contrast.rival, own.set_index("label"))))
            continue
        rivals = own.set_axis(view.names[own["other"]])
        if len(judged := rivals[rivals["verdict"] != FELL_BACK]) > 1:
            sentences.append(against_each(str(who), judged["verdict"]))
        else:
            only = (judged if len(judged) else rivals).iloc[0]
            sentences.append(claim(str(who), str(only.name), only))
    return sentences

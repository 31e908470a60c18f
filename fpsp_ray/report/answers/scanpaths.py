"""How well are scanpaths predicted, and how much of that is the viewer's own?"""

import math
from functools import lru_cache

import pandas as pd

from fpsp_ray.report.answers import Answer
from fpsp_ray.report.claims import VERBS
from fpsp_ray.report.contrasts import OTHERS, every_contrast, without_likes_of_usm
from fpsp_ray.report.text import listing, plain, span
from fpsp_ray.report.view import MOST_VIEWS, View
from fpsp_ray.tracking.statistics import differences

TITLE = "Scanpaths"
DECIMALS = {"bits": 3, "ScanMatch": 3, "MultiMatch": 3, "SED": 2}
TYPICAL = "ScanMatch", "MultiMatch", "SED"


def scored(view: View) -> pd.Index:
    """The labels that have scanpath scores."""
    if "typical_length" not in view.rows:
        return pd.Index([])
    return view.summary.index[view.summary["bits"].notna()]


def means(view: View, columns: list[str]) -> pd.DataFrame:
    """For each label: within each viewer, and then over viewers."""
    return view.rows.groupby(["label", "subject"])[columns].mean().groupby("label").mean()


def leading(view: View) -> str | None:
    """The first method's reference. One that takes shots goes before one that does not."""
    featured = [label for label in view.featured if label in scored(view)]
    return min(featured, key=lambda label: view.settings.at[label, "shots"] == "", default=None)


@lru_cache(maxsize=MOST_VIEWS)
def gaps(view: View) -> pd.DataFrame:
    """Each label against each of its controls, on each metric: `label`, `rival`, `metric` and a `Difference`."""
    labels = scored(view)
    judged = view.summary.loc[[label for own in view.methods.values() for label in own], "control"]
    found = [judged.rename("other").rename_axis("label").reset_index().assign(rival="usm")]
    controls = [one for one in every_contrast(view) if one.rival != OTHERS]
    found += [one.pairs[["label", "other"]].assign(rival=one.rival) for one in controls]
    pairs = pd.concat(found)
    pairs = pairs[pairs["label"].isin(labels) & pairs["other"].isin(labels)].reset_index(drop=True)
    if pairs.empty:
        return pairs
    both = pairs["label"].tolist(), pairs["other"].tolist()
    measured = {name: pairs.join(differences(view.rows, *both, name)) for name in DECIMALS}
    return pd.concat([without_likes_of_usm(view, own, name).assign(metric=name) for name, own in measured.items()])


def figure(gap: dict) -> str:
    """Such as `+0.021 [+0.010, +0.033]`."""
    decimals = DECIMALS[gap["metric"]]
    mean = f"{gap['mean']:+z.{decimals}f}"
    return mean if pd.isna(gap["low"]) else f"{mean} {span(gap['low'], gap['high'], decimals)}"


def _against(rival: str, own: pd.DataFrame) -> str:
    said = []
    for verdict, verb in VERBS.items():
        if sizes := [f"{gap['metric']} ({figure(gap)})" for gap in own[own["verdict"] == verdict].to_dict("records")]:
            said.append(f"{verb} {rival} on {listing(sizes)}")
    return f"It {'; it '.join(said)}." * bool(said)


def answer(view: View) -> Answer | None:
    if not (label := leading(view)):
        return None
    own = means(view, [*DECIMALS, *(f"sample_{name}" for name in TYPICAL)]).loc[label]
    typical, sample = (
        listing([f"{name} {own[prefix + name]:.{DECIMALS[name]}f}" for name in TYPICAL]) for prefix in ("", "sample_")
    )
    opening = [
        plain(f"The typical path of {view.names[label]} scores {typical}, and one sampled path {sample}."),
        f"It predicts the next fixation {own['bits']:.2f} bits better than the centre prior.",
    ]
    theirs = gaps(view)[gaps(view)["label"] == label]
    details = [_against(str(rival), alike) for rival, alike in theirs.groupby("rival", sort=False)]
    return Answer(opening, [label], math.inf, TITLE, details=list(filter(None, details)))

"""Which ways of choosing the images beat choosing them at random, and where?"""

import pandas as pd

from fpsp_ray.report.answers import Answer
from fpsp_ray.report.claims import FEWEST, VERBS, differing, where
from fpsp_ray.report.contrasts import RANDOM, against
from fpsp_ray.report.enough import PAIR, first_advice
from fpsp_ray.report.text import count, extent, listing, plain
from fpsp_ray.report.view import View
from fpsp_ray.tracking.statistics import BETTER, FELL_BACK, TIED, WORSE


def _strategy(view: View, pairs: pd.DataFrame, verdict: str) -> str:
    """Where one strategy has this verdict, method by method."""
    places = []
    for method, own in pairs.groupby(view.summary["method"], sort=False):
        if len(found := own[own["verdict"] == verdict]):
            at = f" {where(view, found.index, own.index)}" * (len(own) > 1)
            places.append(f"for {method}{at} ({extent(found['mean'])} CC)")
    return plain(f"{pairs['who'].iloc[0]} {VERBS[verdict]} {RANDOM} {', and '.join(places)}.")


def _no_winner(pairs: pd.DataFrame) -> str:
    if (judged := pairs[pairs["verdict"] != FELL_BACK]).empty:
        return f"No strategy is judged against {RANDOM}: on one side, every viewer fell back to usm."
    sizes = f"In {count(len(judged), 'comparison')}, the difference is {extent(judged['mean'])} CC."
    if judged["verdict"].isin(FEWEST).all():
        return f"The study is too small to judge any strategy against {RANDOM}. {sizes}"
    return f"No strategy is shown to beat {RANDOM}. {sizes}"


def answer(view: View) -> Answer | None:
    if not (contrast := against(view, RANDOM)):
        return None
    pairs = contrast.pairs.set_index("label")
    strategies = [own for _, own in pairs.groupby("who", sort=False)]
    wins, losses = (
        [_strategy(view, own, verdict) for own in strategies if (own["verdict"] == verdict).any()]
        for verdict in (BETTER, WORSE)
    )
    tied = [plain(own["who"].iloc[0]) for own in strategies if (own["verdict"] == TIED).all()]
    details = losses + [f"{listing(tied)} cannot be told apart from {RANDOM} in any setting."] * bool(tied)
    won = pairs.index[pairs["verdict"] == BETTER]
    label = view.reference(won if len(won) else pairs.index)
    advice = first_advice(view, pairs.loc[[label]].reset_index()[PAIR].to_numpy())
    weight = len(strategies) + max(view.rows["draw"].nunique(), 1)
    aside = f"Chosen images against {RANDOM}: {differing(pairs['verdict'])} comparisons."
    labels = [label, pairs.at[label, "other"]]
    return Answer(wins or [_no_winner(pairs)], labels, weight, contrast.title, details, advice, [aside])

"""A search: its trials on the validation folds, its winner, and the trade between accuracy and C."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fpsp_ray.pipeline.labels import split_name
from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report import charts
from fpsp_ray.report.blocks import Figure, Section, Table
from fpsp_ray.report.tables import MOST_ROWS
from fpsp_ray.report.text import count, plain, rounded, signed
from fpsp_ray.report.view import stamp


def _points(panel: Axes, trials: pd.DataFrame, x: str) -> dict[str, Any]:
    kinds: dict[str, tuple[pd.Series, dict[str, Any]]] = {
        "complete": (trials["state"] == "complete", {"color": charts.BLUE, "alpha": 0.5, "s": 14, "linewidths": 0}),
        "stopped early": (
            trials["state"] == "stopped",
            {"color": charts.GREY, "marker": "x", "s": 12, "linewidths": 0.8},
        ),
        "winner": (trials["winner"], {"color": charts.ORANGE, "marker": "*", "s": 130, "edgecolors": "white"}),
    }
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    marks = {"USM": charts.zero(panel)}
    for name, (chosen, look) in kinds.items():
        if chosen.any():
            dense = bool(chosen.sum() > charts.MOST_VECTOR_POINTS)
            marks[name] = panel.scatter(trials[x][chosen], trials["gain"][chosen], zorder=3, rasterized=dense, **look)
    return marks


def _figures(trials: pd.DataFrame, metric: str, source: str) -> list[Figure]:
    across = {"trial": ("Trial", "The search's trials in order")}
    if "shots" in trials and trials["shots"].nunique() > 1:
        across["shots"] = "Images shown, C", "The search's trials against the number of images"
    caption = "The winner was chosen on these gains, so they flatter it. Quote its score on the test viewers."
    figures = []
    for x, (name, title) in across.items():
        panel = charts.panel()
        marks = _points(panel, trials, x)
        panel.set(xlabel=name, ylabel=f"Gain in {metric} over USM")
        if x == "shots" and len(front := trials[trials["pareto"]].sort_values(x)):
            (marks["Pareto front"],) = panel.step(front[x], front["gain"], where="post", color=charts.INK, lw=1)
        charts.legend(panel, marks)
        figures.append(charts.finish(panel, title, source, caption))
    return figures


def trials(outcome: Outcome, protocols: list[str]) -> Section:
    search = outcome.search
    if not search or not search["trials"]:
        return Section("The search", [])
    # Each split is searched apart, and the winner that is recorded here is the first split's.
    split = split_name(search["winner"])
    own = [trial for trial in search["trials"] if split_name(trial["settings"]) == split]
    settings = pd.DataFrame([trial["settings"] for trial in own])
    settings = settings.drop(columns=["seed", "fold", "test.subject"], errors="ignore")
    tried = settings.join(pd.DataFrame(own)[["state", "gain", "pareto"]].astype({"gain": float}))
    tried.insert(0, "trial", tried.index + 1)
    alike = [trial["state"] == "complete" and trial["settings"] == search["winner"] for trial in own]
    tried["winner"] = pd.Series(alike) & (pd.Series(alike).cumsum() == 1)
    source = stamp(outcome, protocols, validation=True)

    rows = tried.sort_values(["winner", "pareto"], ascending=False, kind="stable").head(MOST_ROWS)
    shown = rows[["trial", *settings, "state"]].astype(object).map(rounded)
    shown[f"{search['metric']} gain"] = rows["gain"].map(signed)
    shown["standing"] = rows["pareto"].map({True: "Pareto front", False: ""}).mask(rows["winner"], "winner")
    leading = rows["winner"] | rows["pareto"]
    caption = f"Mean gain over usm on {count(search['folds'], 'validation fold')}."
    blocks: list[Figure | Table] = [*_figures(tried, search["metric"], source)]
    if leading.any():
        blocks.append(Table("The winner and the Pareto front", source, caption, shown[leading], rows[leading]))
    cut = f" {len(rows)} of {len(tried):,} trials; the CSV has all." * (len(rows) < len(tried))
    blocks.append(Table("Trials", source, caption + cut, shown, tried, folded=True))
    states = ", ".join(f"{n:,} {state}" for state, n in tried["state"].value_counts().items())
    sentence = f"{count(len(tried), 'trial')}: {states}."
    if len(own) < len(search["trials"]):
        sentence += f" These are from {plain(split)}; sweep.json has those of the other splits."
    return Section("The search", blocks, [sentence])

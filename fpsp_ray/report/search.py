"""A search: its trials on the validation folds, its winner, and the trade between accuracy and C."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report import charts
from fpsp_ray.report.blocks import Figure, Section, Table
from fpsp_ray.report.tables import MOST_ROWS
from fpsp_ray.report.text import count, setting, signed
from fpsp_ray.report.view import stamp

MOST_VECTOR_POINTS = 1000


def _rounded(value: Any) -> str:
    """A value from a continuous range is shown to four digits. The table's CSV has them all."""
    return f"{value:.4g}" if isinstance(value, float) and value % 1 > 0 else setting(value)


def _points(panel: Axes, trials: pd.DataFrame, x: str) -> dict[str, Any]:
    kinds: dict[str, tuple[pd.Series, dict[str, Any]]] = {
        "complete": (trials["state"] == "complete", {"color": charts.BLUE, "alpha": 0.5, "s": 26, "linewidths": 0}),
        "stopped early": (trials["state"] == "stopped", {"color": charts.GREY, "marker": "x", "s": 24}),
        "winner": (trials["winner"], {"color": charts.ORANGE, "marker": "*", "s": 240, "edgecolors": "white"}),
    }
    panel.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    marks = {"usm": charts.zero(panel)}
    for name, (chosen, look) in kinds.items():
        if chosen.any():
            dense = bool(chosen.sum() > MOST_VECTOR_POINTS)
            marks[name] = panel.scatter(trials[x][chosen], trials["gain"][chosen], zorder=3, rasterized=dense, **look)
    return marks


def _figure(trials: pd.DataFrame, metric: str, source: str) -> Figure:
    has_shots = "shots" in trials and trials["shots"].nunique() > 1
    panels = charts.panels(3.7, *[1] * (1 + has_shots), sharey=True)
    marks = _points(panels[0], trials, "trial")
    panels[0].set(xlabel="trial", ylabel=f"gain in {metric} over usm", title="In the order tried")
    if has_shots:
        _points(panels[1], trials, "shots")
        panels[1].set(xlabel="images shown, C", title="Accuracy against C")
        if len(front := trials[trials["pareto"]].sort_values("shots")):
            (marks["Pareto front"],) = panels[1].step(
                front["shots"], front["gain"], "o-", where="post", color=charts.INK, ms=4, lw=1.2
            )
    charts.legend(panels[0], marks)
    caption = "The winner was chosen on these gains, so they flatter it. Quote its score on the test viewers."
    return charts.finish(panels[0], "The search's trials", source, caption)


def trials(outcome: Outcome, protocols: list[str]) -> Section:
    search = outcome.search
    if not search or not search["trials"]:
        return Section("The search", [])
    # Each split is searched apart, and the winner that is recorded here is the first split's.
    seed = search["winner"].get("seed")
    own = [trial for trial in search["trials"] if trial["settings"].get("seed") == seed]
    settings = pd.DataFrame([trial["settings"] for trial in own]).drop(columns=["seed", "fold"], errors="ignore")
    tried = settings.join(pd.DataFrame(own)[["state", "gain", "pareto"]].astype({"gain": float}))
    tried.insert(0, "trial", tried.index + 1)
    alike = [trial["state"] == "complete" and trial["settings"] == search["winner"] for trial in own]
    tried["winner"] = pd.Series(alike) & (pd.Series(alike).cumsum() == 1)
    source = stamp(outcome, protocols, validation=True)

    rows = tried.sort_values(["winner", "pareto"], ascending=False, kind="stable").head(MOST_ROWS)
    shown = rows[["trial", *settings, "state"]].astype(object).map(_rounded)
    shown[f"{search['metric']} gain"] = rows["gain"].map(signed)
    shown["standing"] = rows["pareto"].map({True: "Pareto front", False: ""}).mask(rows["winner"], "winner")
    leading = rows["winner"] | rows["pareto"]
    caption = f"Mean gain over usm on {count(search['folds'], 'validation fold')}."
    blocks: list[Figure | Table] = [_figure(tried, search["metric"], source)]
    if leading.any():
        blocks.append(Table("The winner and the Pareto front", source, caption, shown[leading], rows[leading]))
    cut = f" {len(rows)} of {len(tried):,} trials; the CSV has all." * (len(rows) < len(tried))
    blocks.append(Table("Trials", source, caption + cut, shown, tried, folded=True))
    states = ", ".join(f"{n:,} {state}" for state, n in tried["state"].value_counts().items())
    others = f" These are seed {seed}'s; sweep.json has the other splits'." * (len(own) < len(search["trials"]))
    return Section("The search", blocks, [f"{count(len(tried), 'trial')}: {states}.{others}"])

"""Viewer by viewer: who gains, who resembles whom, and what was learned about each. Every viewer is drawn."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from fpsp_ray.data.dataset import natural_order
from fpsp_ray.report import charts, tables
from fpsp_ray.report.blocks import Figure, Section, Table
from fpsp_ray.report.naming import readable
from fpsp_ray.report.text import brief, number
from fpsp_ray.report.view import View

OFFSET = ["offset/x", "offset/y"]


def _by_name(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.loc[sorted(frame.index, key=natural_order)]


def _named(panel: Axes, gains: pd.DataFrame) -> list[Line2D]:
    """A place for each viewer, with a mark for each method."""
    places, marks = np.arange(len(gains)), []
    for index, label in enumerate(gains):
        beside = 0.6 * ((index + 0.5) / gains.shape[1] - 0.5)
        marks += panel.plot(places + beside, gains[label], linestyle="none", **charts.look(index))
    charts.name_ticks(panel, "x", gains.index)
    panel.vlines(places[1:] - 0.5, 0, 1, "#e8ecf1", linewidth=0.6, transform=panel.get_xaxis_transform())
    panel.set(xlabel="Viewer", xlim=(-0.5, len(gains) - 0.5))
    return marks


def _ranked(panel: Axes, gains: pd.DataFrame) -> list[Line2D]:
    """For a crowd: a curve for each method, through its viewers' gains in order."""
    ranks, marks = np.arange(len(gains)) + 1, []
    for index, label in enumerate(gains):
        spaced: dict[str, Any] = {"linestyle": charts.DASHES[index % len(charts.DASHES)], "markevery": len(gains) // 10}
        marks += panel.plot(ranks, gains[label].sort_values(), **charts.look(index) | spaced)
    panel.set_xlabel("Viewers, from least gain to most")
    return marks


def _gains(view: View) -> list[Figure | Table]:
    if not (labels := view.featured):
        return []
    columns = [*view.summary.loc[labels, "control"].dropna().unique(), *labels]
    means = view.rows[view.rows["label"].isin(columns)].groupby(["label", "subject"])[["CC", "CC_gain"]].mean()
    gains = _by_name(means["CC_gain"].unstack("label")[labels])
    panel = charts.panel()
    draw = _ranked if len(gains) > charts.MOST_TICKS else _named
    charts.legend(panel, dict(zip((readable(view, label) for label in labels), draw(panel, gains), strict=True)))
    charts.zero(panel)
    panel.set_ylabel("Gain in CC over USM")
    is_chosen = any(len(own) > 1 for own in view.methods.values())
    caption = "Each method is at its reference settings, which are chosen without regard to score." * is_chosen
    scores = means["CC"].unstack("label").reindex(index=gains.index, columns=columns).rename(columns=view.names)
    return [
        charts.finish(panel, "Gain in CC by viewer", view.source, caption),
        tables.by_viewer("CC by viewer", view.stamp, caption, scores, ".4f"),
    ]


def _recorded(view: View, part: str) -> tuple[str, dict]:
    """A label that recorded `part`, and its details: a method's reference, with as many shots as it was given."""
    for method, labels in view.methods.items():
        line = view.along(labels, ["shots"], view.references[method])
        label = view.summary.loc[line, "shots"].astype(float).fillna(0).idxmax()
        if details := view.details(label, part):
            return label, details
    return "", {}


def _similarity(view: View) -> list[Figure]:
    label, details = _recorded(view, "similarity")
    if not details:
        return []
    beta = _by_name(_by_name(pd.DataFrame(details["similarity"], index=details["pool"], dtype=float)).T)
    first = view.rows[view.rows["label"] == label].sort_values("seed", kind="stable").drop_duplicates("subject")
    tau = first.set_index("subject")["tau"].astype(float).reindex(beta.index)  # a median is each viewer's own pool's
    panel = charts.matrix(beta, None, "Similarity β", cmap="Blues")
    panel.set(xlabel="Pool viewer", ylabel="New viewer")
    if (above := beta.gt(tau, axis=0)).any(axis=None) and max(beta.shape) <= 2 * charts.MOST_TICKS:
        charts.mark_cells(panel, above, "β > " + (f"τ = {tau.max():g}" if tau.nunique() == 1 else "the viewer's τ"))
    caption = f"For {view.names[label]}, on the first split."
    return [charts.finish(panel, "Similarity between viewers", view.source, caption)]


def _offsets(view: View, offsets: pd.DataFrame, caption: str) -> Figure:
    panel, reach = charts.panel(2.8), 1.3 * max(offsets.abs().max().max(), 0.1)
    panel.scatter(offsets[OFFSET[0]], offsets[OFFSET[1]], 12, charts.BLUE, linewidths=0, alpha=0.8)
    if len(offsets) <= charts.MOST_TICKS:
        for subject, place in offsets.iterrows():
            name = brief(subject, 12)
            panel.annotate(name, tuple(place), (3, 3), textcoords="offset points", size=charts.SMALL, in_layout=False)
    panel.axhline(0, color=charts.GREY, linewidth=0.6)
    panel.axvline(0, color=charts.GREY, linewidth=0.6)
    panel.set(xlim=(-reach, reach), ylim=(reach, -reach))
    panel.set(xlabel="Rightward offset, % of the image", ylabel="Downward offset, % of the image")
    caption += " An offset may be the tracker's calibration, and not the person." * (not view.outcome.simulated)
    return charts.finish(panel, "Offset of each viewer", view.source, caption)


def _habits(view: View, habits: pd.DataFrame, caption: str) -> Figure:
    if (short := habits.columns.str.rpartition("/").get_level_values(2)).is_unique:  # without their groups
        habits = habits.set_axis(short, axis="columns")
    cells = habits.T.map(lambda value: number(value, "+z.1f"))
    panel = charts.matrix(habits.T, cells, "Points of gaze", **charts.centred(habits))
    panel.set_xlabel("Viewer")
    caption += " Percentage points of gaze: blue is more than the average viewer's, and orange less."
    return charts.finish(panel, "Traits of each viewer", view.source, caption)


def _traits(view: View) -> list[Figure | Table]:
    label, details = _recorded(view, "traits")
    traits = _by_name(pd.DataFrame(details.get("traits", {}), dtype=float).T)
    if traits.empty:
        return []
    caption, has_offset = f"For {view.names[label]}, on the first split.", set(OFFSET) <= set(traits)
    blocks: list[Figure | Table] = [_offsets(view, traits[OFFSET], caption)] if has_offset else []
    if not (habits := traits.drop(columns=OFFSET if has_offset else [])).empty:
        blocks.append(_habits(view, habits, caption))
    title = f"What {view.summary.at[label, 'method']} learned about each viewer"
    return [*blocks, tables.by_viewer(title, view.stamp, caption, traits, "+z.3f")]


def viewers(view: View, in_depth: bool) -> Section:
    blocks = [*_gains(view), *([*_similarity(view), *_traits(view)] if in_depth else [])]
    return Section("Viewer by viewer", sorted(blocks, key=lambda block: isinstance(block, Table)))

"""Viewer by viewer: who gains, who resembles whom, and what was learned about each."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from fpsp_ray.data.dataset import natural_order
from fpsp_ray.report import charts, tables
from fpsp_ray.report.blocks import Figure, Section, Table
from fpsp_ray.report.text import brief, number
from fpsp_ray.report.view import View, thin

MOST_VIEWERS, MOST_BARS, MOST_TRAITS = 40, 6, 24
OFFSET = ["offset/x", "offset/y"]


def _sample(frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows that fit in a figure, in the order of their ids, and a sentence if some do not."""
    shown = frame.loc[thin(pd.Index(sorted(frame.index, key=natural_order)), MOST_VIEWERS)]
    return shown, f" An even sample of the {len(frame):,} viewers." * (len(shown) < len(frame))


def _bars(view: View) -> list[Figure | Table]:
    labels = view.featured[:MOST_BARS]
    if not labels:
        return []
    means = view.rows.groupby(["label", "subject"])[["CC", "CC_gain"]].mean()
    gains, cut = _sample(means.loc[labels, "CC_gain"].unstack("label")[labels])
    (panel,) = charts.panels(3.2, 1)
    width, places, marks = 0.76 / len(labels), np.arange(len(gains)), {}
    for index, (label, colour) in enumerate(zip(labels, charts.PALETTE, strict=False)):
        marks[view.names[label]] = panel.bar(places + width * (index + 0.5) - 0.38, gains[label], width, color=colour)
    charts.zero(panel)
    names = [brief(subject, 16) for subject in gains.index]
    panel.set_xticks(places, names, rotation=90 * (max(map(len, names)) * len(names) > 100))
    panel.set(xlabel="viewer", title="Gain in CC over usm")
    panel.use_sticky_edges = False
    charts.legend(panel, marks)
    caption = f"Each method at its reference settings, which are chosen without regard to score.{cut}"
    caption += " The table has every method." * (len(view.featured) > MOST_BARS)
    columns = [*view.summary.loc[labels, "control"].dropna().unique(), *view.featured]
    scores = means["CC"].loc[columns].unstack("label").reindex(index=gains.index, columns=columns)
    table = tables.by_viewer("CC by viewer", view.stamp, caption, scores.rename(columns=view.names), ".4f")
    return [charts.finish(panel, "Who gains", view.stamp, caption), table]


def _recorded(view: View, part: str) -> tuple[str, dict]:
    """A label that recorded `part`, and its details: a method's reference, with as many shots as it was given."""
    for labels in view.methods.values():
        line = view.along(labels, ["shots"], view.reference(labels))
        label = view.summary.loc[line, "shots"].astype(float).fillna(0).idxmax()
        if details := view.details(label, part):
            return label, details
    return "", {}


def _similarity(view: View) -> list[Figure]:
    label, details = _recorded(view, "similarity")
    if not details:
        return []
    beta, cut = _sample(pd.DataFrame(details["similarity"], index=details["pool"], dtype=float).T)
    beta = _sample(beta.T)[0].T
    first = view.rows[view.rows["label"] == label].sort_values("seed", kind="stable").drop_duplicates("subject")
    tau = first.set_index("subject")["tau"].astype(float).reindex(beta.index)  # a median is each viewer's own pool's
    (panel,) = charts.panels(min(1.3 + 0.3 * len(beta), 7), 1)
    charts.matrix(panel, beta, None, "similarity β", cmap="Blues")
    panel.set(xlabel="pool viewer", ylabel="new viewer")
    caption = f"For {view.names[label]}, on the first split.{cut}"
    if tau.notna().any():
        down, across = np.nonzero(beta.gt(tau, axis=0).to_numpy())
        dots = panel.scatter(across, down, s=26, color="white", edgecolors=charts.INK, linewidths=0.8)
        threshold = f"{tau.max():g}" if tau.nunique() == 1 else "the viewer's τ"
        charts.legend(panel, {f"blended: β > {threshold}": dots})
    return [charts.finish(panel, "Who resembles whom", view.stamp, caption)]


def _offsets(panel: Axes, offsets: pd.DataFrame) -> None:
    reach = 1.25 * max(offsets.abs().max().max(), 0.1)
    for subject, (x, y) in offsets.iterrows():
        panel.plot([0, x], [0, y], "-o", color=charts.BLUE, linewidth=0.8, markevery=[1], markersize=5)
        panel.annotate(brief(subject, 12), (x, y), (4, 4), textcoords="offset points", size=9, in_layout=False)
    panel.axhline(0, color=charts.GREY, linewidth=0.6)
    panel.axvline(0, color=charts.GREY, linewidth=0.6)
    panel.set(xlim=(-reach, reach), ylim=(reach, -reach), title="Offset, in percent of the image")
    panel.set(xlabel="rightward", ylabel="downward")


def _traits(view: View) -> list[Figure | Table]:
    label, details = _recorded(view, "traits")
    traits, cut = _sample(pd.DataFrame(details.get("traits", {}), dtype=float).T)
    if traits.empty:
        return []
    has_offset = set(OFFSET) <= set(traits)
    others = traits.drop(columns=OFFSET if has_offset else []).iloc[:, :MOST_TRAITS]
    panels = charts.panels(min(max(4, 1.8 + 0.3 * len(traits)), 8), *[1] * has_offset, *[1.8] * (not others.empty))
    caption = f"For {view.names[label]}, on the first split.{cut}"
    if has_offset:
        _offsets(panels[0], traits[OFFSET])
        caption += " An offset may be the tracker's calibration, and not the person."
    if not others.empty:
        cells = others.map(lambda value: number(value, "+z.1f")) if others.shape[1] <= 12 else None
        charts.matrix(panels[-1], others, cells, "percentage points of gaze", **charts.centred(others))
        panels[-1].set(title="Where their gaze goes more, or less", ylabel="viewer")
        for name in panels[-1].get_xticklabels():
            name.set(rotation=35, horizontalalignment="right", rotation_mode="anchor")
    title = f"What {view.summary.at[label, 'method']} learned about each viewer"
    return [
        charts.finish(panels[0], title, view.stamp, caption),
        tables.by_viewer(title, view.stamp, caption, traits, "+z.3f"),
    ]


def viewers(view: View, in_depth: bool) -> Section:
    return Section("Viewer by viewer", [*_bars(view), *([*_similarity(view), *_traits(view)] if in_depth else [])])

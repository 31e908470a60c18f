"""The summary and the paired comparisons as tables."""

import pandas as pd

from fpsp_ray.report.blocks import Table
from fpsp_ray.report.findings import MISMATCH, footnote
from fpsp_ray.report.text import number, signed, span
from fpsp_ray.report.view import SIMULATED, VALIDATION, View
from fpsp_ray.tracking.statistics import CONTROL, METRICS, UNFAIR, metrics_of

MOST_ROWS = 120


def annotated(view: View, labels: pd.Index | None = None) -> pd.DataFrame:
    """The summary with its labels, and in words the cautions that must travel with each row."""
    rows = view.summary if labels is None else view.summary.loc[labels]
    shared, notes = [SIMULATED * view.outcome.simulated, VALIDATION * view.validation], []
    for label, verdict, blind in zip(rows.index, rows["CC_verdict"], rows["blind"], strict=True):
        own = [view.caveat(label), MISMATCH[blind] * (verdict == UNFAIR)]
        notes.append("; ".join(filter(None, shared + own)))
    return rows.assign(note=notes).reset_index()


def _spans(low: pd.Series, high: pd.Series) -> list[str]:
    return list(map(span, low, high))


def scores(view: View, title: str = "Scores and gains over usm") -> Table:
    """The paper's Table 2, with the gain over `usm`."""
    labels = view.shortlist(MOST_ROWS)
    rows = view.summary.loc[labels]
    shown = pd.DataFrame({"Run": view.names[labels]})
    for metric in metrics_of(rows):
        shown[f"{metric} {'↑' if METRICS[metric] > 0 else '↓'}"] = rows[metric].map(number)
    judged = rows.loc[~rows["CC_verdict"].isin([CONTROL, UNFAIR])]
    shown["CC gain"] = judged["CC_gain"].map(signed)
    shown["95% interval"] = pd.Series(_spans(judged["CC_gain_low"], judged["CC_gain_high"]), judged.index, str)
    shown["Against usm"] = rows["CC_verdict"]
    if rows["neighbours"].notna().any() or rows["fallback"].any():
        shown["Fallback"] = [number(share, ".0%") for share in rows["fallback"]]
        shown["Neighbours"] = [number(mean, ".1f") for mean in rows["neighbours"]]
    if labels.isin(view.few_shots.index).any():
        shown["Shots seen"] = view.few_shots.map("{:.1f}".format)
    if rows["viewers"].nunique() > 1:
        shown["Viewers"] = rows["viewers"].astype(str)
    caption = f"Means over viewers; the gain is paired with usm on the same split. {footnote(view, labels)}"
    return Table(title, view.stamp, caption, shown.astype(object).fillna(""), annotated(view, labels))


def gaps(title: str, stamp: str, pairs: pd.DataFrame, what: str = "CC", folded: bool = False) -> Table:
    """`pairs` has the names `label` and `other`, and the fields of a `Difference`."""
    rows = pairs.head(MOST_ROWS)
    shown = {
        "Run": rows["label"],
        "Against": rows["other"],
        "Difference": rows["mean"].map(signed),
        "95% interval": _spans(rows["low"], rows["high"]),
        "Verdict": rows["verdict"],
        "Viewers": rows["viewers"].astype(str),
    }
    cut = f" The first {len(rows)} of {len(pairs):,} pairs." * (len(rows) < len(pairs))
    covered = "".join(f" Intervals cover {kind}." for kind in rows["interval"].unique() if kind)
    caption = f"The difference in {what}, paired by split and viewer.{covered}{cut}"
    return Table(title, stamp, caption, pd.DataFrame(shown), rows.drop(columns="who", errors="ignore"), folded)


def by_viewer(title: str, stamp: str, caption: str, values: pd.DataFrame, form: str) -> Table:
    values = values.rename_axis(index="Viewer")
    shown = values.map(lambda value: number(value, form))
    return Table(title, stamp, caption, shown.reset_index(), values.reset_index(), folded=True)

"""The summary and the paired comparisons as tables."""

import pandas as pd

from fpsp_ray.report.blocks import Table
from fpsp_ray.report.cautions import MISMATCH, footnote, is_grid
from fpsp_ray.report.latex import Bold
from fpsp_ray.report.naming import row_names
from fpsp_ray.report.text import number, signed, span
from fpsp_ray.report.view import SIMULATED, VALIDATION, View
from fpsp_ray.tracking.statistics import BETTER, CONTROL, FELL_BACK, METRICS, UNFAIR, WORSE, metrics_of

MOST_ROWS = 150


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


def _heading(metric: str) -> str:
    return f"{metric} {'↑' if METRICS[metric] > 0 else '↓'}"


def columns(view: View, labels: pd.Index) -> pd.DataFrame:
    """The scores of `labels` as text. A column that would say nothing of them is left out."""
    rows = view.summary.loc[labels]
    shown = pd.DataFrame({_heading(metric): rows[metric].map(number) for metric in metrics_of(rows)})
    if len(judged := rows[~rows["CC_verdict"].isin([CONTROL, UNFAIR, FELL_BACK]) & rows["CC_gain"].notna()]):
        shown["CC gain"] = judged["CC_gain"].map(signed)
    if judged["CC_gain_low"].notna().any():
        shown["95% interval"] = pd.Series(_spans(judged["CC_gain_low"], judged["CC_gain_high"]), judged.index)
    shown["Against usm"] = rows["CC_verdict"]
    if rows["fallback"].any():
        can_fall_back = rows["fallback"].groupby(rows["method"]).transform("any")
        shown["Fallback"] = rows.loc[can_fall_back, "fallback"].map("{:.0%}".format)
    if rows["neighbours"].notna().any():
        shown["Neighbours"] = rows["neighbours"].dropna().map("{:.1f}".format)
    if labels.isin(view.few_shots.index).any():
        shown["Shots seen"] = view.few_shots.map("{:.1f}".format)
    for counted in ("viewers", "splits"):  # they differ where some runs failed
        if rows[counted].nunique() > 1:
            shown[counted.capitalize()] = rows[counted].astype(str)
    return shown.astype(object).fillna("")


def _typeset(view: View, labels: pd.Index, shown: pd.DataFrame, title: str, caption: str) -> Table:
    """For a paper: readable names, no diagnostics, and the best score of each metric in bold."""
    cells = shown.drop(columns=["Against usm", "Neighbours"], errors="ignore")
    comparable = view.summary.loc[labels].query("CC_verdict != @UNFAIR")
    for metric in metrics_of(comparable):
        best = number(METRICS[metric] * (METRICS[metric] * comparable[metric]).max())
        column = cells[_heading(metric)]
        marked = [Bold(text) if text == best and label in comparable.index else text for label, text in column.items()]
        cells[_heading(metric)] = pd.Series(marked, labels, object)
    cells.insert(0, "Method", row_names(view, labels, view.twins, paper=True))
    caption += " Bold is the best score in its column" + ", which in a grid is not a tuned result" * is_grid(view) + "."
    return Table(title.replace("usm", "the universal map (USM)"), view.stamp, caption, cells, cells)


def scores(view: View, title: str = "Scores and gains over usm") -> Table:
    """The paper's Table 2, with the gain over `usm`."""
    labels = view.shortlist(MOST_ROWS)
    shown = columns(view, labels)
    caption = f"Means over viewers; a gain is paired with the universal map on the same split. {footnote(view, labels)}"
    caption += " Fallback is the share of viewers who were given the universal map." * ("Fallback" in shown)
    typeset = _typeset(view, labels, shown, title, caption)
    shown.insert(0, "Run", row_names(view, labels, view.twins))
    return Table(title, view.stamp, caption, shown, annotated(view, labels), typeset=typeset)


def gaps(title: str, stamp: str, pairs: pd.DataFrame, what: str = "CC", folded: bool = False) -> Table:
    """`pairs` has the names `label` and `other`, and the fields of a `Difference`."""
    rows, cut = pairs, ""
    if len(pairs) > MOST_ROWS:
        differ = pairs["verdict"].isin([BETTER, WORSE])
        rows = pairs.iloc[(-pairs["mean"].abs() - differ).argsort(kind="stable")[:MOST_ROWS]]
        cut = f" Of {len(pairs):,} pairs, {differ.sum():,} differ. These {len(rows)} differ most, and the CSV has all."
    shown = {
        "Run": rows["label"],
        "Against": rows["other"],
        "Difference": rows["mean"].map(signed),
        "95% interval": _spans(rows["low"], rows["high"]),
        "Verdict": rows["verdict"],
        "Viewers": rows["viewers"].astype(str),
    }
    covered = "".join(f" Intervals cover {kind}." for kind in rows["interval"].unique() if kind)
    caption = f"The difference in {what}, paired by split and viewer.{covered}{cut}"
    return Table(title, stamp, caption, pd.DataFrame(shown), pairs.drop(columns="who", errors="ignore"), folded)


def by_viewer(title: str, stamp: str, caption: str, values: pd.DataFrame, form: str) -> Table:
    values = values.rename_axis(index="Viewer")
    shown = values.head(MOST_ROWS).map(lambda value: number(value, form))
    caption += f" The first {MOST_ROWS} of {len(values):,} viewers; the CSV has all." * (len(values) > MOST_ROWS)
    return Table(title, stamp, caption, shown.reset_index(), values.reset_index(), folded=True)

"""The short summary that ends a sweep."""

from rich import box
from rich.table import Table
from rich.text import Text

from fpsp_ray.console import out
from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report.contrasts import OTHERS, contrasts
from fpsp_ray.report.findings import NOTHING, cautions, footnote, headlines, said
from fpsp_ray.report.text import count, number, plain, signed, span
from fpsp_ray.report.view import View, views
from fpsp_ray.tracking.statistics import BETTER, CONTROL, FELL_BACK, UNFAIR, WORSE

MOST_ROWS = 24
MOST_BETWEEN_METHODS, MOST_AGAINST_CONTROLS = 4, 3  # sentences
MOST_NOTES = 12
WIDTH = 100
STYLES = {BETTER: "green", WORSE: "red"}


def _say(text: str, style: str = "") -> None:
    out.print(Text(plain(text), style), soft_wrap=False, width=min(out.width, WIDTH))


def _table(view: View, limit: int) -> None:
    labels = view.shortlist(limit)
    # A narrow terminal gives up two metrics, so that names stay on one line.
    seen = view.few_shots.reindex(labels).dropna().map("{:.1f}".format)
    extra = ["shots seen"] * (not seen.empty)
    roomy = min(out.width, WIDTH) >= view.names[labels].str.len().max() + 62 + 11 * len(extra)
    metrics = ["CC", "Sim", "KLdiv"] if roomy else ["CC"]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
    table.add_column("run", overflow="fold")
    for heading in (*metrics, "CC gain", "95% interval", "fallback", *extra):
        table.add_column(heading, justify="right", no_wrap=True)
    for label, row in view.summary.loc[labels].iterrows():
        verdict = row["CC_verdict"]
        gain = [signed(row["CC_gain"]), span(row["CC_gain_low"], row["CC_gain_high"])]
        cells = ["", verdict] if verdict in (CONTROL, UNFAIR, FELL_BACK) else gain
        table.add_row(
            Text(view.names[label]),
            *(number(row[metric]) for metric in metrics),
            *(Text(cell, STYLES.get(verdict, "")) for cell in cells),
            number(row["fallback"], ".0%"),
            *[seen.get(label, "")] * len(extra),
        )
    out.print(table, soft_wrap=False, width=min(out.width, WIDTH))
    _say(footnote(view, labels), "dim")


def _findings(view: View) -> None:
    found = contrasts(view)
    between = [sentence for contrast in found if contrast.rival == OTHERS for sentence in said(view, contrast)]
    against = [sentence for contrast in found if contrast.rival != OTHERS for sentence in said(view, contrast)]
    shown = between[:MOST_BETWEEN_METHODS] + against[:MOST_AGAINST_CONTROLS]
    for sentence in headlines(view, found):
        _say(sentence, "bold")
    for sentence in shown:
        _say(sentence)
    if left := len(between) + len(against) - len(shown):
        _say(f"The report has {count(left, 'more finding')}.", "dim")


def show(outcome: Outcome) -> None:
    found = views(outcome)
    rows_left = MOST_ROWS
    for index, view in enumerate(found):
        later = [len(other.summary) for other in found[index + 1 :]]
        limit = max(rows_left // (len(later) + 1), rows_left - sum(later))
        rows_left -= min(limit, len(view.summary))
        out.print()
        _say(f"{outcome.sweep} · {view.stamp}", "bold")
        _table(view, limit)
        out.print()
        _findings(view)
    if not found:
        _say(NOTHING)
    for note in cautions(found, outcome.notes, MOST_NOTES):
        _say(f"Note: {note}")

"""The short summary that ends a sweep."""

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from fpsp_ray.console import out
from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report import tables, terms
from fpsp_ray.report.cautions import cautions, footnote
from fpsp_ray.report.contrasts import OTHERS, contrasts
from fpsp_ray.report.findings import NOTHING, findings, said
from fpsp_ray.report.naming import row_names
from fpsp_ray.report.text import count, plain
from fpsp_ray.report.view import View, views
from fpsp_ray.tracking.statistics import BETTER, CONTROL, FELL_BACK, METRICS, UNFAIR, WORSE

MOST_ROWS, MOST_COLUMNS = 32, 6
MOST_BETWEEN_METHODS, MOST_AGAINST_CONTROLS = 4, 3  # sentences
MOST_NOTES = 12
WIDTH, NARROWEST_NAME = 100, 20
STYLES = {BETTER: "green", WORSE: "red"}
GAIN = ["CC gain", "95% interval"]
ALWAYS = ["CC", "Sim", "KLdiv", *GAIN]


def _say(text: str, style: str = "") -> None:
    out.print(Text(plain(text), style), soft_wrap=False, width=min(out.width, WIDTH))


def _cells(view: View, labels: pd.Index) -> pd.DataFrame:
    cells = tables.columns(view, labels).rename(columns=lambda heading: heading.rstrip(" ↑↓"))
    verdicts = cells.pop("Against usm")
    if "95% interval" in cells:
        cells["95% interval"] = cells["95% interval"].mask(verdicts.isin([CONTROL, UNFAIR, FELL_BACK]), verdicts)
    return cells.drop(columns="Neighbours", errors="ignore")


def _divided(cells: pd.DataFrame, room: int, longest_name: int) -> list[list[str]]:
    """The headings of each table. CC, Sim, KLdiv and the gain are always in the first."""
    widths = {str(heading): 1 + max(len(str(heading)), *map(len, column)) for heading, column in cells.items()}
    if longest_name + sum(widths.values()) <= room:
        return [list(widths)]
    first = [heading for heading in widths if heading not in METRICS or heading in ALWAYS]
    if min(longest_name, NARROWEST_NAME) + sum(map(widths.__getitem__, first)) > room:
        first = [heading for heading in first if heading in ALWAYS]
    rest = [heading for heading in widths if heading not in first]
    return [first, *(rest[start : start + MOST_COLUMNS] for start in range(0, len(rest), MOST_COLUMNS))]


def _tables(view: View, limit: int) -> None:
    labels, width = view.shortlist(limit), min(out.width, WIDTH)
    cells, names = _cells(view, labels), row_names(view, labels, view.twins)
    for headings in _divided(cells, width, max(map(len, names))):
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=0)
        table.add_column("Run", overflow="fold")
        for heading in headings:
            table.add_column(heading, justify="right", no_wrap=True)
        for name, (label, row) in zip(names, cells[headings].iterrows(), strict=True):
            style = STYLES.get(view.summary.at[label, "CC_verdict"], "")
            if any(row):
                table.add_row(Text(name), *(Text(cell, style * (heading in GAIN)) for heading, cell in row.items()))
        out.print(table, soft_wrap=False, width=width)
        out.print()
    _say(footnote(view, labels), "dim")


def _findings(view: View) -> None:
    opening, *rest = findings(view)
    between = [sentence for one in contrasts(view) if one.rival == OTHERS for sentence in said(view, one)]
    against = [sentence for one in contrasts(view) if one.rival != OTHERS for sentence in said(view, one)]
    shown = between[:MOST_BETWEEN_METHODS] + against[:MOST_AGAINST_CONTROLS]
    for sentence in opening.split("\n"):
        _say(sentence, "bold")
    for sentence in dict.fromkeys(rest + shown):
        _say(sentence)
    if left := len(between) + len(against) - len(shown):
        _say(f"The report has {count(left, 'more finding')}.", "dim")


def show(outcome: Outcome) -> None:
    found = views(outcome)
    rows_left = MOST_ROWS
    for index, (view, meanings) in enumerate(zip(found, terms.first_met(found), strict=True)):
        later = [other.twins.nunique() for other in found[index + 1 :]]
        limit = max(rows_left // (len(later) + 1), rows_left - sum(later))
        rows_left -= len(view.shortlist(limit))
        out.print()
        _say(f"{outcome.sweep} · {view.stamp}", "bold")
        for word in (word for word in meanings if word not in terms.COMMON):
            _say(f"{word} is {meanings[word]}", "dim")
        out.print()
        _tables(view, limit)
        out.print()
        _findings(view)
    if not found:
        _say(NOTHING)
    for note in cautions(found, outcome.notes, MOST_NOTES):
        _say(f"Note: {note}")

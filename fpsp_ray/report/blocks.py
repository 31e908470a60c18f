"""What a page is made of: sections of figures and tables."""

from collections.abc import Callable
from dataclasses import dataclass, field

import pandas as pd

from fpsp_ray.report import latex
from fpsp_ray.report.text import csv

COLUMN, TWO_COLUMNS = 3.3, 7.0  # the widths of a figure in a paper, in inches


@dataclass(frozen=True, eq=False)
class Figure:
    title: str  # heads it on the page and names its files, and is not drawn in it
    caption: str
    svg: str  # carries its stamp, so that its data is named wherever it goes
    pdf: Callable[[], bytes]  # drawn only if it is written to disk
    wide: bool = False  # two columns of a paper


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    stamp: str
    caption: str
    shown: pd.DataFrame  # formatted text
    values: pd.DataFrame  # the same rows, unrounded
    folded: bool = False
    typeset: "Table | None" = None  # what a paper gets in its place

    def csv(self) -> str:
        return csv(self.values.assign(source=self.stamp))

    def latex(self) -> str:
        table = self.typeset or self
        return latex.floats(table.title, f"{table.stamp}. {table.caption}", table.shown)


@dataclass(frozen=True, eq=False)
class Section:
    title: str
    blocks: list[Figure | Table]
    sentences: list[str] = field(default_factory=list)

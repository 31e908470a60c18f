"""What a page is made of: sections of figures and tables."""

from dataclasses import dataclass, field

import pandas as pd

from fpsp_ray.report.text import csv, latex

ROWS_PER_FLOAT = 40
SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


@dataclass(frozen=True, eq=False)
class Figure:
    title: str
    caption: str
    svg: str  # carries its own title and stamp, so that they go with it into a talk


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    stamp: str
    caption: str
    shown: pd.DataFrame  # formatted text
    values: pd.DataFrame  # the same rows, unrounded
    folded: bool = False

    def csv(self) -> str:
        return csv(self.values.assign(source=self.stamp))

    def latex(self) -> str:
        """`booktabs` floats, each short enough for a page."""
        rows = [" & ".join(map(latex, row)) + r" \\" for row in [self.shown.columns, *self.shown.to_numpy()]]
        lines = []
        for start in range(1, len(rows), ROWS_PER_FLOAT):
            caption = f"{self.title}{' (continued)' * (start > 1)}: {self.stamp}. {self.caption}"
            lines += [
                r"\begin{table}[htbp]",
                r"\centering\footnotesize",
                rf"\caption{{{latex(caption)}}}",
                SHRINK_TO_FIT,
            ]
            lines += [rf"\begin{{tabular}}{{l{'r' * (self.shown.shape[1] - 1)}}}", r"\toprule", rows[0], r"\midrule"]
            lines += [*rows[start : start + ROWS_PER_FLOAT], r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""]
        return "\n".join(["% Needs \\usepackage{booktabs,graphicx}.", *lines])


@dataclass(frozen=True, eq=False)
class Section:
    title: str
    blocks: list[Figure | Table]
    sentences: list[str] = field(default_factory=list)

"""Drawing with matplotlib: a figure that carries its own title and stamp, and the marks that figures share."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from fpsp_ray.report.blocks import Figure
from fpsp_ray.report.text import brief, plain
from fpsp_ray.report.view import thin
from fpsp_ray.tracking.statistics import BETTER, WORSE

BLUE, ORANGE, GREY, INK = "#0b62a4", "#d1600f", "#7b8694", "#1c2430"
PALETTE = (BLUE, ORANGE, "#1b9577", "#a4509b", "#c9a000", "#56b4e9")
VERDICTS = {BETTER: BLUE, WORSE: ORANGE}
DIVERGING = LinearSegmentedColormap.from_list("gain", [ORANGE, "#f7f7f7", BLUE]).with_extremes(bad="white")
WIDTH, HEADER = 10.5, 0.62  # inches
MOST_CELLS_WITH_TEXT = 170
STYLE: dict[str, Any] = {
    "text.parse_math": False,  # names such as $x_1$ are not formulas
    "svg.fonttype": "none",  # text stays text, which is quick, and lets the browser find a font for any script
    "svg.hashsalt": "fpsp",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 11,
    "text.color": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 10,
    "ytick.labelsize": 10,
    "legend.frameon": False,
    "legend.fontsize": 10,
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are drawn inside this."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(height: float, *widths: float, sharey: bool = False) -> list[Axes]:
    figure = matplotlib.figure.Figure((WIDTH, height + HEADER))
    figure.set_layout_engine("constrained", rect=(0, 0, 1, height / (height + HEADER)), wspace=0.04)
    axes = list(figure.subplots(1, len(widths), width_ratios=widths, sharey=sharey, squeeze=False)[0])
    for panel, width in zip(axes, widths, strict=True):
        panel.xaxis.set_major_locator(MaxNLocator(8 if width > 2 else 5, steps=[1, 2, 5, 10]))
        panel.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    return axes


def finish(panel: Axes, title: str, stamp: str, caption: str) -> Figure:
    """The figure that `panel` belongs to."""
    figure, svg = panel.get_figure(root=True), io.StringIO()
    assert figure is not None
    top = figure.get_figheight()
    figure.text(0.004, 1 - 0.2 / top, brief(title, 90), size=14, weight="bold")
    figure.text(0.004, 1 - 0.42 / top, stamp, size=10, color="#566273")
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return Figure(title, caption, svg.getvalue())


def legend(panel: Axes, marks: dict[str, Any]) -> None:
    """Under the figure. Names are passed outright, since matplotlib would skip one that starts with _."""
    names = [brief(name) for name in marks]
    columns = max(1, len(names) if sum(len(name) + 9 for name in names) < 150 else 150 // (max(map(len, names)) + 9))
    panel.figure.legend(list(marks.values()), names, loc="outside lower left", ncols=columns)


def zero(panel: Axes) -> Any:
    panel.grid(axis="y", color="#e8ecf1")
    panel.set_axisbelow(True)
    return panel.axhline(0, color=INK, linewidth=0.9)


def forest(panel: Axes, gaps: pd.DataFrame, title: str, names: Sequence[str] | None = None) -> None:
    """A row for each `Difference` of `gaps`, coloured by its verdict."""
    rows, colours = np.arange(len(gaps)), [VERDICTS.get(verdict, GREY) for verdict in gaps["verdict"]]
    for row in rows[::2]:
        panel.axhspan(row - 0.5, row + 0.5, color="#f3f6fa", linewidth=0, zorder=0)
    panel.axvline(0, color=INK, linewidth=0.9)
    panel.hlines(rows, gaps["low"], gaps["high"], colors=colours, linewidth=2)
    panel.scatter(gaps["mean"], rows, color=colours, s=40, zorder=3)
    panel.set(title=title, ylim=(len(gaps) - 0.5, -0.5))
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)
    if names is not None:
        panel.set_yticks(rows, [textwrap.fill(brief(name, 90), 52) for name in names])


def forest_height(rows: int) -> float:
    return 0.75 + 0.33 * rows


def matrix(panel: Axes, values: pd.DataFrame, cells: pd.DataFrame | None, bar: str, **colours: Any) -> None:
    """A heat map with `values`' own labels, and the text of `cells` where there is room."""
    image = panel.imshow(values.to_numpy(float), aspect="auto", interpolation="none", **colours)
    for axis, labels in ((panel.xaxis, values.columns), (panel.yaxis, values.index)):
        places = thin(pd.RangeIndex(len(labels)), 30)
        axis.set_ticks(places, [brief(labels[place], 30) for place in places])
    if max(len(plain(label)) for label in values.columns) * min(values.shape[1], 30) > 85:
        for label in panel.get_xticklabels():
            label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")
    panel.spines[:].set_visible(False)
    panel.tick_params(length=0)
    panel.figure.colorbar(image, label=bar, ticks=MaxNLocator(4), fraction=0.04, pad=0.015).outline.set_visible(False)
    if cells is not None and cells.size <= MOST_CELLS_WITH_TEXT:
        dark = image.to_rgba(values.to_numpy(float))[..., :3].mean(-1) < 0.55
        for (row, column), text in np.ndenumerate(cells.fillna("").to_numpy()):
            colour = "white" if dark[row, column] else INK
            panel.text(column, row, text, ha="center", va="center", size=8.5, color=colour, in_layout=False)


def centred(values: pd.DataFrame) -> dict[str, Any]:
    """Colours for `matrix` in which zero is blank."""
    reach = max(values.abs().fillna(0).to_numpy().max(), 1e-3)
    return {"cmap": DIVERGING, "vmin": -reach, "vmax": reach}

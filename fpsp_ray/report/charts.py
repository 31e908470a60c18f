"""Drawing with matplotlib. A figure is one column of a paper wide, which a phone can also read, and has no title."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import MaxNLocator

from fpsp_ray.report import font
from fpsp_ray.report.blocks import COLUMN, Figure
from fpsp_ray.report.text import brief, wrapped
from fpsp_ray.tracking.statistics import BETTER, WORSE

BLUE, ORANGE, GREY, INK = "#0b62a4", "#d1600f", "#7b8694", "#1c2430"
PALETTE = (BLUE, ORANGE, "#1b9577", "#a4509b", "#c9a000", "#56b4e9")
MARKERS, DASHES = "os^DvP<", ("-", "--", "-.", ":")
VERDICTS = {BETTER: BLUE, WORSE: ORANGE}
DIVERGING = LinearSegmentedColormap.from_list("gain", [ORANGE, "#f7f7f7", BLUE]).with_extremes(bad="white")
SMALL = 7  # points; no text is smaller
LINE = 0.125  # inches, for a line of small text
ACROSS, IN_A_NAME = 56, 27  # letters of small text: across a figure, and beside a row
MOST_TICKS, MOST_COLUMNS_WITH_TEXT, MOST_VECTOR_POINTS = 20, 4, 1000
UNDATED = {"svg": ["Creator", "Date", "Format", "Type"], "pdf": ["Creator", "CreationDate"]}
STYLE: dict[str, Any] = {
    "text.parse_math": False,  # names such as $x_1$ are not formulas
    "text.hinting": "none",  # so that text is measured as it will be printed
    "svg.fonttype": "none",  # text stays text, which is quick, and lets the browser find a font for any script
    "svg.hashsalt": "fpsp",
    "pdf.fonttype": 42,  # publishers refuse matplotlib's default, Type 3
    "pdf.compression": 1,
    "savefig.dpi": 300,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "font.size": 8,
    "text.color": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": SMALL,
    "ytick.labelsize": SMALL,
    "legend.frameon": False,
    "legend.fontsize": SMALL,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 2.4,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.8,
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures are drawn inside this."""
    with matplotlib.style.context(["default", STYLE, {"font.family": font.families()}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panel(height: float = 2.2) -> Axes:
    """A new figure. Its legend and its stamp are added to `height`."""
    axes = matplotlib.figure.Figure((COLUMN, height), layout="constrained").subplots()
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    return axes


def _grown(axes: Axes, lines: int) -> matplotlib.figure.Figure:
    """The figure of `axes`, taller by so many lines of text."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.set_figheight(figure.get_figheight() + lines * LINE)
    return figure


def saved(figure: matplotlib.figure.Figure, kind: str) -> bytes:
    figure.savefig(file := io.BytesIO(), format=kind, metadata=dict.fromkeys(UNDATED[kind]))
    return file.getvalue()


def finish(axes: Axes, title: str, stamp: str, caption: str) -> Figure:
    """The figure that `axes` belongs to, with `stamp` at its foot."""
    lines = wrapped(stamp, ACROSS)
    figure = _grown(axes, len(lines))
    height = figure.get_figheight()
    figure.text(0.99, 0.03 / height, "\n".join(lines), size=SMALL, color="#566273", ha="right", va="bottom")
    foot = (len(lines) * LINE + 0.02) / height
    # Laid out once for both formats. A figure that had an engine would be laid out, and drawn twice, for each.
    figure.set_layout_engine(engine := ConstrainedLayoutEngine(rect=(0, foot, 1, 1 - foot)))
    engine.execute(figure)
    figure.set_layout_engine(None)
    # Otherwise a browser rounds each letter's width, and a long name runs off the edge.
    svg = saved(figure, "svg").decode().replace("<svg ", '<svg text-rendering="geometricPrecision" ', 1)
    return Figure(title, caption, svg, styled()(partial(saved, figure, "pdf")))


def legend(axes: Axes, marks: dict[str, Any]) -> None:
    """Above the figure. Names are passed outright, since matplotlib would skip one that starts with _."""
    names = [textwrap.fill(brief(name, 90), ACROSS - 10) for name in marks]
    widths = [len(name) + 8 for name in names]
    columns = len(names) if sum(widths) <= ACROSS else max(1, ACROSS // max(widths))
    lines = -(-sum(name.count("\n") + 1 for name in names) // columns)
    _grown(axes, lines + 1).legend(list(marks.values()), names, loc="outside upper left", ncols=columns)


def look(index: int) -> dict[str, Any]:
    """Series differ in marker as well as colour, and markers are hollow, so that one shows through another."""
    return {"color": PALETTE[index % len(PALETTE)], "marker": MARKERS[index % len(MARKERS)], "markerfacecolor": "none"}


def zero(axes: Axes) -> Any:
    axes.grid(axis="y", color="#e8ecf1")
    axes.set_axisbelow(True)
    return axes.axhline(0, color=INK, linewidth=0.6, zorder=1)


def rows(names: Sequence[str], quantity: str) -> tuple[Axes, np.ndarray]:
    """A new figure with a band for each name, as tall as the name needs, and the middle of each band."""
    lines = [[line for part in name.split("\n") for line in wrapped(brief(part, 110), IN_A_NAME)] for name in names]
    edges = np.cumsum([0, *(len(own) + 0.6 for own in lines)])
    middles = (edges[1:] + edges[:-1]) / 2
    label = wrapped(quantity, IN_A_NAME - 2)
    axes = panel(0.35 + LINE * (edges[-1] + len(label)))
    axes.set_xlabel("\n".join(label))
    for top, bottom in zip(edges[::2], edges[1::2], strict=False):
        axes.axhspan(top, bottom, color="#f3f6fa", linewidth=0, zorder=0)
    axes.axvline(0, color=INK, linewidth=0.6)
    axes.set_yticks(middles, ["\n".join(own) for own in lines])
    axes.set_ylim(edges[-1], 0)
    axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return axes, middles


def dots(axes: Axes, gaps: pd.DataFrame, heights: np.ndarray, size: float) -> None:
    """The means of `gaps`, coloured by verdict. Those that are neither better nor worse are hollow."""
    edges = [VERDICTS.get(verdict, GREY) for verdict in gaps["verdict"]]
    faces = [VERDICTS.get(verdict, "white") for verdict in gaps["verdict"]]
    dense = len(gaps) > MOST_VECTOR_POINTS
    axes.scatter(gaps["mean"], heights, size, faces, edgecolors=edges, linewidths=0.7, zorder=3, rasterized=dense)


def forest(gaps: pd.DataFrame, names: Sequence[str], quantity: str) -> Axes:
    """A new figure with a row for each `Difference` of `gaps`."""
    axes, middles = rows(names, quantity)
    axes.hlines(middles, gaps["low"], gaps["high"], [VERDICTS.get(verdict, GREY) for verdict in gaps["verdict"]])
    dots(axes, gaps, middles, 14)
    return axes


def name_ticks(axes: Axes, side: str, names: Sequence[object], room: int = ACROSS - 16) -> None:
    """Names at 0, 1, 2 and so on, or at every few where there are many. They stand upright if they need more `room`."""
    step = -(-len(names) // MOST_TICKS)
    shown = [brief(name, 22) for name in names[::step]]
    upright = side == "x" and (max(map(len, shown)) + 1) * len(shown) > room
    getattr(axes, f"{side}axis").set_ticks(range(0, len(names), step), shown, rotation=90 * upright)
    if upright:
        _grown(axes, max(map(len, shown)) // 2)


def matrix(values: pd.DataFrame, cells: pd.DataFrame | None, bar: str, **colours: Any) -> Axes:
    """A new heat map with `values`' own labels, and the text of `cells` where there is room."""
    axes = panel(max(1.7, 0.5 + 0.15 * min(len(values), MOST_TICKS)))
    image = axes.imshow(values.to_numpy(float), aspect="auto", interpolation="none", **colours)
    name_ticks(axes, "x", values.columns, room=ACROSS // 2 + 4)
    name_ticks(axes, "y", values.index)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    scale = axes.figure.colorbar(image, label=bar, ticks=MaxNLocator(4), fraction=0.05, pad=0.02, aspect=25)
    scale.outline.set_visible(False)
    if cells is not None and len(cells) <= MOST_TICKS and cells.shape[1] <= MOST_COLUMNS_WITH_TEXT:
        dark = image.to_rgba(values.to_numpy(float))[..., :3].mean(-1) < 0.55
        for (row, column), text in np.ndenumerate(cells.fillna("").to_numpy()):
            colour = "white" if dark[row, column] else INK
            axes.text(column, row, text, ha="center", va="center", size=SMALL, color=colour, in_layout=False)
    return axes


def mark_cells(axes: Axes, chosen: pd.DataFrame, name: str) -> None:
    """A dot in each cell of a heat map for which `chosen` holds."""
    down, across = np.nonzero(chosen.to_numpy())
    size = min(9, (90 / max(chosen.shape)) ** 2)
    dense = len(down) > MOST_VECTOR_POINTS
    marks = axes.scatter(across, down, size, "white", edgecolors=INK, linewidths=size / 18, rasterized=dense)
    legend(axes, {name: marks})


def centred(values: pd.DataFrame) -> dict[str, Any]:
    """Colours for `matrix` in which zero is blank."""
    reach = max(values.abs().fillna(0).to_numpy().max(), 1e-3)
    return {"cmap": DIVERGING, "vmin": -reach, "vmax": reach}

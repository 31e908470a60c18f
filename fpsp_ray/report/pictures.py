"""Sheets of pictures. Their SVG is written here, since matplotlib would store each photo as a large PNG."""

import io
import textwrap
from dataclasses import dataclass, field

from PIL import Image

from fpsp_ray.report.blocks import COLUMN, TWO_COLUMNS, Figure
from fpsp_ray.report.page import TEMPLATES
from fpsp_ray.report.text import wrapped

UNITS = 128  # to an inch
GAP, LINE, TYPE, LETTER = 6, 16, 13, 7.8  # in those units; LETTER is a letter's mean width
BOX, DOT = "#ff2d95", "#35f0ff"


@dataclass(frozen=True, eq=False)
class Tile:
    name: str  # it may run on over the tiles to its right that have none
    jpeg: bytes
    aspect: float
    boxes: list[list[float]] = field(default_factory=list)
    dots: list[list[float]] = field(default_factory=list)  # like the boxes, in fractions of the tile


@dataclass(frozen=True, eq=False)
class Layout:
    width: float
    height: float
    tiles: list[tuple[Tile, float, float, float, float]]  # each with its left, top, width and height
    lines: list[tuple[str, float, float]]  # of text, each with its left and its baseline


def as_jpeg(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def _names(row: list[Tile], columns: int, pitch: float) -> dict[int, list[str]]:
    """The lines of each name, by its column."""
    starts = [column for column, tile in enumerate(row) if tile.name]
    rooms = [(end - start) * pitch - GAP for start, end in zip(starts, [*starts[1:], columns], strict=False)]
    return {
        start: textwrap.wrap(row[start].name, int(room / LETTER), max_lines=4, placeholder="…")
        for start, room in zip(starts, rooms, strict=True)
    }


def _layout(source: str, rows: list[list[Tile]], columns: int, tallest: float, width: float) -> Layout:
    pitch, top = (width + GAP) / columns, 0.0
    tiles, lines = [], []
    for row in rows:
        names = _names(row, columns, pitch)
        top += LINE * max(map(len, names.values()), default=0) + 2
        for column, name in names.items():
            lines += [(line, column * pitch, top - 5 - LINE * back) for back, line in enumerate(reversed(name))][::-1]
        heights = [(pitch - GAP) * min(1 / tile.aspect, tallest) for tile in row]
        for column, (tile, height) in enumerate(zip(row, heights, strict=True)):
            tiles.append((tile, column * pitch, top, height * tile.aspect, height))
        top += max(heights) + GAP - 2
    for line in wrapped(source, int(width / LETTER)):
        top += LINE
        lines.append((line, 0, top - 3))
    return Layout(width, top + 2, tiles, lines)


def _pdf(layout: Layout) -> bytes:
    # These are slow to import, and a participant's page has no PDF.
    from matplotlib import rc_context
    from matplotlib.figure import Figure as Canvas
    from matplotlib.patches import Rectangle

    from fpsp_ray.report import charts

    # Compressing the pictures would take a third of the time of a whole report.
    with charts.styled(), rc_context({"pdf.compression": 0}):
        canvas = Canvas((layout.width / UNITS, layout.height / UNITS))
        axes = canvas.add_axes((0, 0, 1, 1), xlim=(0, layout.width), ylim=(layout.height, 0), autoscale_on=False)
        axes.set_axis_off()
        for tile, x, y, across, down in layout.tiles:
            picture = Image.open(io.BytesIO(tile.jpeg))
            axes.imshow(picture, extent=(x, x + across, y + down, y), aspect="auto", interpolation="none")
            for left, top, right, bottom in tile.boxes:
                corner, sides = (x + left * across, y + top * down), ((right - left) * across, (bottom - top) * down)
                axes.add_artist(Rectangle(corner, *sides, fill=False, edgecolor=BOX, linewidth=0.7))
            for left, top in tile.dots:
                axes.plot(x + left * across, y + top * down, "o", color=DOT, markeredgecolor="black", markersize=3)
        for line, x, y in layout.lines:
            axes.text(x, y, line, size=TYPE * 72 / UNITS)
        return charts.saved(canvas, "pdf")


def sheet(
    title: str, source: str, caption: str, rows: list[list[Tile]], columns: int, tallest: float = 1.3, wide: bool = True
) -> Figure:
    """Each tile keeps its image's shape, under its name."""
    layout = _layout(source, rows, columns, tallest, UNITS * (TWO_COLUMNS if wide else COLUMN))
    svg = TEMPLATES.get_template("sheet.svg.j2").render(**vars(layout), units=UNITS, size=TYPE, box=BOX, dot=DOT)
    return Figure(title, caption, svg, lambda: _pdf(layout), wide)

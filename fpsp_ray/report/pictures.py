"""The selected images with their boxes, and predicted beside true maps, as sheets of tiles."""

import io
import textwrap
from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from fpsp_ray.data.overlay import overlay
from fpsp_ray.pipeline.outcome import Outcome
from fpsp_ray.report.blocks import Figure, Section
from fpsp_ray.report.page import TEMPLATES
from fpsp_ray.report.text import brief
from fpsp_ray.report.view import View, stamp

WIDTH, GAP, LINE, HEADER = 1000, 8, 16, 56  # in the sheet's own units
PIXELS = 256
MOST_SELECTED, MOST_BOXES, MOST_VIEWERS, MOST_IMAGES, MOST_LABELS = 10, 40, 2, 3, 3


@dataclass(frozen=True, eq=False)
class Tile:
    name: str
    jpeg: bytes
    aspect: float
    boxes: list[list[float]] = field(default_factory=list)
    dots: list[list[float]] = field(default_factory=list)  # like the boxes, in fractions of the tile


def as_jpeg(picture: Image.Image) -> bytes:
    picture.save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def _jpeg(photo: np.ndarray | None, saliency: np.ndarray | None) -> bytes:
    """`saliency`, scaled to its own peak, over the dimmed photo or a blank ground."""
    size = PIXELS, PIXELS
    picture = Image.new("RGB", size, "#10131c") if photo is None else Image.fromarray(photo).resize(size)
    if saliency is not None:
        picture = overlay(np.asarray(picture), saliency)
    return as_jpeg(picture)


def sheet(title: str, source: str, caption: str, rows: list[list[Tile]], columns: int, tallest: float = 1.3) -> Figure:
    """Each tile keeps its image's shape, under its name."""
    width, top, placed = (WIDTH + GAP) / columns - GAP, float(HEADER), []
    for row in rows:
        names = [textwrap.wrap(tile.name, int(width / 6.6), max_lines=4, placeholder="…") for tile in row]
        top += LINE * max(map(len, names))
        heights = [min(width / tile.aspect, tallest * width) for tile in row]
        for column, (tile, lines, height) in enumerate(zip(row, names, heights, strict=True)):
            placed.append((tile, lines, column * (width + GAP), top, height * tile.aspect, height))
        top += max(heights) + GAP
    sizes = {"width": WIDTH, "height": round(top), "line": LINE}
    svg = TEMPLATES.get_template("sheet.svg.j2").render(title=title, stamp=source, tiles=placed, **sizes)
    return Figure(title, caption, svg)


def _selected(exhibit: dict[str, np.ndarray], source: str) -> Figure:
    photos, boxes, tiles = exhibit.get("selected_photos"), exhibit.get("selected_boxes"), []
    for i, image in enumerate(exhibit["selected_images"][:MOST_SELECTED]):
        jpeg = _jpeg(None, exhibit["selected_usm"][i]) if photos is None else _jpeg(photos[i], None)
        found = [] if boxes is None else boxes[i][boxes[i][:, 4] >= 0][:MOST_BOXES, :4].tolist()
        tiles.append(Tile(f"{i + 1}. {brief(image, 24)}", jpeg, float(exhibit["selected_aspects"][i]), found))
    caption = "The first images in the ranking, on one split" + ", with their objects' boxes" * (boxes is not None)
    caption += "." if photos is not None else ". There are no images, so their universal maps stand in."
    title = f"Images chosen by {brief(exhibit['selection'])}"
    return sheet(title, source, caption, [tiles[start : start + 5] for start in range(0, len(tiles), 5)], 5)


def _maps(exhibit: dict[str, np.ndarray], viewer: int, names: dict[int, str], source: str) -> list[Figure]:
    rows: list[list[Tile]] = []
    for i in np.flatnonzero(exhibit["truth"][viewer].any((1, 2)))[:MOST_IMAGES]:
        photo = exhibit["photos"][i] if "photos" in exhibit else None
        maps = [("usm", exhibit["usm"][i])]
        maps += [(name, exhibit["predicted"][run, viewer, i]) for run, name in names.items()]
        maps += [("recorded gaze", exhibit["truth"][viewer, i])]
        aspect, image = float(exhibit["aspects"][i]), brief(exhibit["images"][i], 24)
        row = [Tile("" if rows else name, _jpeg(photo, saliency), aspect) for name, saliency in maps]
        rows.append(row if photo is None else [Tile(image, _jpeg(photo, None), aspect), *row])
    title = f"Predicted and true maps of viewer {brief(exhibit['subjects'][viewer])}"
    caption = "Held-out images of one split. Each map is scaled to its own peak."
    return [sheet(title, source, caption, rows, max(4, len(rows[0])))] if rows else []


def pictures(outcome: Outcome, views: list[View]) -> Section:
    exhibit = outcome.exhibit
    homes = {label: view for view in views for label in view.summary.index}
    runs = {run: label for run, label in enumerate(exhibit.get("labels", [])) if label in homes}
    shown = [(run, label) for run, label in runs.items() if homes[label].summary.at[label, "method"] != "usm"]
    used = [homes[label] for _, label in shown[:MOST_LABELS]] or views
    protocols = list(dict.fromkeys(view.protocol for view in used))
    source = stamp(outcome, protocols, any(view.validation for view in used))
    figures = [_selected(exhibit, source)] if len(exhibit.get("selected_images", [])) else []
    names = {
        run: homes[label].names[label] + f" ({homes[label].protocol})" * (len(protocols) > 1)
        for run, label in shown[:MOST_LABELS]
    }
    for viewer in range(min(len(exhibit.get("subjects", [])), MOST_VIEWERS)):
        figures += _maps(exhibit, viewer, names, source)
    return Section("Images and maps", [*figures])

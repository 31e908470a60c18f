"""The selected images with their boxes, and predicted beside true maps, one protocol at a time."""

import numpy as np
from PIL import Image

from fpsp_ray.data.overlay import overlay
from fpsp_ray.report.blocks import Figure, Section
from fpsp_ray.report.findings import MOST_SHOWN, named_runs
from fpsp_ray.report.naming import readable
from fpsp_ray.report.pictures import Tile, as_jpeg, sheet
from fpsp_ray.report.text import brief
from fpsp_ray.report.view import View

Exhibit = dict[str, np.ndarray]
PIXELS = 200, 150
MOST_SELECTED, MOST_BOXES, MOST_VIEWERS, MOST_IMAGES = 10, 40, 2, 3
SELECTED_ACROSS = 3


def _jpeg(photo: np.ndarray | None, saliency: np.ndarray | None) -> bytes:
    """`saliency`, scaled to its own peak, over the dimmed photo or a blank ground."""
    picture = Image.new("RGB", PIXELS, "#10131c") if photo is None else Image.fromarray(photo)
    if saliency is not None:
        picture = overlay(np.asarray(picture), saliency)
    return as_jpeg(picture)


def _selected(exhibit: Exhibit, source: str) -> Figure:
    photos, boxes, tiles = exhibit.get("selected_photos"), exhibit.get("selected_boxes"), []
    for i, image in enumerate(exhibit["selected_images"][:MOST_SELECTED]):
        jpeg = _jpeg(None, exhibit["selected_usm"][i]) if photos is None else _jpeg(photos[i], None)
        found = [] if boxes is None else boxes[i][boxes[i][:, 4] >= 0][:MOST_BOXES, :4].tolist()
        tiles.append(Tile(f"{i + 1}. {brief(image, 24)}", jpeg, float(exhibit["selected_aspects"][i]), found))
    caption = "The first images in the ranking, on one split" + ", with their objects' boxes" * (boxes is not None)
    caption += "." if photos is not None else ". There are no images, so their universal maps stand in."
    rows = [tiles[start : start + SELECTED_ACROSS] for start in range(0, len(tiles), SELECTED_ACROSS)]
    return sheet(f"Images chosen by {brief(exhibit['selection'])}", source, caption, rows, SELECTED_ACROSS, wide=False)


def _predictions(view: View, exhibit: Exhibit, viewer: int) -> dict[str, np.ndarray]:
    """The maps of this view's `usm` and then of its runs, by label, those that the report's opening names first."""
    labels = [view.own_labels.get(str(label)) for label in exhibit["labels"]]
    maps = {label: own[viewer] for label, own in zip(labels, exhibit["predicted"], strict=True) if label}
    if labels[0]:  # `usm` is the first run's, and under another protocol it is a run of its own
        maps.setdefault(view.summary.at[labels[0], "control"], exhibit["usm"])
    ranked = [
        label for label in dict.fromkeys([*named_runs(view), *maps]) if label in maps.keys() & set(view.summary.index)
    ]
    is_usm = view.summary["method"] == "usm"
    shown = [label for label in ranked if is_usm[label]][:1] + [one for one in ranked if not is_usm[one]][:MOST_SHOWN]
    return {label: maps[label] for label in shown}


def _name(view: View, label: str, subject: str) -> str:
    own = view.rows[(view.rows["label"] == label) & (view.rows["subject"] == subject)]
    return readable(view, label) + " (fell back to USM)" * bool(own["fallback"][:1].any())


def _maps(view: View, exhibit: Exhibit, viewer: int) -> list[Figure]:
    images = np.flatnonzero(exhibit["truth"][viewer].any((1, 2)))[:MOST_IMAGES]
    if not len(images) or not (predictions := _predictions(view, exhibit, viewer)):
        return []
    subject, photos, aspects = str(exhibit["subjects"][viewer]), exhibit.get("photos"), exhibit["aspects"].tolist()
    named = [(_name(view, label, subject), maps) for label, maps in predictions.items()]
    rows = []
    if photos is not None:
        rows.append([Tile(brief(exhibit["images"][i], 24), _jpeg(photos[i], None), aspects[i]) for i in images])
    for name, maps in [*named, (f"Recorded gaze of viewer {brief(subject)}", exhibit["truth"][viewer])]:
        jpegs = {i: _jpeg(None if photos is None else photos[i], maps[i]) for i in images}
        rows.append([Tile(name if i == images[0] else "", jpeg, aspects[i]) for i, jpeg in jpegs.items()])
    caption = "Held-out images of one split. Each map is scaled to its own peak."
    if not predictions.keys() >= set(named_runs(view)[:1]):
        caption += " These results hold no maps of the run that the opening names."
    title = f"Predicted and true maps of viewer {brief(subject)}"
    return [sheet(title, view.source, caption, rows, MOST_IMAGES, wide=False)]


def examples(view: View, is_first: bool) -> Section:
    exhibit = view.outcome.exhibit
    viewers = range(min(len(exhibit.get("subjects", [])), MOST_VIEWERS))
    figures = [figure for viewer in viewers for figure in _maps(view, exhibit, viewer)]
    if is_first and len(exhibit.get("selected_images", [])):
        figures.append(_selected(exhibit, view.source))
    return Section("Images and maps", [*figures])

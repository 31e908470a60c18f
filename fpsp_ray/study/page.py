"""A participant's page: their recording, what was learned about them, and their predicted maps."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image
from torch import Tensor

from fpsp_ray.data.overlay import difference_overlay, overlay
from fpsp_ray.report.blocks import Figure, Section, Table
from fpsp_ray.report.page import TEMPLATES
from fpsp_ray.report.pictures import Tile, as_jpeg, sheet
from fpsp_ray.report.text import brief, number, plain
from fpsp_ray.study import profile
from fpsp_ray.study.fitting import maps_of
from fpsp_ray.study.recording import pool_maps
from fpsp_ray.study.reference import PHOTO_PIXELS, photo
from fpsp_ray.study.regions import Regions
from fpsp_ray.study.study import Study

if TYPE_CHECKING:
    from fpsp_ray.study.viewer import Viewer

MOST_TRIALS, MOST_DOTS, EXAMPLES, PATCHES = 40, 200, 3, 5
PATCH_SIDE = 0.25  # of the image's shorter side
LOOKED_AT = 0.15  # of the average viewer's peak
TALLEST = 6  # times a map's width
MAPS = (
    "Each map is scaled to its own peak. In a difference, orange is more gaze and blue less, "
    "and full colour is a quarter of the average viewer's peak."
)


def _stamp(study: Study) -> str:
    return plain(repr(study).removeprefix("Study(").removesuffix(")"))


def _ground(study: Study, image: int) -> np.ndarray:
    """The image, or a blank of its shape."""
    width, height = np.ceil(study.sizes[image] * PHOTO_PIXELS / study.sizes[image].max()).astype(int)
    found = photo(study, image)
    return np.full((height, width, 3), 40, np.uint8) if found is None else found


def _tile(name: str, picture: Image.Image, **marks: Any) -> Tile:
    aspect = picture.width / picture.height
    picture.thumbnail((PHOTO_PIXELS, PHOTO_PIXELS * TALLEST))
    return Tile(name, as_jpeg(picture), aspect, **marks)


def _recording(viewer: "Viewer") -> Section:
    study, pool, points, tiles = viewer.study, pool_maps(viewer.study), viewer.shots.get("points"), []
    for i, name in enumerate(study.images[:MOST_TRIALS]):
        ground = _ground(study, i)
        under = viewer.shots["gaze"] if points is None else pool
        picture = Image.fromarray(ground) if under is None else overlay(ground, under[i].numpy())
        dots = [] if points is None else points[points[:, 0] == i][:MOST_DOTS, 1:].tolist()
        tiles.append(_tile(f"{i + 1}. {brief(name, 24)}", picture, dots=dots))
    glow = "where the pool looked" if study.reference else "the universal map"
    caption = f"Dots are this participant's fixations as recorded, and the glow is {glow}."
    caption = "The glow is this participant's gaze as recorded." if points is None else caption
    rows = [tiles[start : start + 5] for start in range(0, len(tiles), 5)]
    return Section("The recording", [sheet("Gaze on the study's images", _stamp(study), caption, rows, 5)])


def _patches(study: Study, feature: Tensor, looked_at: Tensor, label: str) -> list[Tile]:
    """The places with the most of a feature (n, H, W), among those that are looked at, from different images."""
    strength, cells = feature.where(looked_at, -np.inf).flatten(1).max(1)
    tiles: list[Tile] = []
    for i in strength.argsort(descending=True)[:PATCHES].tolist():
        picture = Image.fromarray(_ground(study, i))
        side = PATCH_SIDE * min(picture.size)
        middle = (np.array(np.unravel_index(int(cells[i]), feature.shape[1:])) + 0.5) / feature.shape[1:]
        left, top = np.clip(middle[::-1] * picture.size - side / 2, 0, np.array(picture.size) - side)
        tiles.append(_tile("" if tiles else label, picture.crop((left, top, left + side, top + side))))
    return tiles


def _features(viewer: "Viewer", average: Tensor) -> list[Figure]:
    looked_at = average > LOOKED_AT * average.amax((1, 2), keepdim=True)
    rows = [
        _patches(viewer.study, feature, looked_at, f"feature {k + 1}")
        + _patches(viewer.study, -feature, looked_at, "its opposite")
        for k, feature in enumerate(profile.tastes(viewer.study, viewer.fit, average).unbind(1))
    ]
    caption = "Among the places that people look at in the study's images: those with most of each feature, then least."
    return [sheet("What the image features are", _stamp(viewer.study), caption, rows, 2 * PATCHES)] if rows else []


def map_tiles(
    name: str, image: np.ndarray, own: np.ndarray | None, average: np.ndarray, regions: Regions
) -> list[Tile]:
    """The average viewer's map of one image, then this person's and the difference."""
    size = np.tile(image.shape[1::-1], 2)
    boxes = [(np.array([x, y, x + w, y + h]) / size).clip(0, 1).tolist() for x, y, w, h in regions.values()]
    pictures = {f"{brief(name, 24)}: the average viewer": overlay(image, average)}
    if own is not None:
        pictures |= {"this person": overlay(image, own), "the difference": difference_overlay(image, own, average)}
    return [_tile(label, picture, boxes=boxes) for label, picture in pictures.items()]


def _person(viewer: "Viewer") -> Section:
    if not viewer.habits:
        return Section("The person", [])
    study, scenes = viewer.study, profile.described(viewer.study)
    values = pd.DataFrame(map(vars, viewer.habits))
    shown = {
        "Gaze": values["where"],
        "Points more": values["more"].map("{:+z.1f}".format),
        "95% interval": [f"[{habit.low:+.1f}, {habit.high:+.1f}]" for habit in viewer.habits],
        "Verdict": [("more" if habit.more > 0 else "less") if habit.is_clear else "unclear" for habit in viewer.habits],
    }
    caption = "Percentage points of gaze, in predicted maps of the study's images. Hotspots are the average viewer's."
    table = Table("Against the average viewer", _stamp(study), caption, pd.DataFrame(shown), values)
    own, average = (maps_of(study, fit.predict, scenes) for fit in (viewer.fit, viewer.average_fit))
    rows = [
        map_tiles(name, _ground(study, i), own[i].numpy(), average[i].numpy(), {})
        for i, name in enumerate(study.images[:EXAMPLES])
    ]
    examples = sheet("Predicted maps of the first images shown", _stamp(study), MAPS, rows, 3)
    return Section("The person", [table, *_features(viewer, average), examples])


def _shares(shares: pd.DataFrame, stamp: str) -> Table:
    shown = {"Region": shares["region"], "Image": shares["image"]}
    for key, heading in {"share": "This person", "average": "Average viewer", "difference": "Difference"}.items():
        if key in shares:
            form = "+.1%" if key == "difference" else ".1%"
            cells = shares[[key, f"{key}_low", f"{key}_high"]].map(lambda value, form=form: number(value, form))
            shown[heading] = pd.Series(["{} [{}, {}]".format(*row) for row in cells.to_numpy()])
    caption = (
        "With 95% intervals. Those of a share include the error of any map of a new image. "
        "That of the difference does not, since both maps share it."
    )
    return Table("Shares of gaze", stamp, caption, pd.DataFrame(shown), shares)


def predictions(study: Study, rows: list[list[Tile]], shares: pd.DataFrame, sentences: list[str]) -> Section:
    maps = sheet("Predicted maps", _stamp(study), MAPS, rows, 3, TALLEST)
    return Section("Predictions", [maps] if shares.empty else [_shares(shares, _stamp(study)), maps], sentences)


def _render(viewer: "Viewer", title: str, sentences: list[str], sections: Sequence[Section]) -> str:
    return TEMPLATES.get_template("participant.html.j2").render(
        title=title,
        description="",
        simulated=viewer.study.manifest.simulated,
        findings=[(_stamp(viewer.study), list(map(plain, sentences)))],
        notes=list(map(plain, viewer.notes)),
        sections=[section for section in sections if section.blocks],
    )


def participant_page(viewer: "Viewer", name: str, *more: Section) -> str:
    if not viewer.used:
        return _render(viewer, "The average viewer", ["Where someone will look of whom nothing is known."], more)
    sections = [*more, _recording(viewer), _person(viewer)]
    return _render(viewer, f"Participant {name}", [*viewer.describe_recording(), *viewer.describe_person()], sections)


def refused_page(viewer: "Viewer") -> str:
    return _render(viewer, "A refused recording", viewer.describe_recording()[:1], [_recording(viewer)])

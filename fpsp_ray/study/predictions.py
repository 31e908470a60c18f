"""Writing a viewer's predictions: for each image an array and a picture, and on request shares and a page."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

from fpsp_ray.console import out, progress
from fpsp_ray.data.images import SUFFIXES, image_size, read_image
from fpsp_ray.data.overlay import difference_overlay, overlay
from fpsp_ray.data.path_overlay import path_overlay
from fpsp_ray.errors import UserError
from fpsp_ray.files import Outputs
from fpsp_ray.study import study as studies
from fpsp_ray.study.path_table import path_table
from fpsp_ray.study.regions import Regions, check_regions, read_regions
from fpsp_ray.study.targets import TOO_LONG, as_dataset, is_scrolled
from fpsp_ray.study.viewer import PAGE, Viewer

SHARES = "shares.csv"
MOST_ON_PAGE, MOST_SAMPLES_DRAWN = 12, 5


@dataclass(frozen=True)
class Wanted:
    as_recorded: bool = False
    whole: bool = False
    difference: bool = False
    regions: Path | None = None
    page: str | None = None  # the participant's name on it
    scanpaths: int | None = None  # how many samples, beside the typical path

    @property
    def suffixes(self) -> list[str]:
        of_paths = [".scanpaths.csv", ".scanpaths.png"] * (self.scanpaths is not None)
        return [".npy", ".png", *[".difference.png"] * self.difference, *of_paths]


MAPS_ONLY = Wanted()


def open_viewer(folder: Path) -> Viewer:
    """A viewer, or a study's average viewer."""
    return Viewer.average(studies.Study.load(folder)) if (folder / studies.MARKER).exists() else Viewer.load(folder)


def _png(picture: Image.Image, simulated: bool) -> bytes:
    if simulated:
        ImageDraw.Draw(picture).text((4, 4), "from simulated gaze", "white", stroke_width=1, stroke_fill="black")
    picture.save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def _images(sources: Sequence[Path], folder: Path, suffixes: list[str]) -> list[Path]:
    listed = [sorted(p for p in s.iterdir() if p.suffix.lower() in SUFFIXES) if s.is_dir() else [s] for s in sources]
    owners: dict[str, Path] = {}
    for image in (image for files in listed for image in files):
        image_size(image)
        for suffix in suffixes:
            if not (other := owners.setdefault(image.stem.lower() + suffix, image)).samefile(image):
                raise UserError(f"{image} and {other} would be written to one name. Rename one.")
        if folder.exists() and any(folder.samefile(path.parent) for path in (image, image.resolve())):
            raise UserError(
                f"The overlays would be written among, or over, the images in {folder}. Choose another --to."
            )
    if not owners:
        raise UserError(f"There are no images in {sources[0]}.")
    return list(dict.fromkeys(owners.values()))


def _checked_regions(viewer: Viewer, images: list[Path], wanted: Wanted) -> list[Regions]:
    """Each image's regions. Whatever would be refused later is refused here, before anything is written."""
    if wanted.difference and not viewer.used:
        raise UserError("--difference compares a viewer with the average one. Give a viewer in place of the study.")
    if wanted.scanpaths is not None:
        viewer.check_scanpaths(wanted.scanpaths)
    regions, notes = read_regions(wanted.regions, images) if wanted.regions else ([{} for _ in images], [])
    for image, own in zip(images, regions, strict=True):
        as_dataset(viewer.study, image)
        check_regions(own, size := image_size(image), image.name)
        scrolled = not wanted.whole and is_scrolled(viewer.study, size)  # which refuses too many screens
        if scrolled and wanted.scanpaths is not None:
            raise UserError(TOO_LONG.format(image))
    for note in notes:
        out.print(note)
    return regions


def write_predictions(viewer: Viewer, sources: Sequence[Path], folder: Path, wanted: Wanted = MAPS_ONLY) -> int:
    """Writes `<stem>.npy` and `<stem>.png` for each image, or for each image in a folder, and counts them."""
    suffixes, simulated = wanted.suffixes, viewer.study.manifest.simulated
    images = _images(sources, folder, suffixes)
    regions = _checked_regions(viewer, images, wanted)
    names = [image.stem + suffix for image in images for suffix in suffixes]
    outputs = Outputs(folder, [*names, *[SHARES] * bool(wanted.regions), *[PAGE] * bool(wanted.page)])
    shares: list[dict[str, Any]] = []
    on_page: list[tuple] = []
    with progress(f"Predicting {len(images):,} image(s)", len(images)) as advance:
        for image, own in zip(images, regions, strict=True):
            prediction, pixels = viewer.on(image, wanted.as_recorded, wanted.whole), read_image(image)
            np.save(array := io.BytesIO(), saliency := prediction.in_pixels(prediction.own))
            outputs.write(f"{image.stem}.npy", array.getvalue())
            outputs.write(f"{image.stem}.png", _png(overlay(pixels, saliency), simulated))
            if wanted.difference:
                picture = difference_overlay(pixels, saliency, prediction.in_pixels(prediction.average))
                outputs.write(f"{image.stem}.difference.png", _png(picture, simulated))
            if wanted.scanpaths is not None:
                paths = viewer.paths_on(image, wanted.scanpaths, wanted.as_recorded, wanted.whole)
                _write_scanpaths(outputs, image.stem, pixels, paths, simulated)
            if own:
                shares += [{"image": image.name, **row, "simulated": simulated} for row in prediction.shares(own)]
            if wanted.page and len(on_page) < MOST_ON_PAGE:
                on_page.append((image, prediction.own.numpy(), prediction.average.numpy(), own))
            advance(1)
    if wanted.regions or wanted.page:
        _write_summaries(viewer, wanted, outputs, shares, on_page, len(images))
    return len(images)


def _write_scanpaths(outputs: Outputs, stem: str, pixels: np.ndarray, paths: Tensor, simulated: bool) -> None:
    table = path_table(paths, (pixels.shape[1], pixels.shape[0]))
    table = table.assign(simulated=True) if simulated else table
    outputs.write(f"{stem}.scanpaths.csv", table.to_csv(index=False).encode())
    drawn = paths[: 1 + MOST_SAMPLES_DRAWN].numpy()
    outputs.write(f"{stem}.scanpaths.png", _png(path_overlay(pixels, drawn[0], drawn[1:]), simulated))


def _write_summaries(
    viewer: Viewer, wanted: Wanted, outputs: Outputs, rows: list[dict[str, Any]], on_page: list[tuple], images: int
) -> None:
    import pandas as pd  # these are slow to import

    from fpsp_ray.report.text import csv
    from fpsp_ray.study import page

    shares = pd.DataFrame(rows)
    if wanted.regions:
        outputs.write(SHARES, csv(shares).encode())
        if shares["average_low"].isna().all():
            out.print("The shares have no intervals. Those need a study of format 2, and a method that has `draws`.")
    if wanted.page:
        tiles = [
            page.map_tiles(image.name, read_image(image), own if viewer.used else None, average, regions)
            for image, own, average, regions in on_page
        ]
        said = ["These keep the recording's offset."] * (wanted.as_recorded and bool(viewer.used))
        said += [f"The first {len(tiles)} of {images:,} images are drawn."] * (len(tiles) < images)
        section = page.predictions(viewer.study, tiles, shares, said)
        outputs.write(PAGE, page.participant_page(viewer, wanted.page, section).encode())

"""Folders of maps in place of fixations: a folder for each viewer, with a map for each image."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from fpsp_ray.console import progress
from fpsp_ray.data.geometry import shown
from fpsp_ray.data.grid import grid_shape
from fpsp_ray.data.images import SUFFIXES, read_map
from fpsp_ray.data.importing.cells import clean
from fpsp_ray.data.importing.names import Catalogue, files_in
from fpsp_ray.data.importing.tally import Tally
from fpsp_ray.data.options import Geometry, Placement
from fpsp_ray.errors import UserError

LONG_SIDE = 64  # cells, where no --sigma says how fine the maps are
MAX_CELLS = 1_000_000_000  # in all the maps together

MapFiles = dict[tuple[str, int], Path]  # by subject and image


def map_folders(sources: Sequence[Path], images: Path | None) -> dict[Path, list[Path]]:
    """Each viewer's folder and its maps. A source is one viewer's folder, or holds several."""
    found: dict[Path, list[Path]] = {}
    for source in filter(Path.is_dir, sources):
        files = files_in(source, {*SUFFIXES, ".npy"})
        files = [file for file in files if not (images and file.resolve().is_relative_to(images.resolve()))]
        nested = [file for file in files if file.parent != source] if len(sources) == 1 else []
        for file in nested or files:
            found.setdefault(source / file.relative_to(source).parts[0] if nested else source, []).append(file)
    return found


def match_maps(folders: dict[Path, list[Path]], catalogue: Catalogue, skip: bool, tally: Tally) -> MapFiles:
    matched: MapFiles = {}
    for folder, files in folders.items():
        for file in files:
            name = file.relative_to(folder).with_suffix("").as_posix()
            image = catalogue.find(name, str(file))
            if image is None and not skip:
                raise UserError(
                    f"With no table of x and y among the sources, {file} was taken for a map, but there is no image "
                    f"{name!r} under --images.{catalogue.hint(name)} "
                    "Name each map after its image, or leave such maps out with --skip-unknown-images."
                )
            if image is None:
                tally.dropped["map(s) of images outside the study"] += 1
            elif (other := matched.setdefault((clean(folder.resolve().name), image), file)) != file:
                raise UserError(f"{other} and {file} are one viewer's maps of the same image. Keep one.")
    tally.remarks.append(f"Read {len(matched):,} maps from {len(folders)} viewers' folders.")
    return matched


def read_maps(
    files: MapFiles, subjects: Sequence[str], sizes: np.ndarray, sigmas: np.ndarray, geometry: Geometry, tally: Tally
) -> np.ndarray:
    """(images, subjects, H, W) on the grid that fixations of that blur would have, each summing to 1."""
    shape = (len(sizes), len(subjects), *grid_shape(sizes, sigmas))
    if math.prod(shape) > MAX_CELLS:
        raise UserError(f"The maps need {math.prod(shape):,} cells, and the limit is {MAX_CELLS:,}. Raise --sigma.")
    maps = np.zeros(shape, np.float32)
    with progress("Reading maps", len(files)) as advance:
        for (subject, image), file in files.items():
            cells = _on_grid(file, sizes[image], maps.shape[2:], geometry)
            if cells.any():
                maps[image, subjects.index(subject)] = cells / cells.sum(dtype=np.float64)
            else:
                tally.dropped["map(s) that are all zero"] += 1
            advance(1)
    if not maps.any():
        raise UserError(f"Every map is zero, such as {next(iter(files.values()))}. Export them again.")
    return maps


def _on_grid(file: Path, size: np.ndarray, shape: tuple[int, ...], geometry: Geometry) -> np.ndarray:
    """A map covers the screen if there is one, and otherwise its image."""
    values = read_map(file)
    height, width = values.shape
    frame = np.array(geometry.screen or size)
    if abs(width - height * frame[0] / frame[1]) > max(1.5, 0.02 * width) and (
        geometry.screen or geometry.placement != Placement.STRETCH
    ):
        raise UserError(
            f"The map {file} is {width}×{height}, and what it should cover is {frame[0]}×{frame[1]}. If it is "
            "transposed, turn it. Give --screen only for maps of the whole screen, or --placement stretch for maps "
            "that were stretched from the image."
        )
    lit = values[values > 0]
    if 0 < lit.size < values.size / 100 and lit.min() == lit.max() and not geometry.force:
        raise UserError(f"{file} looks like fixation points, not a blurred map. Blur the maps, or add --force.")
    (corner,), (scale,) = shown(size[None], geometry)
    left, top, right, bottom = np.tile((width, height) / frame, 2) * [*corner, *(corner + size * scale)]
    # Cropping pads with zeros, for an image that was larger than the screen.
    x, y = math.floor(left), math.floor(top)
    part = Image.fromarray(values).crop((x, y, math.ceil(right), math.ceil(bottom)))
    return np.array(
        part.resize((shape[1], shape[0]), Image.Resampling.BILINEAR, (left - x, top - y, right - x, bottom - y))
    )

"""OSIE and PSM, read from a folder as their authors published them."""

import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from fpsp_ray.data.dataset import Dataset, Fixations, natural_order
from fpsp_ray.errors import UserError
from fpsp_ray.vision.images import SUFFIXES, image_size

OSIE_SIGMA = 24.0
PSM_SIGMA = 48.0  # screen pixels: Judd's filter of 8 cycles per image
PSM_SCREEN = np.array([1920, 1080])

Trial = tuple[str, str, Any, Any, Any]  # subject, image, and arrays of x, y and duration


def read_published(folder: Path, images: Path | None = None) -> Dataset | None:
    """The dataset in `folder`, or None if it has neither layout. `images` replaces the layout's own image folder."""
    for root in (folder / "data", folder):
        if (root / "eye/fixations.mat").is_file():
            return _osie(folder, root / "eye/fixations.mat", images or root / "stimuli")
    for root in (folder / "Data/fixData", folder / "fixData", folder):
        if files := list(root.glob("ImfixData_Sub_*.mat")):
            own = (
                path for path in (folder / "all_images_release", folder / "Data/all_images_release") if path.is_dir()
            )
            return _psm(folder, files, images or next(own, None))
    return None


def _variable(path: Path, name: str) -> list[Any]:
    try:
        return _listed(loadmat(path, simplify_cells=True)[name])
    except (MatReadError, OSError, ValueError, KeyError, TypeError, IndexError, zlib.error) as error:
        raise UserError(f"Cannot read {name} from {path} ({error}). It may be cut short: fetch it again.") from error


def _listed(cells: Any) -> list[Any]:
    """MATLAB's one-element arrays load as their element."""
    return [cells] if isinstance(cells, dict) else list(cells)


def _gather(trials: Iterable[Trial], seconds: float) -> tuple[tuple[str, ...], tuple[str, ...], Fixations]:
    """1-based trials as 0-based columns."""
    subject, image, *columns = zip(*trials, strict=True)
    counts = [np.size(x) for x in columns[0]]
    x, y, duration = (np.concatenate(column, axis=None, dtype=np.float64) for column in columns)

    def numbered(names: tuple[str, ...]) -> tuple[tuple[str, ...], np.ndarray]:
        index = {name: i for i, name in enumerate(sorted(set(names), key=natural_order))}
        return tuple(index), np.repeat(np.array([index[name] for name in names], np.int32), counts)

    (subjects, by_subject), (images, by_image) = numbered(subject), numbered(image)
    values = (column.astype(np.float32) for column in (x - 1, y - 1, duration * seconds))
    return subjects, images, Fixations(by_subject, by_image, *values)


def _on_image(fixations: Fixations, sizes: np.ndarray) -> tuple[Fixations, tuple[str, ...]]:
    width, height = sizes[:, 0][fixations.image], sizes[:, 1][fixations.image]
    inside = (fixations.x >= 0) & (fixations.x < width) & (fixations.y >= 0) & (fixations.y < height)
    if inside.all():
        return fixations, ()
    return fixations[inside], (f"Dropped {(~inside).sum():,} fixations that are missing or off the image.",)


def _osie(folder: Path, file: Path, stimuli: Path) -> Dataset:
    subjects, images, fixations = _gather(
        (
            (str(number), entry["img"], trial["fix_x"], trial["fix_y"], trial["fix_duration"])
            for entry in _variable(file, "fixations")
            for number, trial in enumerate(_listed(entry["subjects"]), 1)
            if isinstance(trial, dict)
        ),
        seconds=0.001,
    )
    files = tuple(stimuli / name for name in images)
    sizes = np.array([image_size(path) for path in files])
    fixations, notes = _on_image(fixations, sizes)
    sigmas = np.full(len(images), OSIE_SIGMA)
    return Dataset(folder.resolve().name, subjects, images, sizes, sigmas, fixations, files, notes=notes)


def _released_name(name: str) -> str:
    """The names in PSM's image archive differ from those in its gaze files."""
    return re.sub(r"[ \[\]#(),']", "", name.lower()).replace("..jpg", ".jpg")


def _psm(folder: Path, files: list[Path], stimuli: Path | None) -> Dataset:
    subjects, images, fixations = _gather(
        (
            # fix_X is the row, and fix_Y the column.
            (file.stem.rpartition("_")[2], trial["im_name"], trial["fix_Y"], trial["fix_X"], trial["duration"])
            for file in sorted(files)
            for trial in _variable(file, "ImfixDataALL")
        ),
        seconds=1,
    )
    screens = np.tile(PSM_SCREEN, (len(images), 1))
    fixations, notes = _on_image(fixations, screens)
    sigmas = np.full(len(images), PSM_SIGMA)
    dataset = Dataset(folder.resolve().name, subjects, images, screens, sigmas, fixations, notes=notes)
    return dataset if stimuli is None else _psm_with_images(dataset, stimuli)


def _psm_with_images(on_screen: Dataset, stimuli: Path) -> Dataset:
    """From screen to image pixels: each image was scaled to fit the screen, and centred."""
    found = {_released_name(path.name): path for path in sorted(stimuli.rglob("*")) if path.suffix.lower() in SUFFIXES}
    present = np.flatnonzero([_released_name(name) in found for name in on_screen.images])
    if not len(present):
        raise UserError(f"{stimuli} has none of PSM's images, such as {on_screen.images[0]}. Put them there.")
    kept = on_screen.subset(np.arange(len(on_screen.subjects)), present)
    files = tuple(found[_released_name(name)] for name in kept.images)
    sizes = np.array([image_size(path) for path in files])
    scale = (PSM_SCREEN / sizes).min(1)
    corner = (PSM_SCREEN - sizes * scale[:, None]) / 2
    old = kept.fixations
    x, y = (((old.x, old.y)[axis] - corner[old.image, axis]) / scale[old.image] for axis in (0, 1))
    moved = Fixations(old.subject, old.image, x.astype(np.float32), y.astype(np.float32), old.duration)
    fixations, notes = _on_image(moved, sizes)
    if absent := len(on_screen.images) - len(present):
        notes += (f"Left out {absent:,} of PSM's {len(on_screen.images):,} images, which are not in {stimuli}.",)
    return Dataset(kept.name, kept.subjects, kept.images, sizes, PSM_SIGMA / scale, fixations, files, notes=notes)

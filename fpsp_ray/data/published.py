"""OSIE and PSM, read from a folder as their authors published them."""

import hashlib
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fpsp_ray.data.dataset import Dataset, Fixations, natural_order, running_count
from fpsp_ray.data.geometry import image_sigmas, on_image, place
from fpsp_ray.data.images import SUFFIXES, image_size
from fpsp_ray.data.options import Geometry
from fpsp_ray.errors import UserError
from fpsp_ray.files import file_digest, new_file

OSIE_SIGMA = 24.0
PSM_SIGMA = 48.0  # screen pixels: Judd's filter of 8 cycles per image
PSM_GEOMETRY = Geometry(screen=(1920, 1080))
PARSE_VERSION = 2

Trial = tuple[str, str, Any, Any, Any, Any]  # subject, image, and arrays of x, y, duration and viewing
Gaze = tuple[tuple[str, ...], tuple[str, ...], Fixations]  # subjects, images, fixations


def read_published(
    folder: Path, images: Path | None = None, cache: Path | None = None, sigma: float | None = None
) -> Dataset | None:
    """The dataset in `folder`, or None if it has neither layout.

    `images` and `sigma` replace the layout's own. The folder `cache` keeps what is slow to parse.
    """
    name = folder.resolve().name
    for root in (folder / "data", folder):
        if (file := root / "eye/fixations.mat").is_file():
            gaze = _cached([file], _osie_trials, 0.001, cache)
            return _osie(name, gaze, images or root / "stimuli", sigma or OSIE_SIGMA)
    for root in (folder / "Data/fixData", folder / "fixData", folder):
        if files := sorted(root.glob("ImfixData_Sub_*.mat")):
            own = filter(Path.is_dir, (folder / "all_images_release", folder / "Data/all_images_release"))
            return _psm(name, _cached(files, _psm_trials, 1, cache), images or next(own, None), sigma or PSM_SIGMA)
    return None


def _variable(path: Path, name: str) -> list[Any]:
    from scipy.io.matlab import MatReadError, loadmat  # slow to import, and a cached dataset does without

    try:
        return _listed(loadmat(path, simplify_cells=True)[name])
    except NotImplementedError as error:
        raise UserError(f"{path} is a MATLAB 7.3 file. Save it again with save(..., '-v7').") from error
    except (MatReadError, OSError, ValueError, KeyError, TypeError, IndexError, zlib.error) as error:
        raise UserError(f"Cannot read {name} from {path} ({error}). It may be cut short: fetch it again.") from error


def _listed(cells: Any) -> list[Any]:
    """MATLAB's one-element arrays load as their element, and structs beside an empty cell as objects."""
    return [getattr(cell, "__dict__", cell) for cell in ([cells] if isinstance(cells, dict) else cells)]


def _osie_trials(file: Path) -> Iterator[Trial]:
    for entry in _variable(file, "fixations"):
        for number, trial in enumerate(_listed(entry["subjects"]), 1):
            if isinstance(trial, dict):
                x, y, duration = trial["fix_x"], trial["fix_y"], trial["fix_duration"]
                yield str(number), entry["img"], x, y, duration, np.ones(np.size(x))


def _psm_trials(file: Path) -> Iterator[Trial]:
    for trial in _variable(file, "ImfixDataALL"):
        if isinstance(trial, dict):
            x, y = trial["fix_Y"], trial["fix_X"]  # fix_X is the row, and fix_Y the column
            viewing = trial.get("testID", np.ones(np.size(x)))
            yield file.stem.rpartition("_")[2], trial["im_name"], x, y, trial["duration"], viewing


def _cached(files: list[Path], trials: Callable[[Path], Iterator[Trial]], seconds: float, cache: Path | None) -> Gaze:
    if cache is None:
        return _parsed(files, trials, seconds)
    contents = PARSE_VERSION, [(file.name, file_digest(file)) for file in files]
    path = cache / f"{hashlib.sha256(repr(contents).encode()).hexdigest()}.npz"
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile), path.open("rb") as file:
        subjects, images, *columns = np.load(file).values()
        return tuple(subjects.tolist()), tuple(images.tolist()), Fixations(*columns)
    subjects, images, fixations = _parsed(files, trials, seconds)
    with new_file(path) as aside, aside.open("wb") as new:
        np.savez(new, subjects, images, *fixations.columns.values())
    return subjects, images, fixations


def _parsed(files: list[Path], trials: Callable[[Path], Iterator[Trial]], seconds: float) -> Gaze:
    """1-based trials as 0-based columns."""
    found: list[Trial] = []
    for file in files:
        try:
            own = [trial for trial in trials(file) if np.size(trial[2])]
            if not own:
                raise ValueError("it has no fixations")
            if uneven := [trial[1] for trial in own if len(set(map(np.size, trial[2:]))) > 1]:
                raise ValueError(f"its columns differ in length on {uneven[0]}")
        except (KeyError, TypeError, ValueError, IndexError) as error:
            cause = f"it has no field {error}" if isinstance(error, KeyError) else error
            raise UserError(f"{file} is not in the published layout: {cause}. Import a table instead.") from error
        found += own
    subject, image, *columns = zip(*found, strict=True)
    counts = [np.size(x) for x in columns[0]]
    x, y, duration, viewing = (np.concatenate(column, axis=None, dtype=np.float64) for column in columns)

    def numbered(names: tuple[str, ...]) -> tuple[tuple[str, ...], np.ndarray]:
        index = {name: i for i, name in enumerate(sorted(set(map(str, names)), key=natural_order))}
        return tuple(index), np.repeat(np.array([index[str(name)] for name in names], np.int32), counts)

    (subjects, by_subject), (images, by_image) = numbered(subject), numbered(image)
    # An image that is listed twice was viewed again.
    starts = np.diff(viewing, prepend=np.nan) != 0
    starts[np.cumsum(counts)[:-1]] = True
    path, trial = np.cumsum(starts) - 1, by_image.astype(np.int64) * len(subjects) + by_subject
    values = [column.astype(np.float32) for column in (x - 1, y - 1, duration * seconds)]
    values += [running_count(trial[starts])[path], running_count(path)]
    return subjects, images, Fixations(by_subject, by_image, *values)


def _kept(fixations: Fixations, sizes: np.ndarray) -> tuple[Fixations, tuple[str, ...]]:
    if (inside := on_image(fixations, sizes)).all():
        return fixations, ()
    return fixations[inside], (f"Dropped {(~inside).sum():,} fixations that are missing or off the image.",)


def _osie(name: str, gaze: Gaze, stimuli: Path, sigma: float) -> Dataset:
    subjects, images, fixations = gaze
    files = tuple(stimuli / image for image in images)
    if absent := [file for file in files if not file.is_file()]:
        raise UserError(
            f"{len(absent):,} image(s) of {name} are missing, such as {absent[0]}. "
            "Put them there, or give their folder to `fpsp import --images`."
        )
    sizes = np.array([image_size(path) for path in files])
    fixations, notes = _kept(fixations, sizes)
    return Dataset(name, subjects, images, sizes, np.full(len(images), sigma, float), fixations, files, notes=notes)


def _released_name(name: str) -> str:
    """The names in PSM's image archive differ from those in its gaze files."""
    return re.sub(r"[ \[\]#(),']", "", name.lower()).replace("..jpg", ".jpg")


def _psm(name: str, gaze: Gaze, stimuli: Path | None, sigma: float) -> Dataset:
    subjects, images, fixations = gaze
    screens = np.full((len(images), 2), PSM_GEOMETRY.screen)
    fixations, notes = _kept(fixations, screens)
    dataset = Dataset(name, subjects, images, screens, np.full(len(images), sigma, float), fixations, notes=notes)
    return dataset if stimuli is None else _psm_with_images(dataset, stimuli, sigma)


def _psm_with_images(on_screen: Dataset, stimuli: Path, sigma: float) -> Dataset:
    """From screen to image pixels: each image was scaled to fit the screen, and centred."""
    paths = [path for path in sorted(stimuli.rglob("*")) if path.suffix.lower() in SUFFIXES]
    exact, released = {path.name: path for path in paths}, {_released_name(path.name): path for path in paths}
    found = [exact.get(name) or released.get(_released_name(name)) for name in on_screen.images]
    files = tuple(filter(None, found))
    if not files:
        raise UserError(f"{stimuli} has none of PSM's images, such as {on_screen.images[0]}. Put them there.")
    kept = on_screen.subset(np.arange(len(on_screen.subjects)), np.flatnonzero([bool(path) for path in found]))
    sizes = np.array([image_size(path) for path in files])
    fixations, notes = _kept(place(kept.fixations, sizes, PSM_GEOMETRY), sizes)
    if absent := len(found) - len(files):
        notes += (f"Left out {absent:,} of PSM's {len(found):,} images, which are not in {stimuli}.",)
    sigmas = image_sigmas(sigma, sizes, PSM_GEOMETRY)
    return Dataset(kept.name, kept.subjects, kept.images, sizes, sigmas, fixations, files, notes=kept.notes + notes)

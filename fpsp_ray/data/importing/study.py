"""A whole study, from its sources and its folder of images."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fpsp_ray.console import progress
from fpsp_ray.data.dataset import Dataset, Fixations, natural_order
from fpsp_ray.data.geometry import image_sigmas
from fpsp_ray.data.grid import CELLS_PER_SIGMA, grid_shape
from fpsp_ray.data.images import SUFFIXES, image_size, read_image
from fpsp_ray.data.importing import maps, viewings
from fpsp_ray.data.importing.boxes import match_boxes, read_coco
from fpsp_ray.data.importing.cells import clean
from fpsp_ray.data.importing.fixations import assemble, stated_scales
from fpsp_ray.data.importing.headers import NoGaze
from fpsp_ray.data.importing.names import Catalogue, files_in
from fpsp_ray.data.importing.paths import identify
from fpsp_ray.data.importing.reading import match_images, read_recordings
from fpsp_ray.data.importing.recordings import Recording
from fpsp_ray.data.importing.tally import Tally
from fpsp_ray.data.options import Geometry
from fpsp_ray.data.published import read_published
from fpsp_ray.data.stored import MARKER, present, read_dataset, write_dataset
from fpsp_ray.errors import UserError
from fpsp_ray.files import check_free

RAISE_SIGMA = "Raise --sigma, which is in pixels unless it ends in deg"


@dataclass(frozen=True)
class Request:
    """The arguments of `fpsp import`."""

    sources: Sequence[Path]
    images: Path | None = None
    geometry: Geometry = field(default_factory=Geometry)
    sigma: float | None = None  # screen pixels, or image pixels without a screen
    columns: Mapping[str, str] = field(default_factory=dict)
    boxes: Path | None = None
    skip_unknown_images: bool = False
    simulated: bool = False


def import_study(request: Request, to: Path, overwrite: bool = False) -> Dataset:
    check_free(to, MARKER, overwrite)
    for path in filter(None, (*request.sources, request.images, request.boxes)):
        if not present(path):
            raise UserError(f"There is no file or folder {path}. Check the path.")
        if path.resolve().is_relative_to(to.resolve()):
            raise UserError(f"{path} lies in {to}, and would be lost with it. Choose another --to.")
    coco = read_coco(request.boxes) if request.boxes else None
    tally = Tally()
    dataset = _laid_out(request, tally) or _own(request, tally)
    grid_shape(dataset.sizes, dataset.sigmas, RAISE_SIGMA)
    tally.remarks += viewings.remarks(dataset)
    if coco and request.boxes:
        boxes = match_boxes(coco, request.boxes, Catalogue(dataset.images), dataset.sizes, tally)
        dataset = replace(dataset, boxes=boxes)
    with progress("Checking images", len(dataset.files or ())) as advance:
        for file in dataset.files or ():
            read_image(file, (8, 8))  # a file that is cut short has a sound header
            advance(1)
    simulated = dataset.simulated or request.simulated
    notes = tuple(dict.fromkeys(dataset.notes + tally.notes()))
    dataset = replace(dataset, name=to.resolve().name, simulated=simulated, notes=notes)
    write_dataset(dataset, to, overwrite)
    return dataset


def read_laid_out(source: Path, images: Path | None = None, sigma: float | None = None) -> Dataset | None:
    """OSIE, PSM or an imported dataset: the sources that know their own geometry."""
    if (source / MARKER).is_file():
        dataset = read_dataset(source)
        return replace(dataset, sigmas=np.full_like(dataset.sigmas, sigma)) if sigma else dataset
    if source.suffix.lower() == ".mat":
        raise UserError(f"{source} is one MATLAB file. Give the whole folder of OSIE or PSM, or export a table.")
    return read_published(source, images, sigma=sigma) if source.is_dir() else None


def _laid_out(request: Request, tally: Tally) -> Dataset | None:
    for source in request.sources:
        if dataset := read_laid_out(source, request.images, request.sigma):
            if len(request.sources) > 1:
                raise UserError(f"{source} is a whole dataset. Import it alone.")
            if replace(request.geometry, drop_first=False) != Geometry() or request.columns:
                tally.remarks.append("This layout fixes its own geometry and columns, so those options were not used.")
            if request.geometry.drop_first:
                return _viewed(replace(dataset, fixations=viewings.without_first(dataset.fixations, tally)), tally)
            return dataset
    return None


def _own(request: Request, tally: Tally) -> Dataset:
    if request.images is None or not (files := files_in(request.images, SUFFIXES)):
        lack = f"{request.images} has no images ({', '.join(sorted(SUFFIXES))})" if request.images else "No images"
        raise UserError(f"{lack}. Give the folder of the images that were shown, with --images.")
    catalogue = Catalogue([clean(file.relative_to(request.images).as_posix()) for file in files], files)
    folders = maps.map_folders(request.sources, request.images)
    if not folders:
        _sigma(request)  # before the long read
    try:
        recordings = read_recordings(request.sources, request.geometry, request.columns, tally)
    except NoGaze:
        # Tables come first, since a tracker's folder may also hold its heat maps.
        if not folders:
            raise
        return _from_maps(request, folders, files, catalogue, tally)
    recordings = identify(recordings, catalogue, request.skip_unknown_images, tally)
    recordings = [match_images(r, catalogue, request.skip_unknown_images, tally) for r in recordings]
    used = np.zeros(len(files), bool)
    for recording in recordings:
        used[recording.fixations.image] = True
    sizes = _sizes(files, used)
    subjects, fixations = assemble(recordings, sizes, tally, files)
    sigmas = _sigmas(request, recordings, sizes, used, tally)
    del recordings
    if request.geometry.drop_first:
        fixations = viewings.without_first(fixations, tally)
    return _viewed(Dataset("", subjects, tuple(catalogue.names), sizes, sigmas, fixations, tuple(files)), tally)


def _sigma(request: Request) -> float:
    if request.sigma is None:
        raise UserError(
            "No file says how far to blur a fixation, and every score depends on it. One degree of visual angle is "
            "usual: give it in pixels, such as --sigma 24, or as --sigma 1deg with --screen, --distance and "
            "--screen-width."
        )
    return request.sigma


def _sigmas(
    request: Request, recordings: Sequence[Recording], sizes: np.ndarray, used: np.ndarray, tally: Tally
) -> np.ndarray:
    """With --screen, the blur is in its pixels."""
    sigma, geometry, scales = _sigma(request), request.geometry, stated_scales(recordings, sizes)
    if geometry.screen and all(recording.table.header.layout.on == "snapshot" for recording in recordings):
        tally.remarks.append("Did not use --screen: mapped gaze is on the images, and σ is in their pixels.")
    elif geometry.screen:
        if not np.isnan(scales).all():
            tally.remarks.append("Scaled σ by the sizes at which the file says that the images were shown.")
        return np.where(np.isnan(scales), image_sigmas(sigma, sizes, geometry), sigma / scales)
    sides = sizes[used].max(1)
    if (abs(scales[used] - 1) > 0.05).any():
        tally.remarks.append(
            "Warning: σ is in the images' own pixels, and the file says that they were shown at another size. "
            "For σ on the screen, give --screen."
        )
    elif np.isnan(scales).all() and sides.max() > 1.5 * sides.min():
        tally.remarks.append(
            f"Warning: one σ in image pixels is {sides.max() / sides.min():.2g} times finer on the largest image than "
            "on the smallest. If they were scaled to fit the screen, give σ on it with --screen WxH --on-image."
        )
    return np.full(len(sizes), sigma)


def _from_maps(
    request: Request, folders: dict[Path, list[Path]], files: list[Path], catalogue: Catalogue, tally: Tally
) -> Dataset:
    matched = maps.match_maps(folders, catalogue, request.skip_unknown_images, tally)
    if not matched:
        raise UserError(f"No map in {request.sources[0]} is named after an image under --images. Rename them.")
    used = sorted({image for _, image in matched})
    subjects = tuple(sorted({subject for subject, _ in matched}, key=natural_order))
    sizes = np.array([image_size(files[i]) for i in used])
    sigmas = CELLS_PER_SIGMA * sizes.max(1) / maps.LONG_SIDE
    if request.sigma:
        sigmas = image_sigmas(request.sigma, sizes, request.geometry)
    grid_shape(sizes, sigmas, RAISE_SIGMA)
    index = {image: i for i, image in enumerate(used)}
    matched = {(subject, index[image]): file for (subject, image), file in matched.items()}
    cells = maps.read_maps(matched, subjects, sizes, sigmas, request.geometry, tally)
    names, paths = tuple(catalogue.names[i] for i in used), tuple(files[i] for i in used)
    tally.dropped["image(s) with no gaze"] += len(files) - len(used)
    return _viewed(Dataset("", subjects, names, sizes, sigmas, Fixations.none(), paths, maps=cells), tally)


def _sizes(files: Sequence[Path], used: np.ndarray) -> np.ndarray:
    """A stray file is never opened, so it may be anything."""
    return np.array([image_size(file) if use else (1, 1) for file, use in zip(files, used, strict=True)])


def _viewed(dataset: Dataset, tally: Tally) -> Dataset:
    """Only the viewers and images that have gaze. Images go by their file names, if those tell them apart."""
    subjects = np.flatnonzero(tally.drop(dataset.viewed.sum(0) > 0, "viewer(s) with no gaze"))
    images = np.flatnonzero(tally.drop(dataset.viewed.sum(1) > 0, "image(s) with no gaze"))
    short = tuple(name.rpartition("/")[2] for name in dataset.images)
    if max(Counter(short[i].casefold() for i in images).values()) == 1:
        dataset = replace(dataset, images=short)
    return dataset.subset(subjects, np.array(sorted(images, key=lambda i: natural_order(dataset.images[i]))))

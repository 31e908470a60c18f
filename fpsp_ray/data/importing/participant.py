"""One new participant's fixations, on the images that a study knows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from fpsp_ray.data.dataset import Dataset, Fixations
from fpsp_ray.data.geometry import on_image, place
from fpsp_ray.data.importing.cells import clean
from fpsp_ray.data.importing.fixations import assemble
from fpsp_ray.data.importing.headers import listing
from fpsp_ray.data.importing.names import Catalogue
from fpsp_ray.data.importing.paths import identify
from fpsp_ray.data.importing.reading import match_images, read_recordings
from fpsp_ray.data.importing.recordings import Recording
from fpsp_ray.data.importing.study import read_laid_out
from fpsp_ray.data.importing.tally import Tally
from fpsp_ray.data.importing.viewings import without_first
from fpsp_ray.data.options import Geometry
from fpsp_ray.data.stored import present
from fpsp_ray.errors import UserError

if TYPE_CHECKING:
    import pandas as pd

DATAFRAME = "the DataFrame"


def read_participant(
    path: Path,
    images: Sequence[str],
    sizes: np.ndarray,
    geometry: Geometry | None = None,
    columns: Mapping[str, str] | None = None,
    subject: str | None = None,
) -> tuple[Fixations, tuple[str, ...]]:
    """Fixations in image pixels, with `image` indexing `images` and `subject` all 0, and notes for the user."""
    if not present(path):
        raise UserError(f"There is no file or folder {path}. Check the path.")
    catalogue, sizes, tally, geometry = Catalogue(images), np.asarray(sizes), Tally(), geometry or Geometry()
    if dataset := read_laid_out(path):
        fixations = _from_dataset(path, dataset, catalogue, sizes, subject, tally)
    else:
        recordings = read_recordings([path], geometry, columns or {}, tally)
        fixations = _from_recordings(path, recordings, catalogue, sizes, subject, tally)
    if geometry.drop_first:
        fixations = without_first(fixations, tally)
    # A participant is checked against the pool, which tells more than where their gaze centres.
    notes = tuple(note for note in tally.notes() if "fpsp inspect" not in note)
    return replace(fixations, subject=np.zeros_like(fixations.subject)), notes


def read_dataframe(table: "pd.DataFrame", *arguments: Any) -> tuple[Fixations, tuple[str, ...]]:
    """As `read_participant`. The table goes through a file, so that it is read exactly as one."""
    table = table.reset_index(drop=not any(table.index.names) or bool(set(table.index.names) & set(table.columns)))
    table = table.set_axis([str(name) for name in table.columns], axis=1)
    if table.empty or table.columns.has_duplicates:
        raise UserError("The DataFrame has no rows, or two columns of one name. Give a row for each fixation.")
    words = table.select_dtypes(exclude="number").columns
    with TemporaryDirectory() as folder:
        table.astype(dict.fromkeys(words, "string")).to_parquet(path := Path(folder, DATAFRAME), index=False)
        try:
            return read_participant(path, *arguments)
        except UserError as error:
            raise UserError(str(error).replace(str(path), DATAFRAME)) from None


def _from_recordings(
    path: Path, recordings: list[Recording], catalogue: Catalogue, sizes: np.ndarray, subject: str | None, tally: Tally
) -> Fixations:
    recordings = identify(recordings, catalogue, True, tally, alone=subject or path.stem)
    name = _chosen(path, [name for recording in recordings for name in recording.subjects], subject)
    own = [r.where(r.fixations.subject == r.subjects.index(name)) for r in recordings if name in r.subjects]
    own = [replace(r, subjects=[name], fixations=replace(r.fixations, subject=0 * r.fixations.subject)) for r in own]
    matched = [match_images(recording, catalogue, True, tally) for recording in own]
    if any(len(r.fixations) for r in own) and not any(len(r.fixations) for r in matched):
        raise _no_image(path, own[0].images, catalogue.names)
    return assemble(matched, sizes, tally)[1]


def _chosen(path: Path, names: Sequence[str], subject: str | None) -> str:
    names = list(dict.fromkeys(names))
    if subject is None and len(names) > 1:
        raise UserError(f"{path} has {len(names)} viewers. Choose one with --subject: {listing(names)}.")
    if subject is not None and clean(subject) not in names:
        raise UserError(f"{path} has no viewer {subject!r}. Give --subject one of {listing(names)}.")
    return names[0] if subject is None else clean(subject)


def _no_image(path: Path, theirs: Sequence[str], ours: Sequence[str]) -> UserError:
    return UserError(
        f"{path} has no fixation on the study's images. It names {listing(theirs[:3])}, and the study has "
        f"{listing(ours[:3])}. Record the viewer on the study's images, or check --column image=NAME."
    )


def _from_dataset(
    path: Path, dataset: Dataset, catalogue: Catalogue, sizes: np.ndarray, subject: str | None, tally: Tally
) -> Fixations:
    if dataset.maps is not None:
        raise UserError(f"{path} holds maps, and a new viewer is read from fixations. Give their table.")
    if dataset.simulated:
        tally.remarks.append("This viewer is simulated.")
    own = dataset.fixations[
        dataset.fixations.subject == dataset.subjects.index(_chosen(path, dataset.subjects, subject))
    ]
    matches = [catalogue.find(name, str(path)) for name in dataset.images]
    found = np.array([-1 if match is None else match for match in matches], np.int32)
    own = own[tally.drop(found[own.image] >= 0, "fixation(s) on images outside the study")]
    if not len(own):
        raise _no_image(path, dataset.images, catalogue.names)
    theirs, own = dataset.sizes[own.image], replace(own, image=found[own.image])
    if (differs := (theirs != sizes[own.image]).any(1)).any():
        if dataset.files or (theirs != theirs[0]).any():
            name = catalogue.names[own.image[differs.argmax()]]
            raise UserError(
                f"{name!r} has another size in {path} than in the study. Import it with the study's images."
            )
        own = place(own, sizes, Geometry(screen=tuple(theirs[0])))  # gaze without images is on the screen
    return own[tally.drop(on_image(own, sizes), "fixation(s) off the image")]

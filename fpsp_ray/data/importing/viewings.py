"""What the order of a dataset's fixations shows: trials that were viewed again, and a cross before each image."""

from dataclasses import replace

import numpy as np

from fpsp_ray.data.dataset import Dataset, Fixations
from fpsp_ray.data.importing.tally import Tally
from fpsp_ray.errors import UserError

CENTRE = 0.1  # of the image's longer side
JUDGED_ROWS = 200_000


def without_first(fixations: Fixations, tally: Tally) -> Fixations:
    """Each viewing then begins with what was its second fixation."""
    if fixations.order is None:
        raise UserError("--drop-first needs the order of the fixations. Sort the rows by time, or leave it out.")
    later = replace(fixations, order=fixations.order - 1)[tally.drop(fixations.order > 0, "first fixation(s)")]
    if not len(later):
        raise UserError("Every viewing has one fixation, so --drop-first leaves none. Leave it out.")
    return later


def remarks(dataset: Dataset) -> list[str]:
    fixations, said = dataset.fixations, []
    if fixations.viewing is None or fixations.order is None:
        return ["The order of the fixations is not known, so this dataset has no scanpaths."] if len(fixations) else []
    if len(again := fixations[np.flatnonzero(fixations.viewing)]):
        trials = len(np.unique(again.image.astype(np.int64) * len(dataset.subjects) + again.subject))
        said.append(
            f"In {trials:,} trial(s) the viewer saw the image twice or more, as {dataset.subjects[again.subject[0]]!r} "
            f"saw {dataset.images[again.image[0]]!r}. Maps pool those viewings, and scanpaths keep them apart."
        )
    first, later = (_central(fixations, rows, dataset.sizes) for rows in (fixations.order == 0, fixations.order > 0))
    if len(first) >= 4 and len(later) and first.mean() >= 0.7 and first.mean() >= 2 * later.mean():
        said.append(
            f"Warning: {first.mean():.0%} of the viewings start at the centre, where {later.mean():.0%} of the later "
            "fixations lie. If a cross came before each image, leave the first fixations out with --drop-first."
        )
    return said


def _central(fixations: Fixations, mask: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(mask)
    some = fixations[rows[:: len(rows) // JUDGED_ROWS + 1]]
    size = sizes[some.image]
    return np.hypot(some.x - size[:, 0] / 2, some.y - size[:, 1] / 2) < CENTRE * size.max(1)

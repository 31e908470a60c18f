"""A dataset in memory: who looked where, on which images."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fpsp_ray.errors import UserError
from fpsp_ray.files import file_digest


@dataclass(frozen=True, eq=False, repr=False)
class Fixations:
    """Columns of one length. Every point lies on its image.

    A trial is one subject on one image, and a viewing is one showing of it. Maps pool a trial's viewings.
    `viewing` and `order` are both given, or both None where the order is unknown; `ordered` tells which.
    The position of a row means nothing, so take scanpaths from `paths`:

        for rows in fixations.paths():
            path = fixations[rows]

    `order` still counts fixations that were dropped, such as those off the image. So a viewing began at `order` 0,
    and two fixations followed each other directly only if their `order` differs by 1. `viewing` may have gaps too.
    """

    subject: np.ndarray  # int32, into Dataset.subjects
    image: np.ndarray  # int32, into Dataset.images
    x: np.ndarray  # float32, image pixels from the top-left corner
    y: np.ndarray
    duration: np.ndarray  # float32 seconds; NaN where unknown
    viewing: np.ndarray | None = None  # int32, from 0 within the trial
    order: np.ndarray | None = None  # int32, from 0 within the viewing

    @classmethod
    def none(cls) -> "Fixations":
        return cls(*np.zeros((2, 0), np.int32), *np.zeros((3, 0), np.float32))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: np.ndarray | slice) -> "Fixations":
        return Fixations(**{name: column[rows] for name, column in self.columns.items()})

    def __repr__(self) -> str:
        return f"<Fixations: {len(self):,}, {'in order' if self.ordered else 'with no order'}>"

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """Those that it has, by name."""
        return {name: column for name, column in vars(self).items() if column is not None}

    @property
    def ordered(self) -> bool:
        return self.viewing is not None and self.order is not None

    def in_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows by image, subject, `viewing` and `order`, and for each of those a number for its viewing."""
        if self.viewing is None or self.order is None:
            raise UserError("This dataset does not say in what order its fixations came. Run `fpsp import` again.")
        rows = np.lexsort((self.order, self.viewing, self.subject, self.image))
        begins = np.diff([self.image[rows], self.subject[rows], self.viewing[rows]], prepend=-1).any(0)
        return rows, begins.cumsum() - 1

    def paths(self) -> list[np.ndarray]:
        """The rows of each viewing, first fixation first. Viewings are sorted by image, subject and `viewing`."""
        rows, path = self.in_order()
        return np.split(rows, np.flatnonzero(np.diff(path)) + 1) if len(rows) else []

    def lack_for_scanpaths(self) -> str:
        """What keeps these from being scanpaths, if anything."""
        if not len(self):
            return "has no fixations"
        if not self.ordered:
            return "does not say in what order its fixations came"
        unknown = np.isnan(self.duration).sum()
        return f"has {unknown:,} fixation(s) without a duration" if unknown else ""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Subjects and images are in `natural_order`, so that a split does not depend on the order of a file's rows."""

    name: str
    subjects: tuple[str, ...]
    images: tuple[str, ...]
    sizes: np.ndarray  # (images, 2) int64: width and height in pixels, after EXIF rotation
    sigmas: np.ndarray  # (images,) float64: the default blur, in each image's pixels
    fixations: Fixations
    files: tuple[Path, ...] | None = None  # None for gaze without images
    boxes: np.ndarray | None = None  # (images, B, 5) float32, as the `boxes` layer of `Scenes`
    maps: np.ndarray | None = None  # (images, subjects, H, W) float32 in place of fixations; zero where missing
    simulated: bool = False
    defaults: dict[str, Any] = field(default_factory=dict)  # settings that suit this dataset, by dotted key
    notes: tuple[str, ...] = ()  # what loading left out, to be said to the user

    def __repr__(self) -> str:
        gaze = f"{len(self.fixations):,} fixations" if self.maps is None else "maps"
        counts = f"{len(self.subjects):,} viewers, {len(self.images):,} images, {gaze}"
        return f"<Dataset {self.name!r}: {counts}{', simulated' if self.simulated else ''}>"

    @cached_property
    def viewed(self) -> np.ndarray:
        """(images, subjects): which trials exist."""
        if self.maps is not None:
            return np.asarray(self.maps.any((2, 3)))
        viewed = np.zeros((len(self.images), len(self.subjects)), bool)
        viewed[self.fixations.image, self.fixations.subject] = True
        return viewed

    @cached_property
    def key(self) -> str:
        """A digest of the gaze. The blur, images and boxes are keyed by the stages that read them."""
        digest = hashlib.sha256(repr((self.subjects, self.images)).encode())
        for array in (self.sizes, *self.fixations.columns.values(), self.maps):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @cached_property
    def digests(self) -> tuple[str, ...]:
        """A digest of each image file."""
        missing = [file for file in self.files or () if not file.is_file()]
        if missing:
            raise UserError(f"{len(missing)} image(s) of {self.name} are missing, such as {missing[0]}. Put them back.")
        return tuple(map(file_digest, self.files or ()))

    def subset(self, subjects: np.ndarray, images: np.ndarray) -> "Dataset":
        """Only these subjects and images, given as indices, in the order given."""
        subject, image = np.full(len(self.subjects), -1, np.int32), np.full(len(self.images), -1, np.int32)
        subject[subjects], image[images] = np.arange(len(subjects)), np.arange(len(images))
        renumbered = replace(self.fixations, subject=subject[self.fixations.subject], image=image[self.fixations.image])
        kept = (renumbered.subject >= 0) & (renumbered.image >= 0)
        return replace(
            self,
            subjects=tuple(self.subjects[i] for i in subjects),
            images=tuple(self.images[i] for i in images),
            sizes=self.sizes[images],
            sigmas=self.sigmas[images],
            fixations=renumbered if kept.all() else renumbered[np.flatnonzero(kept)],
            files=None if self.files is None else tuple(self.files[i] for i in images),
            boxes=None if self.boxes is None else self.boxes[images],
            maps=None if self.maps is None else self.maps[np.ix_(images, subjects)],
        )


def running_count(groups: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows are of its group."""
    if (groups[1:] < groups[:-1]).any():
        rows, counts = np.argsort(groups, kind="stable"), np.empty(len(groups), np.int32)
        counts[rows] = running_count(groups[rows])
        return counts
    starts = np.append(0, np.flatnonzero(groups[1:] != groups[:-1]) + 1).astype(np.int32)
    return np.arange(len(groups), dtype=np.int32) - np.repeat(starts, np.diff(starts, append=len(groups)))


def natural_order(name: str) -> tuple[bool, int, str]:
    """A sort key that puts "2" before "10"."""
    return not name.isdecimal(), len(name) if name.isdecimal() else 0, name

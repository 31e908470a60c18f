"""A dataset in memory: who looked where, on which images."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from fpsp_ray.errors import UserError
from fpsp_ray.files import file_digest


@dataclass(frozen=True, eq=False)
class Fixations:
    """Columns of one length. Every point lies on its image."""

    subject: np.ndarray  # int32, into Dataset.subjects
    image: np.ndarray  # int32, into Dataset.images
    x: np.ndarray  # float32, image pixels from the top-left corner
    y: np.ndarray
    duration: np.ndarray  # float32 seconds; NaN where unknown

    @classmethod
    def none(cls) -> "Fixations":
        return cls(*np.zeros((2, 0), np.int32), *np.zeros((3, 0), np.float32))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: np.ndarray) -> "Fixations":
        return Fixations(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True, eq=False)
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
        for array in (self.sizes, *vars(self.fixations).values(), self.maps):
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
        return replace(
            self,
            subjects=tuple(self.subjects[i] for i in subjects),
            images=tuple(self.images[i] for i in images),
            sizes=self.sizes[images],
            sigmas=self.sigmas[images],
            fixations=renumbered[np.flatnonzero((renumbered.subject >= 0) & (renumbered.image >= 0))],
            files=None if self.files is None else tuple(self.files[i] for i in images),
            boxes=None if self.boxes is None else self.boxes[images],
            maps=None if self.maps is None else self.maps[np.ix_(images, subjects)],
        )


def natural_order(name: str) -> tuple[bool, int, str]:
    """A sort key that puts "2" before "10"."""
    return not name.isdecimal(), len(name) if name.isdecimal() else 0, name

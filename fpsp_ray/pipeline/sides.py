"""The stages that come straight from a dataset: some viewers' gaze on some images, and the images themselves."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fpsp_ray.core.maps import normalise, resize
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.data import gaze
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.images import SUFFIXES, read_image, read_map
from fpsp_ray.errors import UserError
from fpsp_ray.files import file_digest
from fpsp_ray.pipeline.stages import Stage, Unavailable, digest

VERSION = 1


@dataclass(frozen=True, eq=False)
class Side:
    """The training or the target images, and one group of viewers."""

    dataset: Dataset
    subjects: np.ndarray
    images: np.ndarray
    shape: tuple[int, int]
    training: bool

    @property
    def names(self) -> list[str]:
        return [self.dataset.images[i] for i in self.images]

    @cached_property
    def files(self) -> list[tuple[str, Path]]:
        """Each image's digest and path."""
        if self.dataset.files is None:
            raise Unavailable(f"needs the images, and {self.dataset.name} has gaze alone")
        return [(self.dataset.digests[i], self.dataset.files[i]) for i in self.images]

    def _source(self, name: str, function: Callable[[], Tensors], *content: Any, reads: str | None = None) -> Stage:
        key = digest(name, VERSION, self.shape, *content)
        return Stage(name, key, "source", function, reads=frozenset([reads] if reads else []))

    def _recorded(self, name: str, function: Callable[[Dataset, tuple[int, int]], Tensors]) -> Stage:
        content = self.dataset.key, self.subjects, self.images, self.dataset.sigmas[self.images]
        return self._source(
            name, lambda: function(self.dataset.subset(self.subjects, self.images), self.shape), *content
        )

    @cached_property
    def gaze(self) -> Stage:
        return self._recorded("gaze", gaze.gaze)

    @cached_property
    def hits(self) -> Stage:
        """(n, viewers, H, W): the number of fixations in each cell."""

        def count(dataset: Dataset, shape: tuple[int, int]) -> Tensors:
            fixations, cells = gaze.points(dataset), torch.tensor(shape[::-1])
            x, y = torch.minimum((fixations["points"] * cells).long(), cells - 1).unbind(1)
            hits = torch.zeros(dataset.viewed.size, *shape, dtype=torch.int16)
            hits.index_put_((fixations["trial"], y, x), torch.ones(1, dtype=torch.int16), accumulate=True)
            return {"hits": hits.view(*dataset.viewed.shape, *shape)}

        if self.dataset.maps is not None:
            raise Unavailable(f"needs fixations, and {self.dataset.name} has maps alone")
        return self._recorded("hits", count)

    @cached_property
    def pixels(self) -> Stage:
        def read() -> Tensors:
            with ThreadPoolExecutor() as threads:
                images = list(threads.map(lambda entry: read_image(entry[1], self.shape), self.files))
            return {"pixels": torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous()}

        return self._source("pixels", read, [key for key, _ in self.files])

    @cached_property
    def boxes(self) -> Stage:
        assert self.dataset.boxes is not None
        boxes = self.dataset.boxes[self.images]
        return self._source("boxes", lambda: {"boxes": torch.from_numpy(boxes)}, boxes, reads="detector.weights")

    def outside(self, setting: str, folder: str | None) -> Stage:
        """An outside model's maps: a file for each image, with its name and any extension."""
        if folder is None or not (root := Path(folder).expanduser()).is_dir():
            raise UserError(f"{setting}={folder} is not a folder. Give the folder that has a map for each image.")
        found: dict[str, list[Path]] = {}
        for path in sorted(root.rglob("*")):
            if path.suffix.lower() in {*SUFFIXES, ".npy"}:
                found.setdefault(path.relative_to(root).with_suffix("").as_posix().lower(), []).append(path)
        files = []
        for name in self.names:
            matches = found.get(name.lower()) or found.get(name.lower().rpartition(".")[0], [])
            # `fpsp predict` and many models write a picture beside the array.
            matches = [path for path in matches if path.suffix.lower() == ".npy"] or matches
            if len(matches) != 1:
                raise UserError(f"{setting}={folder} has {len(matches)} maps for {name}. It needs exactly one.")
            files.append(matches[0])

        def read() -> Tensors:
            maps = [resize(torch.from_numpy(read_map(file)), self.shape) for file in files]
            return {"outside": normalise(torch.stack(maps))}

        return self._source("outside", read, [file_digest(file) for file in files], reads=setting)

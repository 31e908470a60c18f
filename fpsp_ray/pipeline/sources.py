"""The stages that come straight from a dataset: some viewers' gaze on some images, and the images themselves."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fpsp_ray.core.maps import normalise, resize
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.data.gaze import gaze_layers, hit_layers, path_layers
from fpsp_ray.data.images import SUFFIXES, read_image, read_map
from fpsp_ray.errors import UserError
from fpsp_ray.pipeline.code import code_digest, path_digest
from fpsp_ray.pipeline.config import IMAGE_GROUPS
from fpsp_ray.pipeline.stages import Source, Unavailable, digest

Shape = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Subset:
    """One group of viewers, and the training or the target images."""

    dataset: Dataset
    subjects: np.ndarray
    images: np.ndarray
    shape: Shape
    training: bool

    @cached_property
    def files(self) -> list[tuple[str, Path]]:
        """Each image's digest and path."""
        if self.dataset.files is None:
            raise Unavailable(f"needs the images, and {self.dataset.name} has gaze alone")
        return [(self.dataset.digests[i], self.dataset.files[i]) for i in self.images]

    def _recorded(self, name: str, layers: Callable[[Dataset, Shape], Any]) -> Source:
        content = self.dataset.key, self.subjects, self.images, self.dataset.sigmas[self.images]
        key = digest(code_digest(layers, Dataset.subset), self.shape, content)
        return Source(name, key, lambda: layers(self.dataset.subset(self.subjects, self.images), self.shape))

    @cached_property
    def gaze(self) -> Source:
        return self._recorded("gaze", gaze_layers)

    @cached_property
    def hits(self) -> Source:
        if self.dataset.maps is not None:
            raise Unavailable(f"needs fixations, and {self.dataset.name} has maps alone")
        return self._recorded("hits", hit_layers)

    @cached_property
    def paths(self) -> Source:
        if lack := self.dataset.fixations.lack_for_scanpaths():
            raise Unavailable(f"needs scanpaths, and {self.dataset.name} {lack}")
        return self._recorded("paths", path_layers)

    @cached_property
    def pixels(self) -> Source:
        digests, files = zip(*self.files, strict=True)
        return Source("pixels", digest(code_digest(_pixels), self.shape, digests), partial(_pixels, files, self.shape))

    @cached_property
    def boxes(self) -> Source:
        assert self.dataset.boxes is not None
        return _given("boxes", self.dataset.boxes[self.images], {"detector.weights": None})

    @cached_property
    def groups(self) -> Source:
        """Scores are kept for groups of images, dealt alike in every split, so that intervals can cover images."""
        dealt = np.random.default_rng(IMAGE_GROUPS).permutation(len(self.dataset.images)) % IMAGE_GROUPS
        return _given("group", dealt[self.images], {})

    def outside(self, setting: str, folder: str | None) -> Source:
        """An outside model's maps: a file for each image, with its name and any extension."""
        if folder is None or not (root := Path(folder).expanduser()).is_dir():
            raise UserError(f"{setting}={folder} is not a folder. Give the folder that has a map for each image.")
        found: dict[str, list[Path]] = {}
        for path in sorted(root.rglob("*")):
            if path.suffix.lower() in {*SUFFIXES, ".npy"}:
                found.setdefault(path.relative_to(root).with_suffix("").as_posix().lower(), []).append(path)
        files = []
        for name in (self.dataset.images[i] for i in self.images):
            matches = found.get(name.lower()) or found.get(name.lower().rpartition(".")[0], [])
            # `fpsp predict` and many models write a picture beside the array.
            matches = [path for path in matches if path.suffix.lower() == ".npy"] or matches
            if len(matches) != 1:
                raise UserError(f"{setting}={folder} has {len(matches)} maps for {name}. It needs exactly one.")
            files.append(matches[0])
        key = digest(code_digest(_outside), self.shape, [path_digest(file) for file in files])
        return Source("outside", key, partial(_outside, files, self.shape), used={setting: folder})


def _given(name: str, values: np.ndarray, used: dict[str, Any]) -> Source:
    return Source(name, digest(name, values), lambda: {name: torch.from_numpy(values)}, used=used)


def _pixels(files: Sequence[Path], shape: Shape) -> Tensors:
    with ThreadPoolExecutor() as threads:
        images = list(threads.map(partial(read_image, shape=shape), files))
    return {"pixels": torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous()}


def _outside(files: list[Path], shape: Shape) -> Tensors:
    maps = normalise(torch.stack([resize(torch.from_numpy(read_map(file)), shape) for file in files]))
    # A blank map prefers no place, which is what a uniform one says while still summing to 1.
    return {"outside": maps.where(maps.sum((1, 2), keepdim=True) > 0, 1 / maps[0].numel())}

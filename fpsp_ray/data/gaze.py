"""A dataset's gaze as tensors on its grid."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from fpsp_ray.core.maps import normalise, render
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.data.dataset import Dataset, running_count
from fpsp_ray.errors import UserError

HELD_BYTES = 250_000_000  # maps that take more are drawn again each time


class Maps:
    """A layer (images, viewers, H, W) that is kept as fixations, and drawn for the images that are asked for."""

    def __init__(self, dataset: Dataset, shape: tuple[int, ...]) -> None:
        fixations = dataset.fixations
        order = np.argsort(fixations.image, kind="stable")
        image = fixations.image[order]
        self.shape = (len(dataset.images), len(dataset.subjects), *shape)
        self.starts = np.searchsorted(image, np.arange(len(dataset.images) + 1))
        self.viewer = fixations.subject[order]
        # As fractions of the image.
        self.points = np.stack([fixations.x[order], fixations.y[order]], 1) / dataset.sizes.astype(np.float32)[image]
        self.sigmas = (dataset.sigmas[:, None] / dataset.sizes).astype(np.float32)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def _is_small(self) -> bool:
        return 4 * math.prod(self.shape) <= HELD_BYTES

    @property
    def nbytes(self) -> int:
        return self.points.nbytes + self.viewer.nbytes + self._is_small * 4 * math.prod(self.shape)

    def __getitem__(self, rows: Tensor | slice | list[int]) -> Tensor:
        return self._whole[rows] if self._is_small else self._rows(torch.arange(len(self))[rows].numpy())

    @cached_property
    def _whole(self) -> Tensor:
        return self._rows(np.arange(len(self)))

    def _rows(self, images: np.ndarray) -> Tensor:
        if (needed := 4 * len(images) * math.prod(self.shape[1:])) > psutil.virtual_memory().total / 2:
            raise UserError(
                f"Every viewer's maps of {len(images):,} images would take {needed / 1e9:.0f} GB. "
                "Read a few images at a time, with `scenes.chunks()` or `scenes.take(rows)`."
            )
        counts, viewers = np.diff(self.starts)[images], self.shape[1]
        # The fixations of these images, one image after another.
        taken = np.arange(counts.sum()) + np.repeat(self.starts[images] - (counts.cumsum() - counts), counts)
        trial = np.repeat(np.arange(len(images)) * viewers, counts) + self.viewer[taken]
        sigmas = np.repeat(self.sigmas[images], viewers, 0)
        maps = self._draw(*map(torch.from_numpy, (trial, self.points[taken], sigmas)))
        return maps.view(len(images), *self.shape[1:])

    def _draw(self, trial: Tensor, points: Tensor, sigmas: Tensor) -> Tensor:
        return render(trial, points, sigmas, (self.shape[2], self.shape[3]))


class Hits(Maps):
    """The number of fixations in each cell."""

    def _draw(self, trial: Tensor, points: Tensor, sigmas: Tensor) -> Tensor:
        cells = torch.tensor(self.shape[:1:-1])
        x, y = torch.minimum((points * cells).long(), cells - 1).unbind(1)
        hits = torch.zeros(len(sigmas), *self.shape[2:], dtype=torch.int16)
        return hits.index_put_((trial, y, x), torch.ones(1, dtype=torch.int16), accumulate=True)


class Paths(Maps):
    """(images, viewers, viewings, fixations, 3): scanpaths, from fixations that have an order."""

    def __init__(self, dataset: Dataset) -> None:
        rows, path = dataset.fixations.in_order()
        fixations = dataset.fixations[rows]
        step = running_count(path)
        first = fixations[step == 0]
        viewing = running_count(first.image.astype(np.int64) * len(dataset.subjects) + first.subject)[path]
        room = int(viewing.max(initial=0)) + 1, int(step.max(initial=0)) + 1, 3
        super().__init__(replace(dataset, fixations=fixations), room)
        self.points = np.stack([*self.points.T, fixations.duration, viewing, step], 1, dtype=np.float32)

    def _draw(self, trial: Tensor, points: Tensor, sigmas: Tensor) -> Tensor:
        paths = torch.full((len(sigmas), *self.shape[2:]), torch.nan)
        viewing, step = points[:, 3:].long().T
        return paths.index_put_((trial, viewing, step), points[:, :3])


def gaze_layers(dataset: Dataset, shape: tuple[int, int]) -> dict[str, Any]:
    """The `gaze` and `viewed` layers of all of a dataset's subjects."""
    maps = Maps(dataset, shape) if dataset.maps is None else normalise(torch.from_numpy(dataset.maps))
    return {"gaze": maps, "viewed": torch.from_numpy(dataset.viewed)}


def hit_layers(dataset: Dataset, shape: tuple[int, int]) -> dict[str, Any]:
    return {"hits": Hits(dataset, shape)}


def path_layers(dataset: Dataset, shape: tuple[int, int]) -> dict[str, Any]:
    return {"paths": Paths(dataset), "viewed": torch.from_numpy(dataset.viewed)}


def gaze(dataset: Dataset, shape: tuple[int, int]) -> Tensors:
    """`gaze_layers`, drawn whole."""
    return {name: layer[:] for name, layer in gaze_layers(dataset, shape).items()}

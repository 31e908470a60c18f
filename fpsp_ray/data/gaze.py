"""A dataset's gaze as tensors on its grid."""

import numpy as np
import torch

from fpsp_ray.core.maps import grid_shape, normalise, render
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.data.dataset import Dataset
from fpsp_ray.errors import UserError

MAX_GRID_CELLS = 256 * 256


def grid(dataset: Dataset) -> tuple[int, int]:
    """The one grid that all of a dataset's images are stretched over."""
    if dataset.maps is not None:
        return dataset.maps.shape[2], dataset.maps.shape[3]
    wide, high = (dataset.sizes / dataset.sigmas[:, None]).max(0)
    height, width = grid_shape(high, wide)
    if height * width > MAX_GRID_CELLS:
        raise UserError(
            f"A blur of {dataset.sigmas.min():g} px needs a grid of {width}×{height} cells, and the limit is "
            f"{MAX_GRID_CELLS:,}. Raise maps.sigma: about one degree of visual angle is usual."
        )
    return height, width


def points(dataset: Dataset) -> Tensors:
    """Each fixation's trial (image × subjects + subject), and its x and y as fractions of the image."""
    fixations = dataset.fixations
    fractions = np.stack([fixations.x, fixations.y], 1) / dataset.sizes.astype(np.float32)[fixations.image]
    trial = fixations.image.astype(np.int64) * len(dataset.subjects) + fixations.subject
    return {"trial": torch.from_numpy(trial), "points": torch.from_numpy(fractions)}


def gaze(dataset: Dataset, shape: tuple[int, int]) -> Tensors:
    """The `gaze` and `viewed` layers of all of a dataset's subjects."""
    if dataset.maps is not None:
        maps = normalise(torch.from_numpy(dataset.maps))
    else:
        sigmas = torch.from_numpy(dataset.sigmas[:, None] / dataset.sizes).float()
        maps = render(**points(dataset), sigmas=sigmas.repeat_interleave(len(dataset.subjects), 0), shape=shape)
    return {"gaze": maps.view(*dataset.viewed.shape, *shape), "viewed": torch.from_numpy(dataset.viewed)}

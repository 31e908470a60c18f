"""A dataset's gaze as tensors on its grid."""

import numpy as np
import torch

from fpsp_ray.core.maps import normalise, render
from fpsp_ray.core.scenes import Tensors
from fpsp_ray.data.dataset import Dataset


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

"""The one small grid that all of a dataset's images are stretched over."""

import math

import numpy as np

from fpsp_ray.data.dataset import Dataset
from fpsp_ray.errors import UserError

CELLS_PER_SIGMA = 1.6
MAX_CELLS = 256 * 256


def grid_shape(sizes: np.ndarray, sigmas: np.ndarray, remedy: str = "Raise maps.sigma") -> tuple[int, int]:
    """The smallest height and width that resolve every image's blur. The network halves them twice."""
    sigmas_across = (sizes / sigmas[:, None]).max(0)
    width, height = (max(8, 4 * math.ceil(CELLS_PER_SIGMA * side / 4 - 1e-6)) for side in sigmas_across)
    if height * width > MAX_CELLS:
        raise UserError(
            f"A blur of {sigmas.min():g} px needs a grid of {width}×{height} cells, and the limit is "
            f"{MAX_CELLS:,}. {remedy}: about one degree of visual angle is usual."
        )
    return height, width


def grid(dataset: Dataset) -> tuple[int, int]:
    if dataset.maps is not None:
        return dataset.maps.shape[2], dataset.maps.shape[3]
    return grid_shape(dataset.sizes, dataset.sigmas)

"""Whether gaze is the right way up: people look where an image has contrast, and so a flipped map fits it badly."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fpsp_ray.data.dataset import Fixations
from fpsp_ray.data.geometry import on_image
from fpsp_ray.data.images import read_image

FEWEST_IMAGES, MOST_IMAGES = 12, 60
CELLS = 64
OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [-0.5, -0.5, 1]], np.float32).T  # light, red and blue
# Student's t over images. A rival must beat the given reading, and also fit far better than chance.
BETTER, FITTING = 3, 4.5


def chosen_images(fixations: Fixations) -> np.ndarray:
    """Those to judge by, or none if there are too few."""
    counts = np.bincount(fixations.image)
    images = np.argsort(-counts, kind="stable")[: min(MOST_IMAGES, np.count_nonzero(counts >= 3))]
    return np.sort(images) if len(images) >= FEWEST_IMAGES else images[:0]


def _contrast(files: Sequence[Path]) -> np.ndarray:
    """(images, CELLS, CELLS) in standard scores, less what all the images share, such as a busy lower half."""
    from scipy.ndimage import gaussian_filter  # slow to import

    channels = np.stack([read_image(file, (CELLS, CELLS)) for file in files]) @ OPPONENTS
    edges = np.linalg.norm(channels - gaussian_filter(channels, (0, 0.6, 0.6, 0)), axis=3)
    maps = gaussian_filter(np.sqrt(edges), (0, 3, 3))
    maps = (maps - maps.mean((1, 2), keepdims=True)) / (maps.std((1, 2), keepdims=True) + 0.01)
    return maps - maps.mean(0)


def _t(values: np.ndarray) -> float:
    return float(values.mean() / (values.std(ddof=1) + 1e-3) * np.sqrt(len(values)))


def better_reading(
    given: Fixations, rivals: Mapping[str, Fixations], sizes: np.ndarray, files: Sequence[Path]
) -> str | None:
    """The name of the rival that fits the images clearly better, if one does. All are in image pixels."""
    images, counts = np.unique_counts(given.image)
    contrast = _contrast([files[i] for i in images])

    def fit(fixations: Fixations) -> np.ndarray:
        inside = fixations[on_image(fixations, sizes)]
        image = np.searchsorted(images, inside.image)
        x, y = (np.column_stack([inside.x, inside.y]) / sizes[inside.image] * CELLS).astype(int).clip(0, CELLS - 1).T
        return np.bincount(image, contrast[image, y, x], len(images)) / counts

    own, fits = fit(given), {name: fit(rival) for name, rival in rivals.items()}
    best = max(fits, key=lambda name: fits[name].mean())
    return best if _t(fits[best] - own) > BETTER and _t(fits[best]) > FITTING else None

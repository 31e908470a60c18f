"""From a tracker's coordinates to an image's pixels."""

from dataclasses import replace

import numpy as np

from fpsp_ray.data.dataset import Fixations
from fpsp_ray.data.options import Geometry, Origin, Placement, Units

BLOCK_ROWS = 1 << 16  # few enough to stay in the cache


def shown(sizes: np.ndarray, geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Each image's top-left corner on the screen, and its screen pixels per image pixel: both (images, 2)."""
    if geometry.screen is None:
        return np.zeros(sizes.shape), np.ones(sizes.shape)
    scale = np.array(geometry.screen) / sizes
    if geometry.placement == Placement.NATIVE:
        scale[:] = 1
    elif geometry.placement != Placement.STRETCH:
        scale[:] = scale.min(1, keepdims=True)
    return (geometry.screen - sizes * scale) / 2, scale


def image_sigmas(sigma: float, sizes: np.ndarray, geometry: Geometry) -> np.ndarray:
    """A blur on the screen, in each image's pixels. A stretched image takes the mean of its two scales."""
    return sigma / np.sqrt(shown(sizes, geometry)[1].prod(1))


def place(fixations: Fixations, sizes: np.ndarray, geometry: Geometry) -> Fixations:
    """The same fixations in image pixels from the top-left corner, whether they lie on the image or not."""
    corner, scale = shown(sizes, geometry)
    frames = sizes if geometry.screen is None else np.broadcast_to(geometry.screen, sizes.shape)
    centred = geometry.origin in (Origin.CENTER, Origin.CENTER_DOWN)
    upward = geometry.origin in (Origin.CENTER, Origin.BOTTOM_LEFT)
    units = {
        Units.FRACTION: frames,
        Units.PERCENT: frames / 100,
        Units.NORM: frames / 2,
        Units.HEIGHT: frames[:, [1, 1]],
    }
    unit = units.get(geometry.units or Units.PIXELS, np.ones(sizes.shape))
    zero = frames * (0.5 if centred else np.array([0, upward])) - (geometry.origin == Origin.ONE_BASED)
    gain, offset = unit * [1, -1 if upward else 1] / scale, (zero - corner) / scale

    def along(axis: int, values: np.ndarray) -> np.ndarray:
        if geometry.units == Units.DEGREES:
            values = np.tan(np.radians(values.clip(-90, 90))) * geometry.distance_in_pixels()
        placed = np.empty(len(values), np.float32)
        for start in range(0, len(values), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            image = fixations.image[rows]
            placed[rows] = values[rows] * gain[:, axis][image] + offset[:, axis][image]
        return placed

    with np.errstate(over="ignore"):  # some trackers write a huge number for a lost eye
        x, y = along(0, fixations.x), along(1, fixations.y)
    return replace(fixations, x=x, y=y)


def place_in_boxes(fixations: Fixations, sizes: np.ndarray, boxes: np.ndarray) -> Fixations:
    """As `place`, where each row has its image's x, y, width, height and anchor on the screen."""
    own = sizes[fixations.image]
    size = np.where(np.isnan(boxes[:, 2:4]), own, boxes[:, 2:4])
    corner = boxes[:, :2] - boxes[:, 4:] * size
    with np.errstate(all="ignore"):
        x, y = ((np.column_stack([fixations.x, fixations.y]) - corner) * own / size).T.astype(np.float32, order="C")
    return replace(fixations, x=x, y=y)


def on_image(fixations: Fixations, sizes: np.ndarray) -> np.ndarray:
    width, height = sizes.T.astype(np.float32)
    x, y, image = fixations.x, fixations.y, fixations.image
    return (x >= 0) & (x < width[image]) & (y >= 0) & (y < height[image])

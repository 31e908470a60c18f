"""A map drawn over its image."""

import numpy as np
from matplotlib import colormaps
from PIL import Image

# A pixel's level is the square root of its saliency, so that 256 of them show no steps where the map is faint.
LEVELS = np.linspace(0, 1, 256)
COLOURS = colormaps["inferno"](LEVELS**2, bytes=True)[:, :3].tobytes()
OPACITY = np.round(255 * (0.3 + 0.6 * LEVELS)).astype(int).tolist()
SIGNED_LEVELS = np.linspace(-1, 1, 255)
SIGNED_COLOURS = np.where(SIGNED_LEVELS[:, None] > 0, [255, 110, 20], [30, 150, 255]).astype(np.uint8).tobytes()
SIGNED_OPACITY = [*np.round(240 * abs(SIGNED_LEVELS)).astype(int).tolist(), 0]
FULL_DIFFERENCE = 0.25  # of the average viewer's peak


def overlay(image: np.ndarray, saliency: np.ndarray) -> Image.Image:
    """`saliency` (h, w), scaled to its own peak and stretched over the dimmed RGB `image` (height, width, 3)."""
    picture = Image.fromarray(image)
    scaled = np.maximum(saliency, 0, dtype=np.float32)
    scaled *= 255**2 / max(float(saliency.max()), 1e-30)
    np.sqrt(scaled, out=scaled)
    # One byte a pixel and two look-up tables keep a full-size image quick.
    level = Image.fromarray(scaled.astype(np.uint8)).resize(picture.size, Image.Resampling.BICUBIC)
    opacity = level.point(OPACITY)
    level.putpalette(COLOURS)
    return Image.composite(level.convert("RGB"), picture, opacity)


def difference_overlay(image: np.ndarray, own: np.ndarray, average: np.ndarray) -> Image.Image:
    """Orange where `own` has more gaze than `average`, and blue where less, over the grey image.

    The scale is the average's and not the difference's, so a small difference looks small.
    """
    picture = Image.fromarray(image).convert("L").point(lambda grey: 20 + grey // 2).convert("RGB")
    scaled = np.clip((own - average) / (FULL_DIFFERENCE * average.max()), -1, 1)
    level = Image.fromarray(np.round(127 + 127 * scaled).astype(np.uint8)).resize(
        picture.size, Image.Resampling.BILINEAR
    )
    opacity = level.point(SIGNED_OPACITY)
    level.putpalette(SIGNED_COLOURS)
    return Image.composite(level.convert("RGB"), picture, opacity)

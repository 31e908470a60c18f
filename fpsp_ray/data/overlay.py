"""A map drawn over its image."""

import numpy as np
from matplotlib import colormaps
from PIL import Image

# A pixel's level is the square root of its saliency, so that 256 of them show no steps where the map is faint.
LEVELS = np.linspace(0, 1, 256)
COLOURS = colormaps["inferno"](LEVELS**2, bytes=True)[:, :3].tobytes()
OPACITY = np.round(255 * (0.3 + 0.6 * LEVELS)).astype(int).tolist()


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

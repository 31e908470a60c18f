"""The one way that an image file becomes pixels."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fpsp_ray.errors import UserError

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"}
MAX_PIXELS = 64_000_000
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)
EXIF_ORIENTATION = 0x0112


def _open(source: Path | bytes) -> Image.Image:
    image = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source)
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ValueError(f"{image.width}×{image.height} is past the limit of {MAX_PIXELS:,} pixels")
    return image


def _unreadable(source: Path | bytes, error: Exception) -> UserError:
    name = "an image" if isinstance(source, bytes) else f"the image {source}"
    return UserError(f"Cannot read {name}: {error}. Replace the file.")


def image_size(path: Path) -> tuple[int, int]:
    """Width and height as viewers saw them: after EXIF rotation."""
    try:
        with _open(path) as image:
            turned = image.getexif().get(EXIF_ORIENTATION, 1) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    except UNREADABLE as error:
        raise _unreadable(path, error) from error


def read_image(source: Path | bytes, shape: tuple[int, int] | None = None) -> np.ndarray:
    """(height, width, 3) RGB in uint8, upright, over white where transparent, and stretched over `shape` if given."""
    try:
        with _open(source) as file:
            if shape:
                file.draft("RGB", (2 * max(shape), 2 * max(shape)))
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            image = image.convert("RGB")
            return np.array(image.resize(shape[::-1], Image.Resampling.BICUBIC) if shape else image)
    except UNREADABLE as error:
        raise _unreadable(source, error) from error


def read_map(path: Path) -> np.ndarray:
    """A saliency map from a `.npy` file or an image, as (height, width) float32 at its full depth."""
    try:
        if path.suffix.lower() == ".npy":
            values = np.load(path).squeeze().astype(np.float32)
        else:
            with _open(path) as image:
                values = np.array(image.convert("F"))
        if values.ndim != 2 or not np.isfinite(values).all() or values.min() < 0:
            raise ValueError("a map has two dimensions, and values that are finite and not negative (no log densities)")
    except (*UNREADABLE, EOFError) as error:
        raise _unreadable(path, error) from error
    return values

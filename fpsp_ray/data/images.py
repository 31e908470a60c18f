"""The one way that an image file becomes pixels."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fpsp_ray.errors import UserError

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"}
MAX_PIXELS = 64_000_000
UNREADABLE = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)
EXIF_ORIENTATION = 0x0112


@contextmanager
def _open(source: Path | bytes) -> Iterator[Image.Image]:
    # Given a path, Pillow maps an uncompressed grey TIFF into memory, and then turns it wrongly.
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):  # our limit is lower
            image = Image.open(file)
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width}×{image.height} is past the limit of {MAX_PIXELS:,} pixels")
        yield image


def _unreadable(source: Path | bytes, error: Exception) -> UserError:
    name = "an image" if isinstance(source, bytes) else f"the image {source}"
    cause = "it is damaged, or not an image" if isinstance(error, Image.UnidentifiedImageError) else error
    return UserError(f"Cannot read {name}: {cause}. Replace the file.")


def image_size(path: Path) -> tuple[int, int]:
    """Width and height as viewers saw them: after EXIF rotation."""
    try:
        with _open(path) as image:
            # Pillow turns a TIFF itself.
            turned = image.format != "TIFF" and image.getexif().get(EXIF_ORIENTATION, 1) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    except UNREADABLE as error:
        raise _unreadable(path, error) from error


def _eight_bit(values: np.ndarray) -> Image.Image:
    """Pillow would clip 16 bits, not scale them, and would show floats from 0 to 1 as black."""
    if values.dtype.kind != "f":
        return Image.fromarray((values.clip(0, 65535) >> 8).astype(np.uint8))
    values = np.nan_to_num(values).clip(0, 255)
    return Image.fromarray((values * (255 if values.max() <= 1 else 1)).round().astype(np.uint8))


def read_image(source: Path | bytes, shape: tuple[int, int] | None = None) -> np.ndarray:
    """(height, width, 3) RGB in uint8, upright, over white where transparent, and stretched over `shape` if given."""
    try:
        with _open(source) as file:
            if shape:
                file.draft("RGB", (2 * max(shape), 2 * max(shape)))
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith(("I", "F")):
                image = _eight_bit(np.asarray(image))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            image = image.convert("RGB")
            return np.array(image.resize(shape[::-1], Image.Resampling.BICUBIC) if shape else image)
    except UNREADABLE as error:
        raise _unreadable(source, error) from error


def _check_grey(rgb: np.ndarray) -> None:
    # The brightness of a colour scale does not rise with its value. JPEG tints grey a little.
    if np.ptp(rgb, axis=2).max() > 16:
        raise ValueError("a map is grey, and this is in colour, like a heat map or a photograph")


def read_map(path: Path) -> np.ndarray:
    """A saliency map from a `.npy` file or an image, as (height, width) float32 at its full depth."""
    try:
        if path.suffix.lower() == ".npy":
            mapped = np.load(path, mmap_mode="r")
            if mapped.size > MAX_PIXELS:
                raise ValueError(f"it is past the limit of {MAX_PIXELS:,} pixels")
            values = np.array(mapped.squeeze(), np.float32)
        else:
            with _open(path) as file:
                image = ImageOps.exif_transpose(file)
                if image.mode not in ("L", "F") and not image.mode.startswith("I"):
                    _check_grey(np.asarray(image.convert("RGB")))
                values = np.array(image.convert("F"))
        if values.ndim != 2 or not np.isfinite(values).all() or values.min() < 0:
            raise ValueError("a map has two dimensions, and values that are finite and not negative (no log densities)")
    except (*UNREADABLE, EOFError, TypeError, AttributeError) as error:
        raise _unreadable(path, error) from error
    return values

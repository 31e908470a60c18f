"""Predicting for an image of any shape: whole if it fits a screen, and otherwise a screenful at a time."""

import io
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from fpsp_ray.core.maps import blur, normalise
from fpsp_ray.core.scenes import Scenes
from fpsp_ray.data.grid import CELLS_PER_SIGMA
from fpsp_ray.data.images import MAX_PIXELS, read_image
from fpsp_ray.errors import UserError

Picture = str | os.PathLike[str] | np.ndarray | Image.Image
LONG = 1.9  # an image this many times as long as the screen's shape allows is a page that is scrolled
MOST_SCREENS = 100
ROUND = 1.2  # cells whose sides differ by less count as square


def pixels_of(image: Picture) -> np.ndarray:
    """(height, width, 3) RGB in uint8, exactly as from the same image's file."""
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image))
    if not isinstance(image, Image.Image):
        image = _from_array(np.asarray(image))
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise UserError(f"The image is {image.width}×{image.height}. Give one of 1 to {MAX_PIXELS:,} pixels.")
    upright = ImageOps.exif_transpose(image)
    (upright.convert("RGBA") if upright.has_transparency_data else upright).save(file := io.BytesIO(), "TIFF")
    return read_image(file.getvalue())


def _from_array(values: np.ndarray) -> Image.Image:
    values = values[..., 0] if values.shape[2:] == (1,) else values
    if values.ndim < 2 or values.shape[2:] not in ((), (3,), (4,)) or values.dtype.kind not in "uif" or not values.size:
        raise UserError(
            f"An image is a path, a PIL image, or numbers of height × width × 3, and this is {values.dtype} of shape "
            f"{values.shape}. Put the colours last."
        )
    if not 0 <= values.min() <= values.max() <= 255:
        raise UserError("An image's values run from 0 to 255, or from 0 to 1 as floats. Undo any other scaling.")
    is_fraction = values.dtype.kind == "f" and values.max() <= 1
    return Image.fromarray((values * 255 if is_fraction else values).round().astype(np.uint8))


def screenful(size: tuple[int, int], screen: tuple[int, int]) -> tuple[float, float]:
    """The width and height of the part of an image that is seen at once.

    A page wider than the screen is shrunk to fit across it, and a narrower one keeps the study's own scale.
    """
    fitting, filling = sorted(room / side for room, side in zip(screen, size, strict=True))
    scale = fitting if filling < LONG * fitting else min(max(1, fitting), filling)
    width, height = (min(side, room / scale) for room, side in zip(screen, size, strict=True))
    if (screens := size[0] * size[1] / (width * height)) > MOST_SCREENS:
        raise UserError(
            f"{size[0]}×{size[1]} pixels are {screens:,.0f} screens long, and the limit is {MOST_SCREENS}. Split it."
        )
    return width, height


@dataclass(frozen=True)
class Screens:
    """An image as overlapping screenfuls, each with what a method knows of it."""

    size: tuple[int, int]  # width and height in pixels
    shape: tuple[int, int]  # of the whole image's grid
    corners: list[tuple[int, int]]  # each screenful's first row and column on that grid
    scenes: list[Scenes]
    rounded: bool = True

    def joined(self, predict: Callable[[Scenes], Tensor]) -> Tensor:
        """(..., *shape), from each screenful's maps (1, ..., H, W). All screenfuls are looked at for equally long."""
        parts = (predict(scenes)[0] for scenes in self.scenes)
        whole = next(parts) if len(self.scenes) == 1 else self._blended(parts)
        return _with_round_blur(whole, self.size) if self.rounded else whole

    def _blended(self, parts: Iterable[Tensor]) -> Tensor:
        total, weights = torch.zeros(0), torch.zeros(self.shape)
        for (top, left), part in zip(self.corners, parts, strict=True):
            height, width = part.shape[-2:]
            total = total if total.numel() else part.new_zeros(*part.shape[:-2], *self.shape)
            fade = _fade(height)[:, None] * _fade(width)
            total[..., top : top + height, left : left + width] += fade * part
            weights[top : top + height, left : left + width] += fade
        return normalise(total / weights)


def _fade(cells: int) -> Tensor:
    """A screenful counts most at its middle, so that no seam shows."""
    return (math.pi * (torch.arange(cells) + 0.5) / cells).sin().square()


def starts(cells: int, each: int) -> list[int]:
    """Where screenfuls of `each` cells begin, about half a screen apart."""
    return np.linspace(0, cells - each, math.ceil(2 * (cells - each) / each) + 1).round().astype(int).tolist()


def _with_round_blur(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """A method blurs by cells. Where those are oblong, their short side needs more."""
    tallness = (size[1] / maps.shape[-2]) / (size[0] / maps.shape[-1])
    if tallness < 1 / ROUND:
        return _with_round_blur(maps.mT, (size[1], size[0])).mT
    if tallness <= ROUND:
        return maps
    return normalise(blur(maps[..., None, :], CELLS_PER_SIGMA * math.sqrt(tallness**2 - 1))[..., 0, :])

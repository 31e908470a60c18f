"""The `tokens` layer: patch features of a frozen backbone, which the readout and the viewer model share."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from fpsp_ray.core.declarations import Reader, reader
from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError
from fpsp_ray.vision.frozen import Frozen, stretched
from fpsp_ray.vision.weights import pretrained, timm_digest

INPUT = 336, 448  # every image is fitted into this, as on a screen
PATCHES = 24, 32
DEPTHS = 1 / 2, 5 / 6, 1  # which blocks are read, as shares of the backbone's depth
MARGIN_GREY = 128
STRETCH = "backbone.stretch"  # set only by a study of format 1, whose models were fitted on stretched images
COLOUR_PATCHES = 12, 16
COLOUR_PIXELS_PER_PATCH = 4
REMEDY = "Set backbone.model to a timm name, or to `colour`, which needs no download."


def _digest(name: str) -> str:
    return name if name == "colour" else timm_digest(name, REMEDY)


def _bytes(settings: Settings) -> int:
    """Of the default backbone, which has 384 channels in each of three blocks."""
    return 0 if settings.backbone.model == "colour" else 2 * 3 * 384 * PATCHES[0] * PATCHES[1]


@reader(reads=("backbone", "precision"), gpu=True, weights={"backbone.model": _digest}, image_bytes=_bytes)
def tokens(settings: Settings) -> Reader:
    """Each image as (D, h, w) in float16."""
    name = settings.backbone.model
    if name == "colour":
        return colour
    try:
        network = pretrained(name, REMEDY, img_size=INPUT)
    except TypeError:  # convolutional networks take any size, and have no such argument
        network = pretrained(name, REMEDY)
    if not hasattr(network, "forward_intermediates"):
        raise UserError(f"The backbone {name!r} does not expose its inner features. {REMEDY}")
    return patch_reader(network, settings.precision, Frozen if STRETCH in settings else _Undistorted)


class _Undistorted(Frozen):
    """The network sees each image in its own shape, between grey margins. Only its patches are then stretched."""

    def __call__(self, images: list[np.ndarray], device: torch.device) -> list[Tensor]:
        places = [_place(image) for image in images]
        read = super().__call__(list(map(_with_margins, images, places)), device)
        return [_over_patches(patches[:, rows, columns]) for patches, (rows, columns) in zip(read, places, strict=True)]


def _place(image: np.ndarray) -> list[slice]:
    """The rows and the columns of patches that an image covers, when it is fitted and centred."""
    scale = min(count / side for count, side in zip(PATCHES, image.shape, strict=False))
    covered = [max(1, round(side * scale)) for side in image.shape[:2]]
    return [slice((count - own) // 2, (count + own) // 2) for count, own in zip(PATCHES, covered, strict=True)]


def _with_margins(image: np.ndarray, place: list[slice]) -> np.ndarray:
    pixels = INPUT[0] // PATCHES[0]
    rows, columns = (slice(span.start * pixels, span.stop * pixels) for span in place)
    size = columns.stop - columns.start, rows.stop - rows.start
    screen = np.full((*INPUT, 3), MARGIN_GREY, np.uint8)
    screen[rows, columns] = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))
    return screen


def _over_patches(patches: Tensor) -> Tensor:
    if patches.shape[1:] == PATCHES:
        return patches
    return functional.interpolate(patches[None].float(), PATCHES, mode="bilinear")[0].half()


def patch_reader(network: Any, precision: str | None, kind: type[Frozen] = _Undistorted) -> Reader:
    config = network.pretrained_cfg
    return kind(_Patches(network), INPUT, precision, config["mean"], config["std"])


class _Patches(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        stages = self.network.forward_intermediates(pixels, norm=True, intermediates_only=True)
        chosen = sorted({max(1, round(depth * len(stages))) - 1 for depth in DEPTHS})
        resized = [functional.interpolate(stages[i].float(), PATCHES, mode="bilinear", antialias=True) for i in chosen]
        return torch.cat(resized, 1)


def colour(images: list[np.ndarray], device: torch.device) -> list[Tensor]:
    """A descriptor without weights: colour, edges, and contrast with three sizes of surround."""
    return [_colour(image).half() for image in images]


def _colour(image: np.ndarray) -> Tensor:
    height, width = (side * COLOUR_PIXELS_PER_PATCH for side in COLOUR_PATCHES)
    red, green, blue = stretched(image, (height, width)) / 255
    opponents = torch.stack([(red + green + blue) / 3, red - green, (red + green) / 2 - blue])
    hues = torch.stack([red - green.maximum(blue), green - red.maximum(blue), blue - red.maximum(green)])
    hues = torch.cat([hues, (red.minimum(green) - blue)[None]]).relu()
    edges = torch.stack([slope.norm(dim=0) for slope in torch.gradient(opponents, dim=(1, 2))])
    contrasts = [
        (opponents - functional.avg_pool2d(opponents, side, 1, side // 2, count_include_pad=False)).abs()
        for side in (5, 13, 33)
    ]
    return functional.avg_pool2d(torch.cat([opponents, hues, edges, *contrasts]), COLOUR_PIXELS_PER_PATCH)

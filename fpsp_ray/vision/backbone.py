"""The `tokens` layer: patch features of a frozen backbone, which the readout and the viewer model share."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fpsp_ray.core.declarations import Reader, reader
from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError
from fpsp_ray.vision.frozen import Frozen, stretched
from fpsp_ray.vision.weights import pretrained, timm_digest

INPUT = 336, 448  # for an image of this shape; any other keeps its own, with as many pixels
PATCHES = 24, 32
DEPTHS = 1 / 2, 5 / 6, 1  # which blocks are read, as shares of the backbone's depth
LONGEST = 32  # times its other side; a longer image is squashed to that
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
    network, takes_any_size = _network(name)
    if not hasattr(network, "forward_intermediates"):
        raise UserError(f"The backbone {name!r} does not expose its inner features. {REMEDY}")
    own_shape = takes_any_size and STRETCH not in settings
    return patch_reader(network, settings.precision, _Undistorted if own_shape else Frozen)


def _network(name: str) -> tuple[Any, bool]:
    """With whether it takes images of any size."""
    with suppress(TypeError):
        network = pretrained(name, REMEDY, img_size=INPUT, dynamic_img_size=True)
        return network, getattr(network, "dynamic_img_size", False)
    with suppress(TypeError):
        return pretrained(name, REMEDY, img_size=INPUT), False
    return pretrained(name, REMEDY), True  # convolutional networks have neither argument


class _Undistorted(Frozen):
    """The network sees each image in its own shape. Only its features are then stretched."""

    def __call__(self, images: list[np.ndarray], device: torch.device) -> list[Tensor]:
        shapes = [self._shape(image) for image in images]
        found: dict[int, Tensor] = {}
        for shape in dict.fromkeys(shapes):
            alike = [i for i, own in enumerate(shapes) if own == shape]
            read = Frozen(self.network, shape, self.precision, self.mean, self.std)
            found |= dict(zip(alike, read([images[i] for i in alike], device), strict=True))
        return [found[i] for i in range(len(images))]

    def _shape(self, image: np.ndarray) -> tuple[int, int]:
        """With about as many pixels as INPUT, in whole patches."""
        patch = getattr(getattr(self.network.network, "patch_embed", None), "patch_size", (16, 16))[0]
        tallness = np.clip(image.shape[0] / image.shape[1], 1 / LONGEST, LONGEST)
        height, width = np.sqrt(INPUT[0] * INPUT[1] * np.array([tallness, 1 / tallness]))
        return patch * round(height / patch), patch * round(width / patch)


def patch_reader(network: Any, precision: str | None, kind: type[Frozen] = Frozen) -> Reader:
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

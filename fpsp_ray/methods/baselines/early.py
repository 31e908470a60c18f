"""The early-vision filters that the classic saliency models share. Images are (channels, height, width) in 0–1."""

import math
from functools import cache

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import conv2d, pad

from fpsp_ray.core.maps import blur, resize

BORDER = 4  # cells of a saliency map
ORIENTATIONS = 4
GABOR_RADIUS, GABOR_SIGMA, GABOR_PERIOD = 4, 2.0, 5.0  # pixels of a pyramid level


def fitted(shape: tuple[int, ...], longest: int) -> tuple[int, int]:
    """A height and width with the same aspect ratio and this longest side."""
    height, width = (max(1, round(side * longest / max(shape))) for side in shape)
    return height, width


def scaled(image: np.ndarray, longest: int) -> Tensor:
    """An RGB image in uint8 as a tensor with this longest side."""
    small = Image.fromarray(image).resize(fitted(image.shape[:2], longest)[::-1], Image.Resampling.BILINEAR)
    return torch.from_numpy(np.array(small)).permute(2, 0, 1).contiguous() / 255


def pyramid(maps: Tensor, levels: int) -> list[Tensor]:
    """`maps`, then each level low-passed and halved."""
    stack = [maps]
    while len(stack) < levels:
        height, width = stack[-1].shape[-2:]
        stack.append(resize(stack[-1], (math.ceil(height / 2), math.ceil(width / 2))))
    return stack


def opponents(rgb: Tensor) -> Tensor:
    """Intensity, red − green and blue − yellow, from the broadly tuned channels of Itti, Koch and Niebur."""
    intensity = rgb.mean(0)
    # Hue is taken apart from intensity, and is not seen below a tenth of the brightest level.
    r, g, b = torch.where(intensity > intensity.max() / 10, rgb / intensity, 0)
    red, green, blue = (r - (g + b) / 2).relu(), (g - (r + b) / 2).relu(), (b - (r + g) / 2).relu()
    yellow = (torch.minimum(r, g) - b).relu()
    return torch.stack([intensity, red - green, blue - yellow])


@cache
def _gabors() -> Tensor:
    """Even filters and then odd ones, each with no response to a flat field."""
    x = torch.arange(-GABOR_RADIUS, GABOR_RADIUS + 1.0)
    y = x[:, None]
    angles = (torch.arange(ORIENTATIONS) * math.pi / ORIENTATIONS)[:, None, None]
    phase = (x * angles.cos() + y * angles.sin()) * 2 * math.pi / GABOR_PERIOD
    envelope = torch.exp(-(x**2 + y**2) / (2 * GABOR_SIGMA**2))
    envelope /= envelope.sum()
    waves = torch.cat([phase.cos(), phase.sin()])
    return (envelope * (waves - (envelope * waves).sum((1, 2), keepdim=True)))[:, None]


def orientations(intensity: Tensor) -> Tensor:
    """The Gabor energy of (height, width) at 0°, 45°, 90° and 135°."""
    even, odd = conv2d(pad(intensity[None], 4 * [GABOR_RADIUS], mode="replicate"), _gabors()).chunk(2)
    return torch.hypot(even, odd)


def unit_range(maps: Tensor) -> Tensor:
    """Each map stretched over 0–1. One that varies by rounding error alone becomes zero."""
    low = maps.amin((-2, -1), keepdim=True)
    span = maps.amax((-2, -1), keepdim=True) - low
    return torch.where(span > 1e-5, (maps - low) / span, 0)


def faded(saliency: Tensor) -> Tensor:
    """A map that falls linearly toward its edges, as Harel's toolbox ends both Itti–Koch and GBVS."""
    inward = (torch.arange(1, cells + 1) for cells in saliency.shape)
    down, across = ((torch.minimum(steps, steps.flip(0)) / (BORDER + 1)).clamp_max(1) for steps in inward)
    return saliency * down[:, None] * across


def smoothed(saliency: Tensor, fraction: float) -> Tensor:
    """A model's last step: a Gaussian whose σ is this fraction of the longest side, and a range of 0–1."""
    return unit_range(blur(unit_range(saliency), fraction * max(saliency.shape)))

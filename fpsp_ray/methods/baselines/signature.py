"""Hou, Harel and Koch, "Image signature: highlighting sparse salient regions", PAMI 2012, in CIELAB."""

import numpy as np
import torch
from scipy.fft import dctn, idctn
from torch import Tensor

from fpsp_ray.methods.baselines.early import scaled, smoothed

SIDE = 64
BLUR = 0.045
SRGB_TO_XYZ = ((0.4124, 0.3576, 0.1805), (0.2126, 0.7152, 0.0722), (0.0193, 0.1192, 0.9505))


def lab(rgb: np.ndarray) -> np.ndarray:
    """sRGB (3, height, width) in 0–1 as CIELAB."""
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    relative = np.tensordot(SRGB_TO_XYZ / np.sum(SRGB_TO_XYZ, 1, keepdims=True), linear, 1)
    x, y, z = np.where(relative > (6 / 29) ** 3, np.cbrt(relative), relative * (29 / 6) ** 2 / 3 + 4 / 29)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def signature_map(image: np.ndarray) -> Tensor:
    spectrum = dctn(lab(scaled(image, SIDE).double().numpy()), axes=(1, 2), norm="ortho")
    # Rounding error has a sign too, and would fill a grey image's colour channels with noise.
    signs = np.sign(spectrum.round(6))
    energy = np.square(idctn(signs, axes=(1, 2), norm="ortho")).sum(0)
    return smoothed(torch.from_numpy(energy).float(), BLUR)

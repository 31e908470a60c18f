"""A whole SalGAN generator from a file. docs/baselines.md gives the two layouts. Neither can hold code."""

from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from fpsp_ray.core.scenes import Tensors
from fpsp_ray.errors import UserError
from fpsp_ray.methods.salgan import networks
from fpsp_ray.vision.frozen import Frozen

CAFFE_MEAN = 123.68, 116.779, 103.939  # RGB in 0–255
UNREADABLE = (OSError, ValueError, TypeError, RuntimeError, EOFError, BadZipFile, SafetensorError)


def load_generator(path: Path, precision: str | None) -> Frozen:
    """A Reader of logits, (1, height, width)."""
    try:
        if path.suffix == ".npz":
            mean = tuple(level / 255 for level in CAFFE_MEAN)
            return Frozen(_holding(_from_lasagne(path)), networks.INPUT, precision, mean, 3 * (1 / 255,))
        return Frozen(_holding(load_file(path)), networks.INPUT, precision)
    except (KeyError, *UNREADABLE) as error:
        raise UserError(
            f"Cannot load a SalGAN generator from {path} ({type(error).__name__}: {error}). Set salgan.weights to the "
            "authors' .npz, or to a .safetensors file with their layer names, conv1_1 to output."
        ) from error


def _holding(weights: Tensors) -> nn.Module:
    down, up = ([len(weights[f"{kind}{block}_1.bias"]) for block in range(1, 6)] for kind in ("conv", "uconv"))
    generator = networks.generator(down, up[::-1])
    generator.load_state_dict(weights)
    if not all(value.isfinite().all() for value in weights.values()):
        raise ValueError("some weights are not finite")
    return generator


def _from_lasagne(path: Path) -> Tensors:
    with torch.device("meta"):
        names = networks.generator(networks.WIDTHS, networks.WIDTHS).state_dict()
    with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        weights = {name: torch.from_numpy(arrays[f"arr_{i}"]) for i, name in enumerate(names)}
    weights["conv1_1.weight"] = weights["conv1_1.weight"].flip(1)  # it was trained on BGR
    # The authors' decoder convolves, where their encoder and torch correlate.
    return weights | {name: weights[name].flip(2, 3) for name in names if name[0] == "u" and name.endswith("weight")}

"""The `features` layer: a pretrained network's last convolutional features, for ISVF and the two baselines."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from fpsp_ray.core.declarations import Reader, reader
from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError
from fpsp_ray.vision.backbone import colour
from fpsp_ray.vision.frozen import Frozen
from fpsp_ray.vision.weights import pretrained, timm_digest

INPUT = 224, 224
COLOUR_PATCHES = 6, 8  # about as many as a network gives: the baselines compare every pair
REMEDY = "Set features.model to the timm name of a convolutional network, or to `colour`, which needs no download."


def _digest(name: str) -> str:
    return name if name == "colour" else timm_digest(name, REMEDY)


@reader(reads=("features", "precision"), gpu=True, weights={"features.model": _digest})
def features(settings: Settings) -> Reader:
    """Each image as (D, h, w) in float16."""
    name = settings.features.model
    if name == "colour":
        return _coarse_colour
    network = pretrained(name, REMEDY)
    if not _gives_feature_maps(network):
        raise UserError(f"{name!r} is not a convolutional network. {REMEDY}")
    config = network.pretrained_cfg
    return Frozen(_Trunk(network), INPUT, settings.precision, config["mean"], config["std"])


@torch.no_grad()
def _gives_feature_maps(network: Any) -> bool:
    try:
        shape = network.eval().forward_features(torch.zeros(1, 3, *INPUT)).shape
    except (AssertionError, RuntimeError):  # built for one other size
        return False
    return len(shape) == 4 and shape[1] == network.num_features


def _coarse_colour(images: list[np.ndarray], device: torch.device) -> list[Tensor]:
    return [adaptive_avg_pool2d(fine.float(), COLOUR_PATCHES).half() for fine in colour(images, device)]


class _Trunk(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> Tensor:
        return self.network.forward_features(pixels)

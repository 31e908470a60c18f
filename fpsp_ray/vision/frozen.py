"""A fixed convolutional network as a Reader."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fpsp_ray.errors import UserError
from fpsp_ray.vision.backbone import _has_bfloat16, _stretched


def pretrained(name: str, remedy: str) -> Any:
    import timm

    try:
        return timm.create_model(name, pretrained=True, num_classes=0)
    except Exception as error:  # timm, the hub and its HTTP client share no base class
        raise UserError(f"Cannot load {name!r}: {error}. {remedy}") from error


@dataclass(frozen=True, eq=False)
class Frozen:
    network: nn.Module
    shape: tuple[int, int]
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)  # ImageNet's
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    @torch.no_grad()
    def __call__(self, images: list[np.ndarray], device: torch.device) -> list[Tensor]:
        network = self.network.eval().to(device)
        mean, std = torch.tensor([self.mean, self.std])[..., None, None]
        inputs = (
            ((_stretched(image, self.shape) - mean) / std).to(device, memory_format=torch.channels_last)
            for image in images
        )
        with torch.autocast(device.type, torch.bfloat16, enabled=_has_bfloat16(device)):
            return [network(pixels)[0].half().contiguous().cpu() for pixels in inputs]

"""What the pretrained networks share, and a fixed convolutional one as a Reader."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from fpsp_ray.errors import UserError


def pretrained(name: str, remedy: str, **options: Any) -> Any:
    import timm

    try:
        return timm.create_model(name, pretrained=True, num_classes=0, **options)
    except TypeError:
        raise
    except Exception as error:  # timm, the hub and its HTTP client share no base class
        raise UserError(f"Cannot load {name!r}: {error}. {remedy}") from error


def stretched(image: np.ndarray, shape: tuple[int, int]) -> Tensor:
    """(1, 3, height, width) in 0–1."""
    pixels = np.array(Image.fromarray(image).resize(shape[::-1], Image.Resampling.BICUBIC))
    return torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255


def fastest_precision(device: torch.device) -> torch.autocast:
    """Bfloat16 on a processor that has it in hardware. Emulated, it is slower than float32."""
    enabled = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled)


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
            ((stretched(image, self.shape) - mean) / std).to(device, memory_format=torch.channels_last)
            for image in images
        )
        with fastest_precision(device):
            return [network(pixels)[0].half().contiguous().cpu() for pixels in inputs]

"""A fixed network as a Reader."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from fpsp_ray.core.batching import in_batches
from fpsp_ray.core.devices import best_precision

GPU_BATCH = 16


def stretched(image: np.ndarray, shape: tuple[int, int]) -> Tensor:
    """(3, height, width) in uint8."""
    return torch.from_numpy(np.array(Image.fromarray(image).resize(shape[::-1], Image.Resampling.BICUBIC))).movedim(
        2, 0
    )


@dataclass(frozen=True, eq=False)
class Frozen:
    """Gives the network's output for each image, in float16."""

    network: nn.Module
    shape: tuple[int, int]
    precision: str | None  # None is the device's best
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)  # ImageNet's
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    @torch.no_grad()
    def __call__(self, images: list[np.ndarray], device: torch.device) -> list[Tensor]:
        if not images:
            return []
        network = self.network.eval().to(device)
        mean, std = torch.tensor([self.mean, self.std], device=device)[..., None, None]

        def read(pixels: Tensor) -> Tensor:
            inputs = ((pixels / 255 - mean) / std).contiguous(memory_format=torch.channels_last)
            return network(inputs).half().contiguous()

        pixels = torch.stack([stretched(image, self.shape) for image in images])
        halved = (self.precision or best_precision(device.type)) == "bfloat16"
        with torch.autocast(device.type, torch.bfloat16) if halved else nullcontext():
            return list(in_batches(read, [pixels], device, GPU_BATCH))

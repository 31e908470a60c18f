"""The multi-task CNN: one shared encoder, and a three-layer decoder for each pool viewer."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

DECODER_LAYERS = 3
USM_CHANNELS = 5


class MultiTaskCNN(nn.Module):
    """Maps go in and out scaled to a mean of 1. The decoders' weights are stacked, so that all run in one product."""

    def __init__(self, viewers: int, width: int, decoder_width: int, image: bool) -> None:
        super().__init__()
        self.stem = nn.Conv2d(USM_CHANNELS + 3 * image, width, 3, padding=1)
        self.detail = nn.Conv2d(width, width, 3, padding=1)
        self.context = nn.Sequential(
            nn.Conv2d(width, width, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1),
        )
        # All decoders start alike and predict no difference, so they part only where the gaze does.
        self.weights = nn.ParameterList(
            (torch.randn(1, decoder_width, inputs) * (2 / inputs) ** 0.5).repeat(viewers, 1, 1)
            for inputs in (width, decoder_width, decoder_width)
        )
        self.biases = nn.ParameterList(torch.zeros(viewers, decoder_width, 1) for _ in range(DECODER_LAYERS))
        self.heads = nn.ParameterList(torch.zeros(viewers, 1, decoder_width) for _ in range(DECODER_LAYERS))

    def encode(self, usm: Tensor, pixels: Tensor | None) -> Tensor:
        """(n, H, W) and (n, 3, H, W) to (width, n × H × W)."""
        height, width = usm.shape[1:]
        # Position and slope are given outright: a viewer's spatial bias and offset are nearly linear in them.
        y = torch.linspace(-2, 2, height, device=usm.device)[:, None].expand_as(usm)
        x = torch.linspace(-2, 2, width, device=usm.device).expand_as(usm)
        slope_y, slope_x = torch.gradient(2 * torch.log(usm + 0.3), dim=(1, 2))
        channels = [usm.sqrt() - 1, slope_x, slope_y, x, y, *([] if pixels is None else (pixels / 64 - 2).unbind(1))]
        stem = self.stem(torch.stack(channels, -1).permute(0, 3, 1, 2)).relu_()
        features = self.detail(stem) + interpolate(self.context(stem), (height, width), mode="bilinear")
        return features.transpose(0, 1).flatten(1)

    def decode(self, features: Tensor) -> list[Tensor]:
        """Each decoder layer's 1×1 head: three of (P, 1, cells)."""
        first = torch.addmm(self.biases[0].flatten(0, 1), self.weights[0].flatten(0, 1), features)
        hidden = [first.relu_().unflatten(0, self.weights[0].shape[:2])]
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            hidden.append(torch.baddbmm(bias, weight, hidden[-1]).relu_())
        return [head @ activations for head, activations in zip(self.heads, hidden, strict=True)]

    def forward(self, usm: Tensor, pixels: Tensor | None) -> list[Tensor]:
        """Δ̂ of Eq. 1 at each layer: three of (P, n, H, W)."""
        # People differ where people look, so the heads need only say in what proportion.
        gate = usm.sqrt() + 0.1
        return [head.view(-1, *usm.shape) * gate for head in self.decode(self.encode(usm, pixels))]

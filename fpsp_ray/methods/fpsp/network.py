"""The multi-task CNN: one shared encoder, and a three-layer decoder for each pool viewer."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from fpsp_ray.core.maps import bilinear

DECODER_LAYERS = 3
USM_CHANNELS = 5
# Activations in one layer of the decoders that run together. On the CPU, they must stay in the cache.
BLOCK_VALUES, GPU_BLOCK_VALUES = 200_000, 50_000_000


class Batch(NamedTuple):
    """Each of n images has S places for the viewers who saw it. The places that are left over come last."""

    usm: Tensor  # (n, H, W)
    pixels: Tensor | None  # (n, 3, H, W)
    viewers: Tensor  # (n, S)
    present: Tensor  # (n, S): False for a place that is left over
    differences: Tensor  # (n, S, H, W): the true Δ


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
        """(n, H, W) and (n, 3, H, W) to (n, width, cells)."""
        height, width = usm.shape[1:]
        # Position and slope are given outright: a viewer's spatial bias and offset are nearly linear in them.
        y = torch.linspace(-2, 2, height, device=usm.device)[:, None].expand_as(usm)
        x = torch.linspace(-2, 2, width, device=usm.device).expand_as(usm)
        slope_y, slope_x = torch.gradient(2 * torch.log(usm + 0.3), dim=(1, 2))
        channels = [usm.sqrt() - 1, slope_x, slope_y, x, y, *([] if pixels is None else (pixels / 64 - 2).unbind(1))]
        stem = self.stem(torch.stack(channels, -1).permute(0, 3, 1, 2)).relu_()
        return (self.detail(stem) + bilinear(self.context(stem), (height, width))).flatten(2)

    def _decoders(self) -> Tensor:
        """(P, D): each viewer's parameters in one row, so that viewers are picked by one index."""
        return torch.cat([parameter.flatten(1) for parameter in (*self.weights, *self.biases, *self.heads)], 1)

    def _unpacked(self, decoders: Tensor) -> tuple[list[Tensor], ...]:
        """The weights, biases and heads in rows of `_decoders`."""
        shapes = [parameter.shape[1:] for parameter in (*self.weights, *self.biases, *self.heads)]
        columns = decoders.split([shape.numel() for shape in shapes], 1)
        parts = [part.unflatten(1, shape) for part, shape in zip(columns, shapes, strict=True)]
        return parts[:DECODER_LAYERS], parts[DECODER_LAYERS:-DECODER_LAYERS], parts[-DECODER_LAYERS:]

    def decode(self, features: Tensor, decoders: Tensor, deep: bool) -> list[Tensor]:
        """From (n, width, cells) and (n, S, D), each head's output (n, S, cells). Unless `deep`, the last one's."""
        images, places = decoders.shape[:2]
        weights, biases, heads = self._unpacked(decoders.flatten(0, 1))
        # An image's viewers share their input, so their first layers are one product.
        first = weights[0].reshape(images, -1, features.shape[1])
        first = torch.baddbmm(biases[0].reshape(images, -1, 1), first, features).relu_()
        hidden = [first.view(images * places, -1, features.shape[2])]
        for layer in range(1, DECODER_LAYERS):
            hidden.append(torch.baddbmm(biases[layer], weights[layer], hidden[-1]).relu_())
        layers = range(DECODER_LAYERS) if deep else [-1]
        return [torch.bmm(heads[layer], hidden[layer]).view(images, places, -1) for layer in layers]

    def _places_at_once(self, usm: Tensor) -> int:
        values = BLOCK_VALUES if usm.is_cpu else GPU_BLOCK_VALUES
        return max(1, values // (self.biases[0].shape[1] * usm.numel()))

    def forward(self, usm: Tensor, pixels: Tensor | None) -> Tensor:
        """Δ̂ of the last layer: (P, n, H, W)."""
        features = self.encode(usm, pixels)
        blocks = self._decoders().expand(len(usm), -1, -1).split(self._places_at_once(usm), 1)
        outputs = torch.cat([self.decode(features, decoders, deep=False)[0] for decoders in blocks], 1)
        return outputs.transpose(0, 1).unflatten(2, usm.shape[1:]) * _gate(usm)

    def backpropagate(self, batch: Batch, deep: bool, scale: float = 1) -> Tensor:
        """Eq. 1, times `scale`. Sets every `grad`.

        The decoders go forward and back a block at a time, and then their gradients go through the encoder together.
        """
        self.zero_grad()
        features, decoders = self.encode(batch.usm, batch.pixels), self._decoders()[batch.viewers]
        by_features, by_decoders = torch.zeros_like(features), torch.zeros_like(decoders)
        gate = _gate(batch.usm).flatten(1)[:, None] * batch.present[..., None]
        differences = batch.differences.flatten(2).where(batch.present[..., None], 0)
        total = features.new_zeros(())
        for images, places in self._blocks(batch):
            inputs = features[images].detach().requires_grad_(), decoders[images, places].detach().requires_grad_()
            estimates = (output * gate[images, places] for output in self.decode(*inputs, deep))
            errors = [mse_loss(estimate, differences[images, places], reduction="sum") for estimate in estimates]
            loss = scale * torch.stack(errors).sum()
            by_these_features, by_decoders[images, places] = torch.autograd.grad(loss, inputs)
            by_features[images] += by_these_features
            total += loss.detach()
        torch.autograd.backward([features, decoders], [by_features, by_decoders])
        return total

    def _blocks(self, batch: Batch) -> Iterator[tuple[slice, slice]]:
        """Images and places. The CPU takes one image's viewers at a time, and a GPU all that it can."""
        if batch.usm.is_cpu:
            parts = [(slice(i, i + 1), count) for i, count in enumerate(batch.present.sum(1).tolist())]
        else:
            parts = [(slice(None), batch.present.shape[1])]
        for images, count in parts:
            size = self._places_at_once(batch.usm[images])
            yield from ((images, slice(start, min(start + size, count))) for start in range(0, count, size))


def _gate(usm: Tensor) -> Tensor:
    """Scales every head. People differ where people look, so a head need only say in what proportion."""
    return usm.sqrt() + 0.1

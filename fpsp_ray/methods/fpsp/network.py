"""The multi-task CNN: one shared encoder, and a three-layer decoder for each pool viewer."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

DECODER_LAYERS = 3
USM_CHANNELS = 5
BLOCK_VALUES = {"cpu": 200_000, "cuda": 200_000_000}  # activations in one layer of a block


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

    def _hidden(self, features: Tensor) -> list[Tensor]:
        """Each decoder layer's activations: three of (P, decoder_width, cells)."""
        first = torch.addmm(self.biases[0].flatten(0, 1), self.weights[0].flatten(0, 1), features)
        hidden = [first.relu_().unflatten(0, self.weights[0].shape[:2])]
        for layer in range(1, DECODER_LAYERS):
            hidden.append(torch.baddbmm(self.biases[layer], self.weights[layer], hidden[-1]).relu_())
        return hidden

    def forward(self, usm: Tensor, pixels: Tensor | None) -> Tensor:
        """Δ̂ of the last layer: (P, n, H, W)."""
        return (self.heads[-1] @ self._hidden(self.encode(usm, pixels))[-1]).view(-1, *usm.shape) * _gate(usm)

    def backpropagate(
        self, usm: Tensor, pixels: Tensor | None, differences: Tensor, weight: Tensor, deep: bool
    ) -> Tensor:
        """Eq. 1 against the true Δ (P, n, H, W), with each trial counted by `weight` (P, n). Sets every `grad`.

        Through autograd, the decoders' activations fall out of the processor's cache and a step takes twice as long.
        So their gradients are written out here, and taken a block of cells at a time.
        """
        features = self.encode(usm, pixels)
        for parameter in self.parameters():
            parameter.grad = torch.zeros_like(parameter)
        weights = weight[..., None, None].expand_as(differences)
        columns = features.detach(), _gate(usm).flatten(), differences.flatten(1)[:, None], weights.flatten(1)[:, None]
        cells = max(64, BLOCK_VALUES[usm.device.type] // self.biases[0].numel())
        blocks = zip(*(column.split(cells, -1) for column in columns), strict=True)
        losses, slopes = zip(*(self._backpropagate_block(deep, *block) for block in blocks), strict=True)
        features.backward(torch.cat(slopes, 1))
        return torch.stack(losses).sum()

    @torch.no_grad()
    def _backpropagate_block(
        self, deep: bool, features: Tensor, gate: Tensor, differences: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The loss on these cells, and its gradient by the features."""
        hidden, loss, last = self._hidden(features), features.new_zeros(()), DECODER_LAYERS - 1
        for layer in range(last, -1, -1):
            weights, head, active = self.weights[layer], self.heads[layer], hidden[layer]
            if deep or layer == last:
                error = (head @ active).mul_(gate).sub_(differences)
                weighted = error * weight
                loss += error.flatten() @ weighted.flatten()
                by_output = weighted.mul_(2 * gate)
                head.grad += by_output @ active.mT
                if layer == last:
                    slope = head.mT * by_output  # (P, decoder_width, cells): the gradient by this layer's activations
                else:
                    slope.addcmul_(head.mT, by_output)
            torch.ops.aten.threshold_backward(slope, active, 0, grad_input=slope)  # the ReLU's, in place
            self.biases[layer].grad += slope.sum(2, keepdim=True)
            if layer:
                weights.grad += slope @ hidden[layer - 1].mT
                slope = weights.mT @ slope
        weights.grad += (slope.flatten(0, 1) @ features.T).view_as(weights)
        return loss, weights.flatten(0, 1).T @ slope.flatten(0, 1)


def _gate(usm: Tensor) -> Tensor:
    """Scales every head. People differ where people look, so a head need only say in what proportion."""
    return usm.sqrt() + 0.1

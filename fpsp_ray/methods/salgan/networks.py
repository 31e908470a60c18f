"""SalGAN's generator and discriminator (Pan et al., 2017), under the authors' layer names."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import nn

INPUT = 192, 256
DEPTHS = 2, 2, 3, 3, 3  # convolutions in each of VGG16's blocks
WIDTHS = 64, 128, 256, 512, 512


def _conv(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2)
    # Without normalisation layers, torch's default scale fades to nothing over this many convolutions.
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    nn.init.zeros_(conv.get_parameter("bias"))
    return conv


def encoder(widths: Sequence[int]) -> nn.Sequential:
    """VGG16 up to conv5_3: a sixteenth of the image's height and width."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    channels = 3
    for block, (depth, width) in enumerate(zip(DEPTHS, widths, strict=True), 1):
        if block > 1:
            layers[f"pool{block - 1}"] = nn.MaxPool2d(2)
        for i in range(1, depth + 1):
            layers[f"conv{block}_{i}"], layers[f"relu{block}_{i}"] = _conv(channels, width), nn.ReLU(inplace=True)
            channels = width
    return nn.Sequential(layers)


def decoder(channels: int, widths: Sequence[int]) -> nn.Sequential:
    """The encoder's mirror, from block 5 down, for as many blocks as there are widths. It gives logits."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for block, width in zip(range(len(DEPTHS), 0, -1), widths, strict=False):
        if layers:
            layers[f"upool{block}"] = nn.Upsample(scale_factor=2)
        for i in range(DEPTHS[block - 1], 0, -1):
            layers[f"uconv{block}_{i}"], layers[f"urelu{block}_{i}"] = _conv(channels, width), nn.ReLU(inplace=True)
            channels = width
    layers["output"] = nn.Conv2d(channels, 1, 1)
    return nn.Sequential(layers)


def generator(down: Sequence[int], up: Sequence[int]) -> nn.Sequential:
    return nn.Sequential(OrderedDict([*encoder(down).named_children(), *decoder(down[-1], up).named_children()]))


def discriminator(shape: tuple[int, int], width: int) -> nn.Sequential:
    """From an image with a map as its fourth channel, the logit that people made the map."""
    layers: list[nn.Module] = []
    for first, second in (
        (_conv(4, 3, 1), _conv(3, width // 2)),
        (_conv(width // 2, width), _conv(width, width)),
        (_conv(width, width), _conv(width, width)),
    ):
        layers += [first, nn.ReLU(), second, nn.ReLU(), nn.MaxPool2d(2)]
    flat = width * (shape[0] // 8) * (shape[1] // 8)
    head = nn.Linear(flat, 100), nn.Tanh(), nn.Linear(100, 2), nn.Tanh(), nn.Linear(2, 1)
    return nn.Sequential(*layers, nn.Flatten(), *head)

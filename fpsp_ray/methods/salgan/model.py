"""The method `salgan`: fitted on the training split, and so not the SALICON model, or loaded from a user's file."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from fpsp_ray.core.declarations import Input, Job, Reader, layer, model, needs, reader
from fpsp_ray.core.maps import resize
from fpsp_ray.core.scenes import Fit, Scenes, Shots, Tensors, from_layer
from fpsp_ray.core.seeding import seeded
from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError
from fpsp_ray.files import file_digest
from fpsp_ray.methods.salgan import networks
from fpsp_ray.methods.salgan.weights import load_generator
from fpsp_ray.methods.universal import recorded_usm
from fpsp_ray.vision.frozen import Frozen
from fpsp_ray.vision.weights import pretrained, timm_digest, users_file

MAP = 48, 64  # a quarter of the input: the scale of the authors' content loss
DECODER_WIDTHS = 64, 32, 16
DISCRIMINATOR_WIDTH = 32
RANDOM_WIDTHS = 16, 32, 64, 128, 128
BATCH = 16
DROPOUT = 0.5  # of the encoder's channels: a split has hundreds of images, where SALICON has 10,000
CONTENT_SHARE = 2 / 3  # of the steps come before the discriminator joins
CONTENT_RATE, ADVERSARIAL_RATE, DISCRIMINATOR_RATE = 1e-3, 3e-5, 3e-4
ALPHA = 0.05  # the content loss's weight beside the adversarial one, as in the authors' code
REMEDY = "Set salgan.encoder to the timm name of a VGG, or to `random`, which needs no download."


def _vgg(name: str) -> str:
    if not name.removeprefix("hf-hub:timm/").startswith("vgg"):
        raise UserError(f"{name!r} is not a VGG. {REMEDY}")
    return name


def _encoder_digest(name: str) -> str:
    return name if name == "random" else timm_digest(_vgg(name), REMEDY)


@reader(reads=("salgan.encoder", "precision"), gpu=True, weights={"salgan.encoder": _encoder_digest})
def salgan_codes(settings: Settings) -> Reader:
    """The encoder is frozen, so it runs once per image, whatever the split."""
    name = settings.salgan.encoder
    if name == "random":
        with seeded(0):
            encoder = networks.encoder(RANDOM_WIDTHS)
    else:
        encoder = pretrained(_vgg(name), REMEDY).features[:-1]  # without the last pooling
    return Frozen(encoder, networks.INPUT, settings.precision)


def _decode(decoder: nn.Module, codes: Tensor, scale: Tensor) -> Tensor:
    return decoder((codes.float() / scale).contiguous(memory_format=torch.channels_last))


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    if not loss.isfinite():
        raise FloatingPointError(f"SalGAN's loss became {loss.item()}.")
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()


@model(salgan_codes, "gaze", "pixels", reads=("salgan.steps", "seed"), gpu=True)
def salgan_decoder(train: Scenes, settings: Settings, job: Job) -> Tensors:
    """Cross-entropy against the pool's mean maps, and then the same beside a discriminator's verdict."""
    codes = train["salgan_codes"].to(job.device)
    pixels = resize(train["pixels"], MAP).to(job.device) / 255 - 0.5
    truth = resize(recorded_usm(train, settings), MAP)[:, None].to(job.device)
    truth = truth / truth.amax((2, 3), keepdim=True).clamp_min(1e-12)  # each cell is its own probability
    scale = torch.stack([code.float().square().mean() for code in codes]).mean().sqrt().clamp_min(1e-12)
    steps = settings.salgan.steps
    with seeded(settings.seed):
        decoder = networks.decoder(codes.shape[1], DECODER_WIDTHS).to(job.device)
        discriminator = networks.discriminator(MAP, DISCRIMINATOR_WIDTH).to(job.device)
    random = torch.Generator().manual_seed(settings.seed)
    nn.init.constant_(decoder.get_parameter("output.bias"), truth.mean().logit(1e-6).item())
    generating = torch.optim.Adam(decoder.parameters())
    judging = torch.optim.Adam(discriminator.parameters(), DISCRIMINATOR_RATE, betas=(0.5, 0.999))

    def verdict(rows: Tensor, maps: Tensor) -> Tensor:
        return discriminator(torch.cat([pixels[rows], maps], 1).contiguous(memory_format=torch.channels_last))

    for step in range(steps):
        rows = torch.randperm(len(codes), generator=random)[:BATCH]
        kept = torch.rand(len(rows), codes.shape[1], 1, 1, generator=random) >= DROPOUT
        logits = _decode(decoder, codes[rows] * kept.to(job.device), scale * (1 - DROPOUT))
        loss = binary_cross_entropy_with_logits(logits, truth[rows])
        progress = step / (CONTENT_SHARE * steps)
        if progress < 1:
            generating.param_groups[0]["lr"] = CONTENT_RATE * min((step + 1) / 10, 1, 2 * (1 - progress))
        else:
            generating.param_groups[0]["lr"] = ADVERSARIAL_RATE
            made = logits.sigmoid()
            # softplus(−x) is the cross-entropy of a logit against "real", and softplus(x) against "made".
            _descend(judging, (softplus(-verdict(rows, truth[rows])) + softplus(verdict(rows, made.detach()))).mean())
            loss = loss + softplus(-verdict(rows, made)).mean() / ALPHA
        _descend(generating, loss)
        job.report((step + 1) / steps)
    return {name: value.cpu() for name, value in (decoder.state_dict() | {"scale": scale}).items()}


@layer(salgan_codes, salgan_decoder)
@torch.no_grad()
def salgan_fitted(scenes: Scenes, settings: Settings) -> Tensor:
    weights, codes = dict(scenes.models["salgan_decoder"]), scenes["salgan_codes"]
    scale = weights.pop("scale")
    decoder = networks.decoder(codes.shape[1], DECODER_WIDTHS)
    decoder.load_state_dict(weights)
    return torch.cat([_decode(decoder, block, scale)[:, 0].sigmoid() for block in codes.split(BATCH)])


def _generator_digest(path: str) -> str:
    return file_digest(users_file("salgan.weights", path))


@reader(reads=("salgan.weights", "precision"), gpu=True, weights={"salgan.weights": _generator_digest})
def salgan_supplied(settings: Settings) -> Reader:
    file = users_file("salgan.weights", settings.salgan.weights)
    return partial(_generate, load_generator(file, settings.precision))


def _generate(generator: Reader, images: list[np.ndarray], device: torch.device) -> list[Tensor]:
    return [resize(logits[0].float().sigmoid(), MAP) for logits in generator(images, device)]


@needs(
    Input(salgan_fitted, when=lambda settings: settings.salgan.weights is None),
    Input(salgan_supplied, when=lambda settings: settings.salgan.weights is not None),
    reads=("salgan.weights",),
    title="SalGAN",
    caveat="not the SALICON model",
)
def salgan(shots: Shots, settings: Settings) -> Fit:
    return Fit(predict=from_layer("salgan_fitted" if settings.salgan.weights is None else "salgan_supplied"))

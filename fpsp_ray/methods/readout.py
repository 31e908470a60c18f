"""A universal map from pixels: a small network on the frozen backbone's tokens, fitted to the pool's mean gaze.

The training images are dealt into folds, and one network is fitted without each. A new image gets the networks' mean.
A training image gets the network that never saw it, so a model fitted on top meets errors of their real size.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fpsp_ray.core.batching import replayed
from fpsp_ray.core.declarations import Job, layer, model
from fpsp_ray.core.maps import bilinear, blur, normalise
from fpsp_ray.core.metrics import cc
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.seeding import seeded
from fpsp_ray.core.settings import Settings
from fpsp_ray.errors import UserError
from fpsp_ray.methods.universal import recorded_usm

FOLDS = 4
COMPONENTS = 256
WHITENING = 0.5  # 0 keeps the components' variances, and 1 makes them equal
SAMPLED_PATCHES = 40_000
WIDTH = 48
BATCH = 8
RATE = 1e-2
DECAY = 1.5
DROPOUT = 0.15
JITTER = 0.5  # of a typical component's spread
CC_WEIGHT = 1.0
BLUR_CELLS = 1.4  # a little under the maps' own σ, as the patches blur too
CHUNK = 16


class Head(nn.Module):
    """Reduced tokens (n, h, w, D) to maps (n, H, W) that sum to 1."""

    def __init__(self, channels: int, shape: tuple[int, int]) -> None:
        super().__init__()
        self.shape = shape
        self.embed = nn.Linear(channels, WIDTH)
        self.place = nn.Linear(4, WIDTH)
        self.near = nn.Conv2d(WIDTH, WIDTH, 5, padding=2, groups=WIDTH)
        self.scene = nn.Linear(WIDTH, WIDTH)
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.out = nn.Linear(WIDTH, 4)  # a logit for each quarter of a patch
        self.centre = nn.Parameter(torch.zeros(1, 1, 9, 9))

    def forward(self, tokens: Tensor) -> Tensor:
        axes = (torch.linspace(-1, 1, side, device=tokens.device) for side in tokens.shape[1:3])
        where = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)
        x = functional.gelu(self.embed(tokens) + self.place(torch.cat([where, where.square()], -1)))
        near = self.near(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        # A patch competes with the rest of its image: one face among many draws less than a face alone.
        x = x + functional.gelu(self.mix(x + near) + self.scene(x.mean((1, 2), keepdim=True)))
        logits = functional.pixel_shuffle(self.out(x).permute(0, 3, 1, 2), 2)
        logits, centre = (bilinear(part, self.shape) for part in (logits, self.centre))
        # The network says where fixations land, and the maps' own blur is applied to that.
        density = (logits + centre).flatten(1).log_softmax(1).clamp_min(-30).exp().view(-1, *self.shape)
        return normalise(blur(density, BLUR_CELLS))


def _components(train: Scenes) -> Tensors:
    """The mean (D,) and the scaled principal axes (D, COMPONENTS) of the training images' tokens."""
    count = len(train) * train.take(slice(1))["tokens"][0, 0].numel()
    images = train.take(slice(None, None, max(1, count // SAMPLED_PATCHES)))["tokens"]
    patches = images.permute(0, 2, 3, 1).flatten(0, 2).float()
    if not patches.isfinite().all():
        raise UserError("The backbone's features are not finite. Try another backbone.model.")
    mean, spread = patches.mean(0), patches.std(0).clamp_min(1e-3)
    patches = (patches - mean) / spread
    variances, axes = torch.linalg.eigh((patches.T @ patches).double() / len(patches))
    variances, axes = variances[-COMPONENTS:].clamp_min(1e-3), axes[:, -COMPONENTS:]
    scales = variances ** (-WHITENING / 2) / (variances ** (1 - WHITENING)).mean().sqrt()
    return {"mean": mean, "axes": (axes * scales).float() / spread[:, None]}


def _reduced(scenes: Scenes, fitted: Tensors) -> Tensor:
    """(n, h, w, COMPONENTS)"""
    tokens = (chunk["tokens"] for chunk in scenes.chunks(CHUNK))
    return torch.cat([(part.permute(0, 2, 3, 1) - fitted["mean"]) @ fitted["axes"] for part in tokens])


def _fit(tokens: Tensor, truth: Tensor, rows: Tensor, steps: int, job: Job, fold: int) -> Head:
    head = Head(tokens.shape[-1], (truth.shape[1], truth.shape[2])).to(job.device)
    optimiser = torch.optim.AdamW(head.parameters(), RATE, weight_decay=DECAY, fused=True)

    def backpropagate(batch: Tensor, kept: Tensor, jitter: Tensor) -> Tensor:
        maps, target = head(tokens[batch].mul_(kept).add_(jitter)), truth[batch]
        loss = (-(target * maps.log()).sum((1, 2)) - CC_WEIGHT * cc(maps, target)).mean()
        optimiser.zero_grad()
        loss.backward()
        return loss.detach()

    on_device = replayed(backpropagate, job.device)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = RATE * min(10 * (step + 1) / steps, 1 - step / steps)
        batch = rows[torch.randperm(len(rows))[:BATCH]]
        # A few hundred images are soon learned by heart. Noise over a whole image hides which one it is.
        channels = len(batch), 1, 1, tokens.shape[-1]
        loss = on_device(batch, (torch.rand(channels) > DROPOUT) / (1 - DROPOUT), JITTER * torch.randn(channels))
        if not loss.isfinite():
            raise UserError(f"The readout's loss is not finite at step {step}. Try another backbone.model.")
        optimiser.step()
        job.report((fold + (step + 1) / steps) / FOLDS)
    return head.cpu()


@model("tokens", "gaze", reads=("readout", "seed"), gpu=True)
def readout(train: Scenes, settings: Settings, job: Job) -> Tensors:
    truth = recorded_usm(train, settings).to(job.device)
    fitted = _components(train)
    tokens = _reduced(train, fitted).to(job.device)
    with seeded(settings.seed):
        folds = torch.randperm(len(train)) % FOLDS
        for fold in range(FOLDS):
            # A single training image cannot be left out.
            rows = ((folds != fold) | (len(train) == 1)).nonzero()[:, 0]
            head = _fit(tokens, truth, rows, settings.readout.steps, job, fold)
            fitted |= head.state_dict(prefix=f"{fold}.")
    return fitted | {"folds": folds, "shape": torch.tensor(truth.shape[1:])}


def _head(fitted: Tensors, fold: int) -> Head:
    height, width = fitted["shape"].tolist()
    with seeded(0):
        head = Head(fitted["axes"].shape[1], (height, width))
    head.load_state_dict({name: fitted[f"{fold}.{name}"] for name in head.state_dict()})
    return head


@layer("tokens", readout)
@torch.no_grad()
def saliency(scenes: Scenes, settings: Settings) -> Tensor:
    """(n, H, W), each summing to 1. On the training images, out of fold."""
    fitted = scenes.models["readout"]
    heads = [_head(fitted, fold) for fold in range(FOLDS)]
    chunks = (_reduced(chunk, fitted) for chunk in scenes.chunks(CHUNK))
    maps = torch.cat([torch.stack([head(tokens) for head in heads], 1) for tokens in chunks])  # (n, FOLDS, H, W)
    return maps[torch.arange(len(maps)), fitted["folds"]] if scenes.training else maps.mean(1)

"""`method=embedding`: a network embeds a viewer from their shots, and the embedding refines the universal map.

It is our reading of Strohm et al. (arXiv 2403.13653), and the worked example of a trained method: it uses only what
a user's own file can. One trunk reads an image. Its keys turn a shot into evidence about the viewer, and its
departures are the ways in which an embedding can change the map.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from fpsp_ray.core.declarations import Input, Job, model, needs
from fpsp_ray.core.maps import finish, plane, resize, slopes
from fpsp_ray.core.scenes import Fit, Scenes, Shots, Tensors, Weighted
from fpsp_ray.core.seeding import seeded
from fpsp_ray.core.settings import Count, Positive, Settings
from fpsp_ray.methods.concepts import concepts
from fpsp_ray.methods.readout import saliency
from fpsp_ray.methods.universal import is_seen

CONCEPTS = 16
EPISODES = 16  # in a step
MOST_STEPS = 800  # by default
FLOOR = 0.05  # of the uniform map, mixed in before a logarithm
INPUTS = "usm", Input(concepts, optional=True), Input(saliency, when=is_seen, optional=True)
Amount = Annotated[float, Field(ge=0)]


def _channels(scenes: Scenes, usm: Tensor) -> Tensor:
    """(n, channels, H, W): what the trunk is shown."""
    height, width = usm.shape[1:]
    maps = torch.stack([usm, *([scenes["saliency"]] if "saliency" in scenes else [])], 1)
    levels = (finish(maps, FLOOR) * height * width).log()
    parts = [levels / 2, *slopes(levels), plane(usm.shape)[1:].expand(len(usm), -1, -1, -1)]
    if "concepts" in scenes:
        parts.append(resize(scenes["concepts"][:, :CONCEPTS], (height, width)))
    return torch.cat(parts, 1)


class Network(nn.Module):
    def __init__(self, channels: int, width: int, size: int, doubt: float = 0) -> None:
        super().__init__()
        self.first = nn.Conv2d(channels, width, 1)
        self.near = nn.Conv2d(width, width, 3, padding=1)
        self.far = nn.Conv2d(width, width, 3, padding=3, dilation=3)
        self.head = nn.Conv2d(channels + width, 2 * size, 1)
        self.encoder = nn.Sequential(nn.Linear(size, 2 * size), nn.GELU(), nn.Linear(2 * size, size))
        # So many shots earn half the trust. Episodes are short, so if it were learned, many shots would overshoot.
        self.doubt = nn.Buffer(torch.tensor(doubt))
        self.average = nn.Parameter(torch.zeros(size))

    def forward(self, channels: Tensor, usm: Tensor) -> tuple[Tensor, Tensor]:
        """The keys and the departures, each (n, size, H, W). A departure moves gaze, and so sums to 0."""
        channels = channels.contiguous(memory_format=torch.channels_last)
        x = functional.gelu(self.first(channels))
        x = x + functional.gelu(self.near(x))
        x = x + functional.gelu(self.far(x))
        fields, own = self.head(torch.cat([channels, x], 1)).chunk(2, 1)
        departures = usm[:, None] * fields
        return fields + own / 4, departures - usm[:, None] * departures.sum((2, 3), keepdim=True)

    def embed(self, keys: Tensor, surprises: Tensor, shots: Tensor) -> Tensor:
        """(V, E, size): from V viewers' maps less the USM (n, V, H, W), for E sets of `shots` (V, E, n) each."""
        evidence = (surprises.flatten(2) @ keys.flatten(2).mT).transpose(0, 1)
        total = shots @ (evidence + self.encoder(evidence))
        return self.average + total / (shots.sum(2, keepdim=True) + self.doubt)


def _episodes(train: Scenes, batch: int, jitter: float, seen: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Some pool viewers as if new, on some images: the trunk's channels, the USM, their maps, and which they saw."""
    pool = train["viewed"].shape[1]
    # Under `seen` they are taken out of the USM, so they must be few.
    few = torch.randperm(pool)[: min(EPISODES, max(1, pool // 5)) if seen else EPISODES]
    theirs = train["viewed"][:, few[0]].nonzero()[:, 0]
    images = train.take(theirs[torch.randperm(len(theirs))[:batch]])
    gaze, viewers = images["gaze"], few[torch.arange(EPISODES) % len(few)]
    usm = finish(gaze.sum(1) - gaze[:, few].sum(1), 0) if seen else images["usm"]

    # A pool has few viewers. Each becomes many by a small shift and stretch of all their maps.
    cell = 2 / torch.tensor([[usm.shape[2]], [usm.shape[1]]])
    moves = torch.eye(3)[:2] + jitter * cell * torch.randn(EPISODES, 2, 3)
    grid = functional.affine_grid(moves, [EPISODES, *usm.shape], align_corners=False)
    moved = functional.grid_sample(gaze[:, viewers].transpose(0, 1), grid, align_corners=False)
    return _channels(images, usm), usm, finish(moved.transpose(0, 1), 0), images["viewed"][:, viewers].float()


def _loss(network: Network, channels: Tensor, usm: Tensor, gaze: Tensor, viewed: Tensor, kept: Tensor) -> Tensor:
    """Each image is predicted from some of the others, which `kept` (V, n, n) picks."""
    keys, departures = network(channels, usm)
    embeddings = network.embed(keys, gaze - usm[:, None], kept * viewed.T[:, None])
    maps = finish(usm[:, None] + torch.einsum("vnk,nkhw->nvhw", embeddings, departures), FLOOR)
    # CC, in a form whose gradient is finite for a flat map: the USM of an image that nobody else saw.
    ours, theirs = (own.flatten(2) - 1 / usm[0].numel() for own in (maps, gaze))
    losses = -functional.cosine_similarity(ours, theirs, dim=2, eps=1e-4) - 0.1 * (gaze * maps.log()).sum((2, 3))
    return (losses * viewed).sum() / viewed.sum()


@model(*INPUTS, "gaze", reads=("seed", "protocol", "usm"), gpu=True)
def embedder(
    train: Scenes,
    settings: Settings,
    job: Job,
    *,
    width: Count = 16,
    size: Count = 24,
    steps: Count | None = None,
    batch: Count = 16,
    rate: Positive = 0.015,
    decay: Amount = 0.1,
    jitter: Amount = 0.55,
    doubt: Positive = 4.0,
) -> Tensors:
    steps = steps or min(MOST_STEPS, 2 * len(train))  # a few images are soon learned by heart
    with seeded(settings.seed):
        example = train.take(slice(1))
        network = Network(_channels(example, example["usm"]).shape[1], width, size, doubt).to(job.device)
        optimiser = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = rate * min(10 * (step + 1) / steps, 1 - step / steps)
            episodes = _episodes(train, batch, jitter, is_seen(settings))
            count = len(episodes[0])
            kept = (torch.rand(EPISODES, count, count) < 2 * torch.rand(EPISODES, count, 1)) * (1 - torch.eye(count))
            optimiser.zero_grad()
            _loss(network, *(tensor.to(job.device) for tensor in (*episodes, kept))).backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimiser.step()
            job.report((step + 1) / steps)
    return dict(network.state_dict())


def _network(scenes: Scenes) -> Network:
    weights = scenes.models["embedder"]
    width, channels = weights["first.weight"].shape[:2]
    with torch.device("meta"):
        network = Network(channels, width, len(weights["average"]))
    network.load_state_dict(weights, assign=True)
    return network.requires_grad_(False)


def _read(scenes: Scenes) -> tuple[Tensor, Tensor]:
    return scenes.derived(_network)(_channels(scenes, scenes["usm"]), scenes["usm"])


def _bases(targets: Scenes) -> Tensor:
    return torch.cat([targets["usm"][:, None], _read(targets)[1]], 1)


@needs(
    *INPUTS,
    embedder,
    reads=("selection", "shots", "protocol", "usm"),
    caveat="our reading of Strohm et al.",
    title="Embedding",
)
def embedding(shots: Shots, settings: Settings) -> Fit:
    network = shots.scenes.derived(_network)
    viewer: Tensor = network.average
    if len(shots.gaze):
        keys, _ = shots.scenes.derived(_read)
        surprises = (shots.gaze - shots.scenes["usm"])[:, None]
        viewer = network.embed(keys, surprises, torch.ones(1, 1, len(keys)))[0, 0]
    return Fit(predict=Weighted(_bases, torch.cat([torch.ones(1), viewer])))

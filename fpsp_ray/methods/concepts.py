"""What is where in an image: the main ways in which the patches that people look at differ from each other."""

import torch
from torch import Tensor

from fpsp_ray.core.declarations import layer, model
from fpsp_ray.core.maps import normalise, resize
from fpsp_ray.core.scenes import Scenes, Tensors
from fpsp_ray.core.settings import Settings
from fpsp_ray.methods.universal import recorded_usm

CONCEPTS = 32
SAMPLED_IMAGES = 400
PATCHES_PER_IMAGE = 64


@model("tokens", "gaze")
def concept_axes(train: Scenes, settings: Settings) -> Tensors:
    """Principal axes of the tokens, weighted by gaze and within images: a taste only shows in a choice."""
    sample = train.take(slice(None, None, -(-len(train) // SAMPLED_IMAGES)))
    tokens = sample["tokens"]
    gaze = normalise(resize(recorded_usm(sample, settings), (tokens.shape[2], tokens.shape[3])))
    # Even steps through the cumulative gaze sample patches in proportion to it, with no random numbers.
    steps = ((torch.arange(PATCHES_PER_IMAGE) + 0.5) / PATCHES_PER_IMAGE).repeat(len(sample), 1)
    looked = torch.searchsorted(gaze.flatten(1).cumsum(1), steps).clamp_max(gaze[0].numel() - 1)
    patches = tokens.flatten(2).mT[torch.arange(len(sample))[:, None], looked].float()  # (n, patches, D)
    mean, spread = patches.mean((0, 1)), patches.std((0, 1)).clamp_min(1e-3)
    patches = ((patches - patches.mean(1, keepdim=True)) / spread).flatten(0, 1)
    variances, axes = torch.linalg.eigh((patches.T @ patches).double() / len(patches))
    axes = axes.flip(1)[:, :CONCEPTS] / variances[-1].clamp_min(1e-3).sqrt()
    axes *= axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # an eigenvector's sign is arbitrary
    return {"mean": mean, "axes": axes.float() / spread[:, None]}


@layer("tokens", concept_axes)
def concepts(scenes: Scenes, settings: Settings) -> Tensor:
    """(n, at most CONCEPTS, h, w), the strongest first."""
    mean, axes = (scenes.models["concept_axes"][key] for key in ("mean", "axes"))
    parts = [(tokens.permute(0, 2, 3, 1) - mean) @ axes for tokens in scenes["tokens"].split(16)]
    return torch.cat(parts).permute(0, 3, 1, 2).contiguous()

"""Methods that give every viewer the same map."""

import torch
from torch import Tensor

from fpsp_ray.core.declarations import layer, model, needs
from fpsp_ray.core.maps import pool_mean
from fpsp_ray.core.scanpaths import joined, lengths, listed
from fpsp_ray.core.scenes import UNIVERSAL, Fit, Scenes, Shots, Tensors, from_layer
from fpsp_ray.core.settings import Settings


def is_seen(settings: Settings) -> bool:
    """Whether the USM is the pool's recorded gaze, and not a model's prediction."""
    return settings.protocol == "seen" and not settings.usm.folder


@layer("gaze")
def recorded_usm(scenes: Scenes, settings: Settings) -> Tensor:
    return torch.cat([pool_mean(chunk["gaze"], chunk["viewed"]) for chunk in scenes.chunks()])


@needs("usm", title="USM")
def usm(shots: Shots, settings: Settings) -> Fit:
    return Fit(predict=UNIVERSAL)


@model(recorded_usm)
def mean_gaze(train: Scenes, settings: Settings) -> Tensors:
    return {"map": train["recorded_usm"].mean(0)}


@layer(mean_gaze)
def center_prior(scenes: Scenes, settings: Settings) -> Tensor:
    return scenes.models["mean_gaze"]["map"].repeat(len(scenes), 1, 1)


@needs(center_prior, title="Centre prior")
def center(shots: Shots, settings: Settings) -> Fit:
    """Where the pool looks on any image: its mean map over the training images."""
    return Fit(predict=from_layer("center_prior"))


def beginnings(train: Scenes, count: int) -> tuple[Tensor, Tensor]:
    """The first so many fixations of every viewing, and its length. Whole, each would take the longest one's room."""
    begun, counts = [], []
    for chunk in train.chunks():
        paths = listed(chunk["paths"])
        begun.append(paths[:, :count].clone())
        counts.append(lengths(paths))
    return joined(begun), torch.cat(counts)


@model("paths")
def usual_path(train: Scenes, settings: Settings) -> Tensors:
    """A scanpath of the pool's median length, with the median place and duration at each step."""
    _, counts = beginnings(train, 1)
    return {"path": beginnings(train, int(counts.median()))[0].nanmedian(0).values}


@needs("outside", reads=("folder",))
def folder(shots: Shots, settings: Settings) -> Fit:
    """An outside model's maps."""
    return Fit(predict=from_layer("outside"))

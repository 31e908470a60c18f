"""Scoring many predictions of many viewers, a few test images at a time."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from fpsp_ray.core.maps import as_floats, resize
from fpsp_ray.core.scenes import Scenes, Weighted
from fpsp_ray.core.trials import Trials

MAP_METRICS = ("CC", "Sim", "KLdiv")
FIXATION_METRICS = ("NSS", "AUC", "IG")
CHUNK_IMAGES = 16
GPU_CHUNK_IMAGES = 64
CHUNK_VALUES = 2**24  # in a chunk's bases or layers

Predictor = Callable[[Scenes], Tensor]


@dataclass
class _Group:
    """Predictions that are weighted sums of the same bases. Any other prediction is its own single basis."""

    bases: Callable[..., Any]
    arguments: tuple[Any, ...]
    weights: dict[int, Tensor] = field(default_factory=dict)  # by viewer: (R, K)
    rows: dict[int, slice] = field(default_factory=dict)  # by viewer: those of the scores

    @property
    def size(self) -> int:
        return next(iter(self.weights.values())).shape[1]


@torch.no_grad()
def score(
    predictions: Sequence[tuple[int, Predictor]],
    targets: Scenes,
    truth: Scenes,
    floor: float,
    device: torch.device,
    report: Callable[[float], None] = lambda done: None,
) -> dict[str, Tensor]:
    """Each metric's scores (predictions, images), on the CPU.

    They are NaN where the viewer did not see the image, and infinite where the predicted map is not finite.
    `truth` has the held-out viewers' `gaze` and `viewed`. With `hits` and `center_prior`, fixations are scored too.
    """
    groups, rows = _grouped(predictions)
    names = MAP_METRICS + (FIXATION_METRICS if "hits" in truth else ())
    found = torch.full((len(targets), max(rows, default=-1) + 1, len(names)), torch.nan)
    # A group's chunks follow from the group alone, since a predictor's rounding may depend on them.
    most, maps = _chunk_limits(targets, truth, device)
    by_chunk_size = defaultdict(list)
    for group in groups:
        by_chunk_size[max(1, min(most, maps // group.size))].append(group)
    for done, (size, alike) in enumerate(by_chunk_size.items()):
        for start in range(0, len(targets), size):
            chunk = slice(start, start + size)
            _score_chunk(alike, targets.take(chunk), truth.take(chunk), floor, device, found[chunk])
            report((done + start / len(targets)) / len(by_chunk_size))
    return dict(zip(names, found[:, rows].permute(2, 1, 0), strict=True))


def _whole(targets: Scenes, predict: Predictor) -> Tensor:
    maps = as_floats(predict(targets))
    if maps.ndim != 3 or len(maps) != len(targets):
        raise ValueError(f"A prediction for {len(targets)} images must be (images, H, W), not {tuple(maps.shape)}.")
    return maps[:, None]


def _grouped(predictions: Sequence[tuple[int, Predictor]]) -> tuple[list[_Group], list[int]]:
    """Also gives each prediction's row of the scores. Many τ give the same weights, and those share one."""
    groups: dict[Hashable, _Group] = {}
    distinct: dict[tuple[Hashable, int], dict[bytes, Tensor]] = defaultdict(dict)
    places: list[tuple[Hashable, int, bytes]] = []
    for viewer, predict in predictions:
        summed = predict if isinstance(predict, Weighted) else Weighted(_whole, torch.ones(1), (predict,))
        weights = as_floats(summed.weights)
        if weights.ndim != 1 or not len(weights):
            raise ValueError(f"Weighted needs one weight for each basis, (K,), not {tuple(weights.shape)}.")
        key: Hashable = (summed.bases, summed.arguments, len(weights)) if summed is predict else id(predict)
        groups.setdefault(key, _Group(summed.bases, summed.arguments))
        content = weights.numpy().tobytes()
        distinct[key, viewer][content] = weights
        places.append((key, viewer, content))
    rows: dict[tuple, int] = {}
    for (key, viewer), own in distinct.items():
        groups[key].weights[viewer] = torch.stack(list(own.values()))
        groups[key].rows[viewer] = slice(len(rows), len(rows) + len(own))
        rows |= {(key, viewer, content): len(rows) + i for i, content in enumerate(own)}
    return list(groups.values()), [rows[place] for place in places]


def _chunk_limits(targets: Scenes, truth: Scenes, device: torch.device) -> tuple[int, int]:
    """The most images in a chunk, and the most maps."""
    _, viewers, height, width = truth.take(slice(1))["gaze"].shape
    pool = targets.take(slice(1))["viewed"].shape[1] if "viewed" in targets else 1
    maps = CHUNK_VALUES // (height * width)
    if truth["viewed"].float().mean() < 0.5:  # in a longer chunk, most of a viewer's maps would be made for nothing
        return 1, maps
    return min(CHUNK_IMAGES if device.type == "cpu" else GPU_CHUNK_IMAGES, maps // max(viewers, pool)), maps


def _score_chunk(
    groups: list[_Group], scenes: Scenes, recorded: Scenes, floor: float, device: torch.device, found: Tensor
) -> None:
    """Fills `found` (n, rows, metrics) where the viewer saw the image."""
    viewers = recorded["viewed"].any(0).nonzero()[:, 0].tolist()
    trials = {viewer: Trials(recorded, viewer, floor, device) for viewer in viewers}
    for group in groups:
        if present := [viewer for viewer in group.weights if viewer in trials]:
            bases = _bases(group, scenes, recorded["gaze"].shape[2:]).to(device)
            for viewer in present:
                own = trials[viewer]
                found[own.images, group.rows[viewer]] = own.scores(group.weights[viewer].to(device), bases).cpu()


def _bases(group: _Group, scenes: Scenes, shape: Any) -> Tensor:
    """(n, K, cells)"""
    maps = as_floats(group.bases(scenes, *group.arguments))
    if maps.ndim != 4 or maps.shape[:2] != (len(scenes), group.size):
        wanted = f"({len(scenes)}, {group.size}, H, W)"
        raise ValueError(f"For these images and weights, the bases must be {wanted}, not {tuple(maps.shape)}.")
    return (maps if maps.shape[2:] == shape else resize(maps, shape)).flatten(2).contiguous()
